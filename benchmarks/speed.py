"""Rows a second, beside the stock baselines: the same rows, encoder and process, tokenising included.

python -m benchmarks.speed --tasks TASKS
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.stock import Recipe, Stock
from hf_sslre import SSLRETrainer, SSLRETrainingArguments, export_onnx
from hf_sslre.cli.allocator import reuse_freed_memory
from hf_sslre.data.reading import read_rows
from hf_sslre.data.rows import Row
from hf_sslre.data.writing import write_rows
from hf_sslre.inference.predictor import Predictor
from hf_sslre.model.running_sslre import has_fast_bf16
from hf_sslre.training.setup import CPU_ENCODER

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
WORKS = ["train", "later", "predict", "pipeline", "whole", "default", "onnx"]
TRAINING_TRIES, PREDICTION_TRIES = 2, 3


def now() -> float:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds(work: Callable[..., Any], *arguments: Any, tries: int = 1) -> float:
    """The least of several tries: a busy machine only ever adds time."""
    times = []
    for _ in range(tries):
        start = now()
        work(*arguments)
        times.append(now() - start)
    return min(times)


class EpochClock(transformers.TrainerCallback):
    def on_epoch_begin(self, *_: Any, **__: Any) -> None:
        self.start = now()

    def on_epoch_end(self, *_: Any, **__: Any) -> None:
        self.last_epoch = now() - self.start


def whole_sentences(rows: list[Row], count: int) -> list[Row]:
    """About `count` rows, with every pair of the sentences drawn; all rows for 0."""
    texts = sorted({row["text"] for row in rows})
    share = min(count / len(rows), 1) if count else 1
    chosen = set(random.Random(0).sample(texts, round(len(texts) * share)))
    return [row for row in rows if row["text"] in chosen]


class Comparison:
    def __init__(self, task: str, rows: list[Row], options: argparse.Namespace, scratch: str) -> None:
        self.task, self.options, self.scratch = task, options, scratch
        self.labels = sorted({row["relation"] for row in rows})
        self.rows = whole_sentences(rows, options.rows)
        # Each row costs OpenNRE's recipe the same, so a few batches give its rate.
        self.few = self.rows[: 2 * options.batch_size]
        self.tuned = Recipe(tuned=True, batch_size=options.batch_size)

    def stock(self, recipe: Recipe) -> Stock:
        return Stock(self.options.encoder, self.labels, recipe, DEVICE)

    def trainer(self, rows: Sequence[Row], **settings: Any) -> SSLRETrainer:
        quiet = {"save_strategy": "no", "disable_tqdm": True, "per_device_train_batch_size": self.options.batch_size}
        args = SSLRETrainingArguments(self.scratch, learn_entities=False, **quiet, **settings)
        return SSLRETrainer(self.options.encoder, args, train_dataset=rows)

    def beside_stock(
        self, method: str, variants: list[Recipe], ways: dict[str, Callable[[], float]], tries: int
    ) -> tuple[dict[str, float], tuple[float, float]]:
        """Each way's least seconds, and the rates of the fastest tuned variant and of OpenNRE's recipe.

        The sides take turns, since a shared machine's speed drifts.
        """
        trial = sorted(self.rows, key=lambda row: len(row["text"]))[len(self.rows) // 2 :][: 4 * len(self.few)]
        runs = [getattr(self.stock(recipe), method) for recipe in variants]
        best = min(runs, key=lambda run: seconds(run, trial, tries=2))
        opennre = getattr(self.stock(replace(self.tuned, tuned=False)), method)
        opennre(self.few[:8])
        sides = {"tuned": partial(seconds, best, self.rows), "opennre": partial(seconds, opennre, self.few), **ways}
        turns = [{name: timed() for name, timed in sides.items()} for _ in range(tries)]
        least = {name: min(turn[name] for turn in turns) for name in sides}
        return least, (len(self.rows) / least["tuned"], len(self.few) / least["opennre"])

    def train(self) -> None:
        def epoch() -> float:
            self.trained = self.trainer(self.rows, method="supervised", num_train_epochs=1)
            return seconds(self.trained.train)

        self.trainer(self.rows, method="supervised", max_steps=2).train()
        variants = [replace(self.tuned, attention=name) for name in ("eager", "sdpa")]
        least, rates = self.beside_stock("train_epoch", variants, {"ours": epoch}, TRAINING_TRIES)
        share = self.useful_flops(self.trained) / least["ours"] / peak_flops()
        self.report("supervised epoch", least["ours"], rates, f"{share:.0%}")
        if "whole" in self.options.works and self.task == "nyt":
            # The epochs that the whole task gets by default; a sample alone would be given more.
            whole = self.trainer(self.rows, warmup_epochs=1, num_train_epochs=2)
            self.report("whole `sslre` run, against 3 plain epochs", seconds(whole.train), [rate / 3 for rate in rates])

    def later(self) -> None:
        """A second epoch, when the text is tokenised and each side has set up its kernels."""

        def stock_rate(recipe: Recipe, rows: list[Row]) -> float:
            stock = self.stock(recipe)
            ids = stock.tokenised(rows)
            stock.train_epoch(rows, ids)
            return len(rows) / seconds(stock.train_epoch, rows, ids)

        tuned = max(stock_rate(replace(self.tuned, attention=name), self.rows) for name in ("eager", "sdpa"))
        rates = tuned, stock_rate(replace(self.tuned, tuned=False), self.few)
        trainer = self.trainer(self.rows, method="supervised", num_train_epochs=2)
        trainer.add_callback(clock := EpochClock())
        trainer.train()
        share = self.useful_flops(trainer) / clock.last_epoch / peak_flops()
        self.report("a later epoch", clock.last_epoch, rates, f"{share:.0%}")

    def predict(self) -> None:
        sizes = (16, 64) if DEVICE.type == "cpu" else (256, 1024)
        variants = [Recipe(True, name, size) for name in ("eager", "sdpa") for size in sizes]
        trainer = self.trainer(self.rows)
        trainer.save_model()
        predictor = Predictor(self.scratch)
        ways: dict[str, Callable[[list[Row]], Any]] = {
            "`Predictor`": lambda rows: list(predictor.predict(rows)),
            "`Trainer.predict`": trainer.predict,
        }
        if "pipeline" in self.options.works:
            ways["pipeline"] = transformers.pipeline("relation-extraction", model=self.scratch)
        if "onnx" in self.options.works and DEVICE.type == "cpu":
            export_onnx(self.scratch, Path(self.scratch, "int8"), "int8")
            int8 = Predictor(Path(self.scratch, "int8"))
            ways["ONNX int8"] = lambda rows: list(int8.predict(rows))
        timed = {name: partial(seconds, way, self.rows) for name, way in ways.items()}
        least, rates = self.beside_stock("predict", variants, timed, PREDICTION_TRIES)
        for name, way in ways.items():
            latency = seconds(way, self.rows[:1], tries=5)
            self.report(f"prediction, {name}", least[name], rates, f"{1000 * latency:.0f} ms for one row")
        if "ONNX int8" in ways:
            write_rows(self.rows[:1], file := Path(self.scratch, "row.jsonl"))
            command = [sys.executable, "-m", "hf_sslre", "predict", Path(self.scratch, "int8"), file]
            start = seconds(partial(subprocess.run, command, check=True, capture_output=True), tries=PREDICTION_TRIES)
            print(f"`hf-sslre predict` on the export and one row, from start to exit: {start:.2f} s")

    def default(self) -> None:
        """A whole run at its default length, beside our own plain training at its default length."""
        plain, whole = (seconds(self.trainer(self.rows, method=method).train) for method in ("supervised", "sslre"))
        print(
            f"A default run on {len(self.rows)} rows of {self.task}: {whole:.0f} s, or {whole / plain:.2f} plain runs"
        )

    def useful_flops(self, trainer: SSLRETrainer) -> float:
        """Of the encoder's dense layers, forward and backward. After the last attention, only the markers count."""
        config = trainer.model.config.text_config
        before = 3 * config.hidden_size**2
        after = config.hidden_size**2 + 2 * config.hidden_size * config.intermediate_size
        tokens = sum(len(step.labelled.inputs["input_ids"]) for step in trainer.batches)
        return 6 * (tokens * config.num_hidden_layers * (before + after) - (tokens - 2 * len(self.rows)) * after)

    def report(self, work: str, elapsed: float, stock: Sequence[float], note: str = "") -> None:
        ours, (tuned, opennre) = len(self.rows) / elapsed, stock
        cells = [work, self.task, len(self.rows), *(f"{rate:.1f}" for rate in (ours, tuned, opennre))]
        print(
            "|", " | ".join(map(str, [*cells, f"{ours / tuned:.2f}x", f"{ours / opennre:.1f}x", note])), "|", flush=True
        )


