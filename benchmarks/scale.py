"""Time and memory on large inputs. Run one job a process, since peak memory is the process's.

python -m benchmarks.scale neighbours --rows 1000000
python -m benchmarks.scale epoch --file TASKS/nyt/train.jsonl --copies 10
python -m benchmarks.scale predict --file TASKS/nyt/train.jsonl --copies 10 --model MODEL
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import numpy as np
import psutil
from transformers import TrainerCallback, TrainerState

from hf_sslre import SSLRETrainer, SSLRETrainingArguments
from hf_sslre.data.reading import read_rows
from hf_sslre.data.rows import Row
from hf_sslre.inference.predictor import Predictor
from hf_sslre.model.running_sslre import Outputs
from hf_sslre.selection.entries import Entries
from hf_sslre.selection.judge import Judge
from hf_sslre.selection.neighbours import nearest
from hf_sslre.selection.sources import network
from hf_sslre.selection.sources.lexical import Names, Words
from hf_sslre.selection.sources.spans import Spans


def resident() -> str:
    return f"{psutil.Process().memory_info().rss / 1e9:.2f}"


def _row(number: int, cluster: int, label: str) -> Row:
    head, text = f"{number:08}", f"{number:08} is said by word{cluster:03} to be near the tail"
    return {"text": text, "h": {"name": head, "pos": [0, 8]}, "t": {"name": "tail", "pos": [43, 47]}, "relation": label}


def neighbours(options: argparse.Namespace) -> None:
    """Selection on synthetic rows and vectors: 1,000 overlapping clusters in --labels classes."""
    random, count = np.random.default_rng(0), options.rows
    classes, cluster = options.labels, random.integers(1000, size=count)
    centres = random.standard_normal((classes, 128), np.float32)[np.arange(1000) % classes]
    centres += random.standard_normal((1000, 128), np.float32)
    vectors = random.standard_normal((count, 128), np.float32)
    vectors += centres[cluster]
    true = cluster % classes
    given = np.where(random.random(count) < 1 / 3, random.integers(classes, size=count), true)
    logits = random.standard_normal((count, classes), np.float32)
    logits[np.arange(count), true] += 3
    labels, numbers = [str(label) for label in range(classes)], np.arange(count)
    rows = [_row(index, cluster[index], labels[given[index]]) for index in range(count)]
    ids = {label: index for index, label in enumerate(labels)}
    entries = Entries(rows, labels, None, None, numbers, given, numbers, np.zeros(count, bool), ids)
    sampled: list[tuple[int, np.ndarray]] = []

    def sampling(*arguments: Any) -> Iterator[tuple]:
        for rows, similarities, found in nearest(*arguments):
            sampled.extend(zip(rows[:4], found[:4].copy(), strict=False))
            yield rows, similarities, found

    spread = random.standard_normal((128, 4 * 384), np.float32) / 10

    def span_vectors(pairs: np.ndarray) -> np.ndarray:
        return (vectors[pairs] @ spread).reshape(len(pairs), 4, -1)

    start = time.perf_counter()
    with patch.object(network, "nearest", sampling):
        judge = Judge(entries, network.Neighbours(100), [network.Classifier(), Names(), Words(), Spans(span_vectors)])
        evidence = judge.first(Outputs(logits, vectors))
    print(f"{time.perf_counter() - start:.0f} s; flags right for {(evidence.flagged == (given != true)).mean():.3f}")
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    exact = (np.argpartition(-(vectors @ vectors[row]), 101)[:101] for row, _ in sampled)
    recall = np.mean([np.isin(found, best).mean() for (_, found), best in zip(sampled, exact, strict=True)])
    print(f"recall {recall:.3f} on {len(sampled)} rows")


def distinct_copies(options: argparse.Namespace) -> Iterator[Row]:
    for copy in range(options.copies):
        for row in read_rows(options.file):
            yield row | {"text": f"{row['text']} {copy}"}


class Memory(TrainerCallback):
    def on_step_end(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        if state.global_step % max(state.max_steps // 5, 1) == 0:
            print(f"step {state.global_step}: {resident()} GB")


def epoch(options: argparse.Namespace) -> None:
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        length = {"num_train_epochs": 1, "max_steps": options.max_steps}
        args = SSLRETrainingArguments(
            scratch, method="supervised", save_strategy="no", disable_tqdm=True, learn_entities=False, **length
        )
        trainer = SSLRETrainer(options.model, args, train_dataset=distinct_copies(options), callbacks=[Memory()])
        steps = trainer.train().metrics["train_runtime"]
    print(f"{len(trainer.rows)} rows: {time.perf_counter() - start - steps:.1f} s to prepare, {steps:.1f} s in steps")


def predict(options: argparse.Namespace) -> None:
    for number, _ in enumerate(Predictor(options.model).predict(distinct_copies(options)), start=1):
        if number % 50_000 == 0:
            print(f"row {number}: {resident()} GB")


def main(argv: list[str] | None = None) -> None:
    jobs = {job.__name__: job for job in (neighbours, epoch, predict)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--labels", type=int, default=80)
    parser.add_argument("--file")
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--model", help="the encoder to train, or the model to predict with")
    parser.add_argument("--max-steps", type=int, default=-1)
    options = parser.parse_args(argv)
    jobs[options.job](options)
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main()
