"""A small synthetic corpus and knowledge base about invented people, companies and places, made from a seed."""

import json
import random
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import permutations, product
from pathlib import Path

from hf_sslre.data.aligning.labelling import align_corpus
from hf_sslre.data.reading.placing import entity
from hf_sslre.data.rows import DEFAULT_NEGATIVE_LABEL, Row
from hf_sslre.data.sample.templates import ASIDES, DESCRIPTIONS, FILLERS, NAME_PARTS, RULES, STATEMENTS
from hf_sslre.data.writing import output_folder, write_rows
from hf_sslre.files import StrPath

Triple = tuple[str, str, str]

_KIND_OF_SLOT = {"P": "person", "Q": "person", "C": "company", "D": "company", "L": "place", "M": "place"}
_TAIL_KINDS = {
    "person": {"place": ["born_in", "lives_in"], "company": ["works_for", "founded"]},
    "company": {"place": ["based_in"]},
}
_ENTITIES = {"person": 90, "company": 45, "place": 45}
_STATEMENTS, _MISLEADING_ASIDES, _UNRELATED_ASIDES = 365, 165, 430
_TEST_SENTENCES = 165
_STORY_PARAGRAPHS = 4


@dataclass
class _Sentence:
    text: str
    names: list[str]
    stated: list[Triple]

    def label(self, head: str, tail: str) -> str:
        stated = (label for first, label, second in self.stated if (first, second) == (head, tail))
        return next(stated, DEFAULT_NEGATIVE_LABEL)


class _World:
    """Entities, the facts that hold among them, and sentences about them."""

    def __init__(self, names: dict[str, list[str]], rng: random.Random, new_wording: bool) -> None:
        self.names = names
        self._rng = rng
        self._wordings = slice(None) if new_wording else slice(-1)
        self.tail_of = {
            (head, label): tail
            for kind, tail_kinds in _TAIL_KINDS.items()
            for head in names[kind]
            for tail_kind, labels in tail_kinds.items()
            for label, tail in zip(labels, rng.sample(names[tail_kind], len(labels)), strict=True)
        }

    def statement(self, facts: str | None = None, person: str | None = None) -> _Sentence:
        facts = facts or self._rng.choices(list(STATEMENTS), [len(ways) for ways in STATEMENTS.values()])[0]
        template = self._rng.choice(STATEMENTS[facts][self._wordings])
        slots = self._cast(template) | ({"P": person} if person else {})
        stated = []
        for head, label, tail in map(str.split, facts.split(", ")):
            slots[tail] = self.tail_of[slots[head], label]
            stated.append((slots[head], label, slots[tail]))
        return self._sentence(template, slots, stated)

    def aside(self, misleading: bool) -> _Sentence:
        """A sentence that states nothing. If `misleading`, the knowledge base has a fact about its pair."""
        template = self._rng.choice([way for ways in ASIDES for way in ways[self._wordings]])
        slots = self._cast(template)
        if misleading:
            head, tail = slots
            label = self._rng.choice(_TAIL_KINDS[_KIND_OF_SLOT[head]][_KIND_OF_SLOT[tail]])
            slots[tail] = self.tail_of[slots[head], label]
        return self._sentence(template, slots, [])

    def _cast(self, template: str) -> dict[str, str]:
        slots: dict[str, str] = {}
        for slot, kind in _KIND_OF_SLOT.items():
            if f"{{{slot}}}" in template:
                slots[slot] = self._rng.choice([name for name in self.names[kind] if name not in slots.values()])
        return slots

    def _sentence(self, template: str, slots: dict[str, str], stated: list[Triple]) -> _Sentence:
        fillers = {name: self._rng.choice(choices) for name, choices in FILLERS.items()}
        return _Sentence(template.format(**slots, **fillers), list(slots.values()), stated)


