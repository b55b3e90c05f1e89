"""Triples from raw text: split sentences, find entities, score their pairs, and merge the findings."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from hf_sslre.data.aligning.corpus import Documents, Sentence, document_sentences
from hf_sslre.data.reading.records import Input
from hf_sslre.data.rows import Row, checked_rows, labels_of, match_labels
from hf_sslre.distributed import broadcast_items, broadcast_result, rank_and_size, scatter_map
from hf_sslre.errors import SSLREError
from hf_sslre.inference.aliases import Aliases
from hf_sslre.inference.candidates import candidates_in, sentence_batches
from hf_sslre.inference.entities import EntityFinder, Mention
from hf_sslre.inference.predictor import Predictor, labelled
from hf_sslre.inference.schema import Constraints
from hf_sslre.metrics.sentence import precision_recall_f1, relation_scores
from hf_sslre.model.attention_sslre import TextCache
from hf_sslre.model.decisions_sslre import IMPOSSIBLE, check_threshold, discounted, found_relations, probabilities

logger = logging.getLogger(__name__)

Triple = dict[str, Any]
_SCOPES = ("all", "document", "sentence")


class _Finding(NamedTuple):
    head: Mention
    relation: str
    tail: Mention
    score: float


class _Scored(NamedTuple):
    document: Any
    sentence: Sentence
    mentions: list[Mention]
    findings: list[_Finding]


def extract_triples(
    model: Any,
    documents: Documents,
    *,
    names: Input | None = None,
    ner: Any = None,
    entity_types: Collection[str] | None = None,
    ignore_case: bool = False,
    schema: Any = None,
    threshold: float | None = None,
    merge: str = "all",
    language: str = "en",
    lines: bool = False,
    text_column: str | None = None,
    encoding: str | None = None,
) -> Iterator[Triple]:
    """Stream `{"head", "relation", "tail", "score", "sentences"}`. A triple's score is that of its best sentence.

    With neither `names` nor `ner`, a model that learned its entities finds them itself; for any other,
    dslim/bert-base-NER does.

    Args:
        model: A `Predictor`, or whatever one takes.
        documents: A string is the text itself. A `Path` is a file of plain text or of records. Anything else yields
            strings or dicts.
        names: The entities to look for: a list or a file of names, or of records with `name`, `id`, `type`, `aliases`.
        ner: In place of that, a token-classification model's name, or its pipeline.
        entity_types: Pair only entities of these types.
        ignore_case: Match `names` in any letter case.
        schema: A JSON file or a mapping with each relation's `head` and `tail` types, and whether it is `symmetric`.
        threshold: The score that a sentence needs, in place of the model's own rule.
        merge: Findings become one triple across `"all"` the input, each `"document"` or each `"sentence"`. Triples
            come best first, as soon as that much has been read.
        language: For splitting sentences.
        lines: Each line is one sentence.
    """
    if merge not in _SCOPES:
        raise SSLREError(f"merge is one of {', '.join(_SCOPES)}, not {merge!r}")
    if isinstance(documents, str) and os.path.isfile(documents[:4096]):  # noqa: PTH113 (Path raises on long text.)
        raise SSLREError(f"{documents!r} names a file, and a string is the text itself: give a pathlib.Path")
    finding = {"entity_types": entity_types, "ignore_case": ignore_case, "encoding": encoding}
    extractor = _Extractor(model, schema, threshold, names=names, ner=ner, **finding)
    sentences = document_sentences(documents, language, text_column, encoding, lines)
    return _triples(extractor.score(sentences), merge, extractor.constraints.symmetric)


def evaluate_triples(
    model: Any, rows: Iterable[Row], *, schema: Any = None, threshold: float | None = None, **finding: Any
) -> dict[str, Any]:
    """End-to-end scores: extract from each distinct text of the labelled rows, taken as one sentence.

    A triple is right if that text's rows have the same head name, relation and tail name, in either order for a
    symmetric relation. The options are those of `extract_triples`.
    """
    extractor = _Extractor(model, schema, threshold, **finding)
    config, symmetric = extractor.predictor.config, extractor.constraints.symmetric

    def key(text: str, relation: str, *spans: Sequence[int]) -> tuple[str, ...]:
        names = [" ".join(text[span[0] : span[1]].split()) for span in spans]
        return text, relation, *(sorted(names) if relation in symmetric else names)

    def read() -> list[Row]:
        return list(labelled(checked_rows(rows)))

    if not (kept := broadcast_result(read) if extractor.predictor.shared else read()):
        raise SSLREError("there are no rows to score")
    matched = match_labels({label for row in kept for label in labels_of(row)}, config.labels, config.negative_label)
    gold = {
        key(row["text"], matched[label], row["h"]["pos"], row["t"]["pos"]) for row in kept for label in labels_of(row)
    }
    gold = {triple for triple in gold if triple[1] != config.negative_label}
    gold_entities = {key(row["text"], "", row[side]["pos"]) for row in kept for side in "ht"}
    texts, found, entities = dict.fromkeys(row["text"] for row in kept), set(), set()
    for _, (text, *_), mentions, findings in extractor.score((None, Sentence(text, 0, len(text))) for text in texts):
        found |= {key(text, relation, head[:2], tail[:2]) for head, relation, tail, _ in findings}
        entities |= {key(text, "", mention[:2]) for mention in mentions}
    counts = [Counter(triple[1] for triple in triples) for triples in (found & gold, found, gold)]
    micro = precision_recall_f1(*(count.total() for count in counts))
    return {
        **dict(zip(("micro_precision", "micro_recall", "micro_f1"), micro, strict=True)),
        "per_relation": {
            name: relation_scores(*(count[name] for count in counts)) for name in sorted(counts[1] | counts[2])
        },
        "entities": relation_scores(len(entities & gold_entities), len(entities), len(gold_entities)),
        "sentences": len(texts),
        "threshold": config.threshold if threshold is None else threshold,
    }


class _Extractor:
    def __init__(self, model: Any, schema: Any, threshold: float | None, **finding: Any) -> None:
        check_threshold(threshold)
        self.predictor, self._threshold = model if isinstance(model, Predictor) else Predictor(model), threshold
        if self.predictor.config.negative_label is None:
            logger.warning(
                "This model has no negative label, so it finds a relation in every pair: set a high threshold."
            )
        self._find = EntityFinder(self.predictor.model, **finding)
        self.constraints = Constraints(self.predictor.config, schema, self._find.types)

    def score(self, sentences: Iterable[tuple[Any, Sentence]]) -> Iterator[_Scored]:
        """With a shared predictor, the first process reads, each scores a batch in turn, and all get the results."""
        bar = tqdm(sentences, desc="Extracting", unit=" sentences", disable=not self.predictor.progress, leave=False)
        batches, has_pairs = sentence_batches(bar), False
        results: Iterable[list[_Scored]] = map(self._score_batch, batches)
        if self.predictor.shared:
            rounds = broadcast_items(iter(lambda: list(islice(batches, rank_and_size()[1])), []))
            results = (
                one for some in rounds for one in scatter_map(lambda own: list(map(self._score_batch, own)), some)
            )
        for scored in (one for batch in results for one in batch):
            has_pairs |= len({mention.key for mention in scored.mentions}) > 1
            yield scored
        if not has_pairs:
            logger.info("No sentence names two entities.")

    def _score_batch(self, batch: list[tuple[Any, Sentence]]) -> list[_Scored]:
        predictor, config, cache = self.predictor, self.predictor.config, TextCache()
        is_relation = np.arange(config.num_labels) != config.negative_id
        scored, pairs = [], []
        found = candidates_in(batch, self._find, cache=cache, **predictor.running)
        for (document, sentence), (mentions, candidates) in zip(batch, found, strict=True):
            scored.append(_Scored(document, sentence, mentions, []))
            for pair in candidates:
                if (allowed := self.constraints.allowed(pair.head.type, pair.tail.type))[is_relation].any():
                    pairs.append((pair, allowed, scored[-1].findings))
        if not pairs:
            return scored
        logits = predictor.own_logits([pair.row for pair, _, _ in pairs], cache=cache, type_limits=False)
        possible = np.array([allowed for _, allowed, _ in pairs])
        scores = probabilities(np.where(possible, logits, IMPOSSIBLE), config)
        scores = discounted(scores, np.array([pair.head.score * pair.tail.score for pair, _, _ in pairs]), config)
        labels = config.labels
        for index, label_ids in found_relations(scores, config, self._threshold).items():
            pair, _, findings = pairs[index]
            for label_id in (label_id for label_id in label_ids if possible[index, label_id]):
                findings.append(
                    _Finding(pair.head, labels[label_id], pair.tail, round(float(scores[index, label_id]), 6))
                )
        return scored


def _triples(sentences: Iterable[_Scored], merge: str, symmetric: Collection[str]) -> Iterator[Triple]:
    merged = _Merger(symmetric)
    for _, document in groupby(sentences, lambda scored: scored.document):
        aliases, waiting = Aliases(), []
        for scored in document:
            for mention in scored.mentions:
                aliases.add(mention)
            if merge == "sentence":  # It is written at once, so only the names so far can serve.
                merged.add(scored, aliases)
                yield from merged.pop_all()
            elif scored.findings:
                waiting.append(scored)
        for scored in waiting:
            merged.add(scored, aliases)
        if merge == "document":
            yield from merged.pop_all()
    yield from merged.pop_all()


class _Merger:
    def __init__(self, symmetric: Collection[str]) -> None:
        self._symmetric = symmetric
        self._triples: dict[tuple[str, str, str], Triple] = {}

    def add(self, scored: _Scored, aliases: Aliases) -> None:
        place = scored.sentence._asdict() | ({} if scored.document is None else {"document": scored.document})
        supported = set()
        for head, relation, tail, score in sorted(scored.findings, key=lambda finding: -finding.score):
            head, tail = aliases.resolve(head), aliases.resolve(tail)
            if relation in self._symmetric and (tail.key, relation, head.key) in self._triples:
                head, tail = tail, head
            if head.key.casefold() == tail.key.casefold() or (key := (head.key, relation, tail.key)) in supported:
                continue
            supported.add(key)
            new = {"head": head.entity, "relation": relation, "tail": tail.entity, "score": 0.0, "sentences": []}
            triple = self._triples.setdefault(key, new)
            triple["score"] = max(triple["score"], score)
            triple["sentences"].append(place | {"score": score, "head": list(head[:2]), "tail": list(tail[:2])})

    def pop_all(self) -> list[Triple]:
        triples, self._triples = self._triples.values(), {}
        for triple in triples:
            triple["sentences"].sort(key=lambda support: -support["score"])
        return sorted(triples, key=lambda triple: -triple["score"])
