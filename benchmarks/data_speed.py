"""Time `hf-sslre convert` and `hf-sslre align` on synthetic files, and record their peak memory.

    python benchmarks/data_speed.py                                              # a quick run
    python benchmarks/data_speed.py --rows 1000000 --triples 1000000 --sentences 1000000

Each command runs as a user would run it, in a process of its own, start-up included.
"""

import argparse
import json
import os
import random
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

SENTENCE = "On Tuesday, after a long meeting with the board, {} told reporters that {} would not comment on the report."

LINES, ARRAY = ("", "\n", ""), ("[", ",", "]")
# The suffix, the file's opening, a record of (number, text, head, tail, their spans, label), the separator, the end.
FORMATS = {
    layout: (suffix, frame[0], write, *frame[1:])
    for layout, suffix, frame, write in [
        ("csv", ".csv", ("text,head,tail,label\n", "\n", ""), lambda n, s, a, b, h, t, r: f'"{s}",{a},{b},{r}'),
        (
            "tags",
            ".tsv",
            LINES,
            lambda n, s, a, b, h, t, r: SENTENCE.format(f"<S:X>{a}</S:X>", f"<O:X>{b}</O:X>") + f"\t{r}",
        ),
        ("triples", ".jsonl", LINES, lambda n, s, a, b, h, t, r: {"text": s, "triples": [[a, r, b]]}),
        (
            "dygie",
            ".jsonl",
            LINES,
            lambda n, s, a, b, h, t, r: {
                "sentences": [s.split()],
                "ner": [[[9, 10, "X"], [14, 15, "X"]]],
                "relations": [[[9, 10, 14, 15, r]]],
            },
        ),
        (
            "docred",
            ".json",
            ARRAY,
            lambda n, s, a, b, h, t, r: {
                "sents": [s.split()],
                "vertexSet": [[{"sent_id": 0, "pos": p}] for p in ([9, 11], [14, 16])],
                "labels": [{"h": 0, "t": 1, "r": r}],
            },
        ),
        (
            "doccano",
            ".jsonl",
            LINES,
            lambda n, s, a, b, h, t, r: {
                "text": s,
                "entities": [{"id": p[0], "start_offset": p[0], "end_offset": p[1]} for p in (h, t)],
                "relations": [{"from_id": h[0], "to_id": t[0], "type": r}],
            },
        ),
        (
            "prodigy",
            ".jsonl",
            LINES,
            lambda n, s, a, b, h, t, r: {
                "text": s,
                "relations": [{"head_span": span(h), "child_span": span(t), "label": r}],
            },
        ),
        (
            "label-studio",
            ".json",
            ARRAY,
            lambda n, s, a, b, h, t, r: {
                "data": {"text": s},
                "annotations": [
                    {
                        "result": [
                            *({"id": e, "type": "labels", "value": span(p) | {"text": e}} for e, p in ((a, h), (b, t))),
                            {"type": "relation", "from_id": a, "to_id": b, "labels": [r]},
                        ]
                    }
                ],
            },
        ),
        (
            "wrench",
            ".json",
            ("{", ",", "}"),
            lambda n, s, a, b, h, t, r: (
                f'"{n}": '
                + json.dumps(
                    {
                        "label": r,
                        "data": {"text": s, "entity1": a, "entity2": b, "span1": h, "span2": t},
                        "weak_labels": [-1] * 20 + [3],
                    }
                )
            ),
        ),
        (
            "pubtator",
            ".txt",
            LINES,
            lambda n, s, a, b, h, t, r: (
                f"{n}|t|{s}\n{n}\t{h[0]}\t{h[1]}\t{a}\tX\tD1\n{n}\t{t[0]}\t{t[1]}\t{b}\tX\tD2\n{n}\t{r}\tD1\tD2\n"
            ),
        ),
    ]
}


def span(offsets: list[int]) -> dict[str, int]:
    return {"start": offsets[0], "end": offsets[1]}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def run(*arguments: str | Path) -> Cost:
    start = time.perf_counter()
    command = [sys.executable, "-m", "hf_sslre", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def report(job: str, count: int, unit: str, cost: Cost) -> None:
    print(
        f"{job}: {count:,} {unit} in {cost.seconds:.1f} s, {count / cost.seconds:,.0f} a second "
        f"({count / cost.cpu_seconds:,.0f} a CPU second), peak {cost.megabytes:,.0f} MB"
    )


def name(number: int) -> str:
    """Two scrambled words, so that names share few prefixes: the costly case for the matcher."""
    letters = [string.ascii_lowercase[(number * 0x9E3779B97F4A7C15 >> shift) % 26] for shift in range(0, 70, 5)]
    return f"{''.join(letters[:6])} {''.join(letters[6:])}".title()


def time_formats(folder: Path, rows: int) -> None:
    """The same pairs in each kind of reader, at two sizes, to show whether memory grows."""
    for layout, (suffix, opening, write, between, closing) in FORMATS.items():
        for count in (rows // 4, rows):
            path = folder / f"{layout}{suffix}"
            with path.open("w") as file:
                file.write(opening)
                for number in range(count):
                    head, tail = name(number % 999), name(number % 999 + 1)
                    text = SENTENCE.format(head, tail)
                    h, t = ([text.index(each), text.index(each) + len(each)] for each in (head, tail))
                    record = write(number, text, head, tail, h, t, f"r{number % 20}")
                    file.write(between * bool(number) + (record if isinstance(record, str) else json.dumps(record)))
                file.write(closing)
            report(f"convert {layout}", count, "rows", run("convert", path))


def time_convert(folder: Path, rows: int) -> None:
    names = [name(number) for number in range(1_000)]
    path = folder / "rows.jsonl"
    with path.open("w") as file:
        for number in range(rows):
            pair = names[number % 999], names[number % 999 + 1]
            text = SENTENCE.format(*pair)
            head, tail = ({"name": n, "pos": [text.index(n), text.index(n) + len(n)], "id": n} for n in pair)
            print(json.dumps({"text": text, "h": head, "t": tail, "relation": f"r{number % 20}"}), file=file)
    report("convert", rows, "rows", run("convert", path))


def time_align(folder: Path, triples: int, sentences: int) -> None:
    """As many entities as triples. Every sentence names two of them, and every other sentence a known pair."""
    rng = random.Random(0)
    kb, corpus, one_sentence = folder / "kb.tsv", folder / "corpus.txt", folder / "one.txt"
    with kb.open("w") as file:
        tail = name(0)
        for number in range(triples):
            head, tail = tail, name(number + 1)
            print(head, f"r{number % 200}", tail, sep="\t", file=file)
    with corpus.open("w") as file:
        for number in range(sentences):
            head_number = rng.randrange(triples)
            print(
                SENTENCE.format(name(head_number), name(head_number + 1 if number % 2 else rng.randrange(triples))),
                file=file,
            )
    one_sentence.write_text(SENTENCE.format(name(0), name(1)))
    report("align, loading the knowledge base alone", triples, "triples", run("align", one_sentence, kb))
    report("align, loading included", sentences, "sentences", run("align", corpus, kb))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=200_000, help="rows to convert; 0 skips this")
    parser.add_argument("--triples", type=int, default=200_000)
    parser.add_argument("--sentences", type=int, default=200_000, help="sentences to align; 0 skips this")
    parser.add_argument(
        "--formats", type=int, default=0, metavar="ROWS", help="also convert this many in other formats"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.rows:
            time_convert(Path(folder), args.rows)
        if args.formats:
            time_formats(Path(folder), args.formats)
        if args.sentences:
            time_align(Path(folder), args.triples, args.sentences)


if __name__ == "__main__":
    main()