def write_sample(folder: StrPath, seed: int = 0) -> Path:
    """Write the sample's files into a folder. Only an earlier sample's unedited files are replaced.

    corpus.txt and kb.tsv align to train.jsonl, whose true labels are in train.gold.txt. test.jsonl (clean rows) and
    story.txt are about other entities, partly in other words. names.txt lists every entity, and descriptions.json
    describes the relations. For `label`, entities.tsv and schema.json add types to those two, rules.csv has a few
    rules, and corpus.gold.jsonl holds every pair of the corpus with its true label.
    """
    with output_folder(folder, overwrite=True) as target:
        rng = random.Random(seed)
        seen, unseen = _worlds(rng)
        corpus = _corpus(seen, rng)
        names = [name for world in (seen, unseen) for names in world.names.values() for name in names]
        triples = [f"{head}\t{label}\t{tail}" for (head, label), tail in seen.tail_of.items()]
        _write_lines(target / "corpus.txt", list(corpus))
        _write_lines(target / "kb.tsv", ["head\trelation\ttail", *triples])
        _write_lines(target / "names.txt", names)
        _write_lines(target / "descriptions.json", [json.dumps(DESCRIPTIONS, indent=2)])
        _write_for_labelling(target, [seen, unseen], corpus)
        train = list(align_corpus(target / "corpus.txt", target / "kb.tsv"))
        write_rows(train, target / "train.jsonl")
        _write_lines(
            target / "train.gold.txt", [corpus[row["text"]].label(row["h"]["name"], row["t"]["name"]) for row in train]
        )
        write_rows(_test_rows(unseen, rng), target / "test.jsonl")
        _write_lines(target / "story.txt", ["\n\n".join(_story(unseen))])
    return Path(folder)


def _write_for_labelling(folder: Path, worlds: list[_World], corpus: dict[str, _Sentence]) -> None:
    typed = [f"{name}\t{kind}" for world in worlds for kind, names in world.names.items() for name in names]
    schema = [
        f'  "{label}": ' + json.dumps({"description": DESCRIPTIONS[label], "head": [head], "tail": [tail]})
        for head, tails in _TAIL_KINDS.items()
        for tail, labels in tails.items()
        for label in labels
    ]
    _write_lines(folder / "entities.tsv", ["name\ttype", *typed])
    _write_lines(folder / "schema.json", ["{", ",\n".join(schema), "}"])
    _write_lines(folder / "rules.csv", RULES)
    write_rows(_true_rows(corpus.values()), folder / "corpus.gold.jsonl")


def _worlds(rng: random.Random) -> tuple[_World, _World]:
    seen, unseen = {}, {}
    for kind, count in _ENTITIES.items():
        names = rng.sample(["".join(parts) for parts in product(*NAME_PARTS[kind])], count + count // 2)
        seen[kind], unseen[kind] = names[:count], names[count:]
    return _World(seen, rng, new_wording=False), _World(unseen, rng, new_wording=True)


def _corpus(world: _World, rng: random.Random) -> dict[str, _Sentence]:
    sentences = [world.statement() for _ in range(_STATEMENTS)]
    sentences += [world.aside(misleading=True) for _ in range(_MISLEADING_ASIDES)]
    sentences += [world.aside(misleading=False) for _ in range(_UNRELATED_ASIDES)]
    rng.shuffle(sentences)
    return {sentence.text: sentence for sentence in sentences}


def _test_rows(world: _World, rng: random.Random) -> list[Row]:
    sentences = [world.statement() for _ in range(_TEST_SENTENCES)]
    sentences += [world.aside(misleading=False) for _ in range(_TEST_SENTENCES // 2)]
    rng.shuffle(sentences)
    rows = _true_rows({sentence.text: sentence for sentence in sentences}.values())
    return [row for row in rows if row["relation"] != DEFAULT_NEGATIVE_LABEL or rng.random() < 0.25]


def _true_rows(sentences: Iterable[_Sentence]) -> list[Row]:
    return [
        {
            "text": sentence.text,
            "h": _entity(sentence.text, head),
            "t": _entity(sentence.text, tail),
            "relation": sentence.label(head, tail),
        }
        for sentence in sentences
        for head, tail in permutations(sentence.names, 2)
    ]


def _story(world: _World) -> list[str]:
    plot = ("P born_in L", "P works_for C, C based_in L", "P founded C", "P lives_in L")
    paragraphs = []
    for person in world.names["person"][:_STORY_PARAGRAPHS]:
        sentences = [*(world.statement(facts, person) for facts in plot), world.aside(misleading=False)]
        paragraphs.append(" ".join(sentence.text for sentence in sentences))
    return paragraphs


def _entity(text: str, name: str) -> Row:
    start = text.index(name)
    return entity(text, (start, start + len(name)), {})


def _write_lines(path: Path, lines: list[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