def peak_flops() -> float:
    size = 1024 if DEVICE.type == "cpu" else 8192
    matrix = torch.randn(size, size, device=DEVICE, dtype=torch.bfloat16 if has_fast_bf16(DEVICE) else torch.float32)
    return 2 * size**3 / seconds(torch.mm, matrix, matrix, tries=30)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=Path, default=Path(os.environ.get("SSLRE_DATA", "."), "..", "tasks"))
    parser.add_argument("--only", nargs="+", default=["nyt", "semeval"], metavar="TASK")
    slow = ["default", *(["later"] if DEVICE.type == "cpu" else [])]  # A CPU's epochs are all alike.
    works = [work for work in WORKS if work not in slow]
    parser.add_argument("--works", nargs="+", default=works, choices=WORKS)
    parser.add_argument("--encoder", default=CPU_ENCODER)
    parser.add_argument("--rows", type=int, default=1600 if DEVICE.type == "cpu" else 0, help="0 for the whole task")
    parser.add_argument("--batch-size", type=int, default=32 if DEVICE.type == "cpu" else 256)
    options = parser.parse_args(argv)
    reuse_freed_memory()  # The baselines get this too.
    print(
        f"{DEVICE}, {torch.get_num_threads()} threads, bf16 {has_fast_bf16(DEVICE)}, {peak_flops() / 1e9:.0f} GFLOP/s"
    )
    print("| work | task | rows | ours | tuned stock | OpenNRE | to tuned | to OpenNRE | share of peak, latency |")
    for task in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            comparison = Comparison(task, list(read_rows(options.tasks / task / "train.jsonl")), options, scratch)
            for work in (comparison.train, comparison.later, comparison.predict, comparison.default):
                if work.__name__ in options.works:
                    work()


if __name__ == "__main__":
    main()
