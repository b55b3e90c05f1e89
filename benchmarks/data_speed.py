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
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.rows:
            time_convert(Path(folder), args.rows)
        if args.sentences:
            time_align(Path(folder), args.triples, args.sentences)


if __name__ == "__main__":
    main()
