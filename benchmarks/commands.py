"""Time each command, from start to exit, on the first rows of a file, or on synthetic ones.

The encoder is a random one of a single narrow layer, so the figures show everything but the encoder's own work.

python -m benchmarks.commands --file TASKS/nyt/train.jsonl --rows 100 18000
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import chain, count, islice
from pathlib import Path

from hf_sslre.data.reading import read_rows
from hf_sslre.data.sample import write_sample
from hf_sslre.data.writing import write_rows

# In the order in which they need each other's output.
COMMANDS = {
    "--help": "",
    "convert": "rows.jsonl",
    "summary": "rows.jsonl",
    "corrupt": "rows.jsonl --rate 0.2",
    "align": "text.txt kb.csv",
    "label": "rows.jsonl --schema schema.json --kb kb.csv",
    "audit": "rows.jsonl --output audit --encoder ../encoder",
    "clean": "audit",
    "train": "rows.jsonl --output model --encoder ../encoder",
    "predict": "model rows.jsonl",
    "evaluate": "model rows.jsonl",
    "extract": "model text.txt --names names.txt",
    "export": "model --output onnx",
    "study": "rows.jsonl --output study --outlier-label NA --representations tfidf-word-1 --detectors knn",
}
# In a process of its own, since a child's peak memory starts from its parent's.
_SAVE_ENCODER = """
import sys
from transformers import AutoTokenizer, BertConfig, BertModel
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
BertModel(BertConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained("encoder")
tokenizer.save_pretrained("encoder")
"""


def write_inputs(folder: Path, file: Path | None, size: int) -> None:
    """`size` rows, with numbered copies if the file has fewer; their text, names, facts and relations."""
    own = list(read_rows(file or write_sample(folder / "sample") / "train.jsonl"))
    copies = (row | {"text": f"{row['text']} {copy}"} for copy in count() for row in own)
    rows = list(islice(chain(own, copies), size))
    write_rows(rows, folder / "rows.jsonl")
    facts = sorted({(row["h"]["name"], row["relation"], row["t"]["name"]) for row in rows if row["relation"] != "NA"})
    with (folder / "kb.csv").open("w", encoding="utf-8", newline="") as table:
        csv.writer(table).writerows([("head", "relation", "tail"), *facts])
    for name, text in {
        "text.txt": "\n\n".join(dict.fromkeys(row["text"] for row in rows)),
        "names.txt": "\n".join(dict.fromkeys(row[side]["name"] for row in rows for side in "ht")),
        "schema.json": json.dumps({relation: f"{{head}} {relation} {{tail}}." for _, relation, _ in facts}),
    }.items():
        (folder / name).write_text(text, encoding="utf-8")


def timed(command: str, folder: Path) -> str:
    words, start = [sys.executable, "-m", "hf_sslre", command, *COMMANDS[command].split()], time.perf_counter()
    with tempfile.TemporaryFile("w+") as messages:
        process = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=messages)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            messages.seek(0)
            sys.exit(f"{command} failed: {messages.read()[-500:]}")
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1e3:.0f} MB"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--file", type=Path, help="rows with one label each, and NA as the negative one")
    parser.add_argument("--rows", nargs="+", type=int, default=[100, 50_000])
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS), metavar="COMMAND")
    parser.add_argument("--tokenizer", default="sentence-transformers/all-MiniLM-L6-v2")
    options = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as scratch:
        if {"audit", "train"} & set(options.only):
            subprocess.run([sys.executable, "-c", _SAVE_ENCODER, options.tokenizer], cwd=scratch, check=True)
        folders = {size: Path(scratch, str(size)) for size in options.rows}
        for size, folder in folders.items():
            folder.mkdir()
            write_inputs(folder, options.file, size)
        print("| command |", " | ".join(f"{size:,} rows" for size in folders), "|")
        for name in options.only:
            print(f"| `{name}` |", " | ".join(timed(name, folder) for folder in folders.values()), "|", flush=True)


if __name__ == "__main__":
    main()
