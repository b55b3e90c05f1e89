"""Rebuild benchmark tasks from local copies of their public sources. Nothing is downloaded.

python -m benchmarks.build_tasks --sources DIR --output tasks

checksums.json says where each source file is published, and what it and each built file must hold.
"""

import argparse
import hashlib
import json
import random
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import permutations
from pathlib import Path
from typing import Any

from hf_sslre.data.reading import read_rows
from hf_sslre.data.rows import Row
from hf_sslre.errors import SSLREError

CHECKSUMS = json.loads(Path(__file__).with_name("checksums.json").read_text())
CHEMPROT_LABELS = [
    *("part_of", "regulator", "upregulator", "downregulator", "agonist"),
    *("antagonist", "modulator", "cofactor", "substrate", "negated"),
]
NYT_NEGATIVES = 12_000

Files = dict[str, list[Row] | list[str]]  # By name: rows, or lines.


def source(folder: Path, name: str) -> Path:
    file, known = folder / name, CHECKSUMS["sources"][name]
    if not file.is_file() or hashlib.sha256(file.read_bytes()).hexdigest() != known["sha256"]:
        fault = "has another checksum" if file.is_file() else "is missing"
        raise SSLREError(f"{file} {fault}: take {known['path']} from {known['repository']} at {known['commit']}")
    return file


def _json(folder: Path, name: str) -> Any:
    return json.loads(source(folder, name).read_bytes())


def _row(text: str, head: Sequence[int], tail: Sequence[int], relation: str) -> Row:
    h, t = ({"name": text[start:end], "pos": [start, end]} for start, end in (head, tail))
    return {"text": text, "h": h, "t": t, "relation": relation}


def _characters(tokens: list[str], start: int, end: int) -> tuple[int, int]:
    return sum(map(len, tokens[:start])) + start, len(" ".join(tokens[:end]))


def _noisy(rows: list[Row], labels: Iterable[str]) -> Files:
    given = [row | {"relation": label} for row, label in zip(rows, labels, strict=True)]
    return {"train.jsonl": given, "train.gold.txt": [row["relation"] for row in rows]}


def _semeval_rows(folder: Path, name: str = "TRAIN_FILE.TXT") -> list[Row]:
    rows = read_rows(source(folder, f"semeval2010/{name}"))
    return [_row(row["text"], row["h"]["pos"], row["t"]["pos"], row["relation"]) for row in rows]


def semeval(folder: Path) -> Files:
    return {"train.jsonl": _semeval_rows(folder), "test.jsonl": _semeval_rows(folder, "TEST_FILE_FULL.TXT")}


def semeval40(folder: Path) -> Files:
    rows, draw = _semeval_rows(folder), random.Random(0)
    gold = [row["relation"] for row in rows]
    others = {label: sorted(set(gold) - {label}) for label in set(gold)}
    return _noisy(rows, [draw.choice(others[label]) if draw.random() < 0.4 else label for label in gold])


def semeval_other(folder: Path) -> Files:
    rows, draw = _semeval_rows(folder), random.Random(2)
    real = [row["relation"] for row in rows if row["relation"] != "Other"]
    return _noisy(rows, [draw.choice(real) if row["relation"] == "Other" else row["relation"] for row in rows])


def chemprot(folder: Path) -> Files:
    """`label` is the true class and `major` the rules', from 1. A row with class 0 is left out."""

    def row(record: dict[str, Any]) -> Row:
        text, spans = "", {}
        pieces = re.split(r"\[\\?(CHEMICAL|GENE)\]", record["text"])
        for piece, tag in zip(pieces[:-1:2], pieces[1::2], strict=True):
            text += piece
            spans.setdefault(tag, []).append(len(text))
        return _row(text + pieces[-1], spans["CHEMICAL"], spans["GENE"], CHEMPROT_LABELS[record["label"] - 1])

    train, test = (
        [record for record in _json(folder, f"chemprot_weak/{name}_data.json") if record["label"]]
        for name in ("train", "dev")
    )
    by_rules = [CHEMPROT_LABELS[record["major"] - 1] for record in train]
    return _noisy(list(map(row, train)), by_rules) | {"test.jsonl": list(map(row, test))}


def conll04_kb(folder: Path) -> Files:
    """Every ordered pair of a sentence's entities, labelled by a knowledge base of 60% of the training triples."""

    def rows(name: str) -> Iterable[Row]:
        for record in _json(folder, f"conll04/{name}_triples.json"):
            gold = {(relation["head"], relation["tail"]): relation["type"] for relation in record["relations"]}
            for pair in permutations(range(len(record["entities"])), 2):
                entities = [record["entities"][index] for index in pair]
                spans = (_characters(record["tokens"], entity["start"], entity["end"]) for entity in entities)
                row = _row(" ".join(record["tokens"]), *spans, gold.get(pair, "NA"))
                yield row | {side: row[side] | {"type": one["type"]} for side, one in zip("ht", entities, strict=True)}

    train = list(rows("train"))
    facts = {(row["h"]["name"], row["h"]["type"], row["relation"], row["t"]["name"], row["t"]["type"]) for row in train}
    triples = sorted(fact for fact in facts if fact[2] != "NA")
    kept = sorted(random.Random(0).sample(triples, round(0.6 * len(triples))))
    known = {(head, tail): relation for head, _, relation, tail, _ in kept}
    return _noisy(train, [known.get((row["h"]["name"], row["t"]["name"]), "NA") for row in train]) | {
        "test.jsonl": list(rows("dev")),
        "kb.tsv": ["head\thead_type\trelation\ttail\ttail_type", *map("\t".join, kept)],
    }


def nyt(folder: Path) -> Files:
    """Distant labels for the relations of ARNOR's test, from the sentences that ARNOR does not have.

    The published figures had the same test, but another draw of negative rows, and 24 fewer related ones.
    """

    def judged(name: str) -> list[Row]:
        rows = {}
        for record in _json(folder, f"arnor_nyt/{name}_ner.json"):
            tokens, ends = record["sentence"].split(" "), [record[side]["pos"] for side in ("head", "tail")]
            spans = (_characters(tokens, first, last + 1) for first, last in ends)
            row = _row(record["sentence"], *spans, record["relation"])
            rows[json.dumps(row), record.get("is_noise")] = row | {k: v for k, v in record.items() if k == "is_noise"}
        return list(rows.values())

    def letters(text: str) -> str:
        return re.sub("[^a-z0-9]", "", text.lower())

    test, noise = judged("dev_part"), judged("test_noise")
    labels, seen = {row["relation"] for row in test}, {letters(row["text"]) for row in test + noise}
    related, unrelated = [], []
    for record in map(json.loads, source(folder, "nyt24_ds/entities/dev.jsonl").read_bytes().splitlines()):
        text = record["sentText"]
        if letters(text) in seen:
            continue
        seen.add(letters(text))
        starts = {entity["text"]: f" {text} ".find(f" {entity['text']} ") for entity in record["entityMentions"]}
        facts = {(one["em1Text"], one["em2Text"], one["label"]) for one in record["relationMentions"]}
        for pair in permutations([name for name in starts if starts[name] >= 0], 2):
            spans = [(starts[name], starts[name] + len(name)) for name in pair]
            if max(start for start, _ in spans) < min(end for _, end in spans):
                continue
            found = [label for label in sorted(labels) if (*pair, label) in facts]
            (related if found else unrelated).extend(_row(text, *spans, label) for label in found or ["NA"])
    draw = random.Random(0)
    train = related + draw.sample(unrelated, NYT_NEGATIVES)
    draw.shuffle(train)
    noise = [row for row in noise if row["relation"] in labels and row | {"is_noise": not row["is_noise"]} not in noise]
    return {"train.jsonl": train, "test.jsonl": test, "noise.jsonl": noise}


BUILDERS: dict[str, Callable[[Path], Files]] = {
    build.__name__.replace("_", "-"): build for build in (semeval, semeval40, semeval_other, chemprot, conll04_kb, nyt)
}


def write_task(task: str, sources: Path, output: Path) -> None:
    files = BUILDERS[task](sources)
    (output / task).mkdir(parents=True)
    for name, items in files.items():
        lines = (item if isinstance(item, str) else json.dumps(item, ensure_ascii=False) for item in items)
        content = "".join(f"{line}\n" for line in lines).encode()
        if hashlib.sha256(content).hexdigest() != CHECKSUMS["built"][f"{task}/{name}"]:
            raise SSLREError(f"{task}/{name} came out with another checksum than the one in checksums.json")
        (output / task / name).write_bytes(content)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sources", type=Path, required=True, metavar="DIR")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--on", nargs="+", choices=BUILDERS, default=list(BUILDERS), help="default: all")
    args = parser.parse_args(argv)
    try:
        for task in args.on:
            write_task(task, args.sources, args.output)
    except (SSLREError, FileExistsError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
