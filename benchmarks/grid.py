"""Run systems on tasks and seeds, keep each finished run in a file of JSON lines, and tabulate them."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from benchmarks.tasks import Run, Task
from hf_sslre.data.rows import Row
from hf_sslre.errors import SSLREError
from hf_sslre.training.setup import CPU_ENCODER

Record = dict[str, Any]
# A table's column: its heading, and the field, factor and decimals of its figures.
Columns = Mapping[str, tuple[str, float, int]]
CPU_COLUMN: Columns = {"CPU s": ("cpu_seconds", 1, 0)}


def results_parser(description: str | None, results: str) -> argparse.ArgumentParser:
    """The options that say which runs are meant, and where the tasks are."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    beside_data = Path(os.environ["SSLRE_DATA"]).parent / "tasks" if "SSLRE_DATA" in os.environ else None
    parser.add_argument(
        "--tasks",
        type=Path,
        metavar="DIR",
        default=beside_data,
        required=beside_data is None,
        help="a folder for each task (default: $SSLRE_DATA/../tasks)",
    )
    parser.add_argument("--results", type=Path, metavar="FILE", default=results, help="default: %(default)s")
    parser.add_argument("--encoder", metavar="NAME", default=CPU_ENCODER, help="default: %(default)s")
    parser.add_argument(
        "--set", nargs="+", type=_setting, default=[], metavar="NAME=VALUE", help="training arguments for every system"
    )
    return parser


def add_run_options(
    parser: argparse.ArgumentParser, systems: Sequence[str], default: Sequence[str], seeds: Sequence[int]
) -> None:
    choice = f"of {', '.join(systems)} (default: {' '.join(default)})"
    parser.add_argument("--systems", nargs="+", choices=systems, default=default, metavar="NAME", help=choice)
    parser.add_argument("--seeds", nargs="+", type=int, default=seeds, metavar="N", help="default: %(default)s")
    parser.add_argument("--table-only", action="store_true", help="run nothing; tabulate the runs that have finished")


def _setting(word: str) -> tuple[str, Any]:
    name, value = word.split("=", 1)
    with suppress(ValueError):
        return name, json.loads(value)
    return name, value


def finished(args: argparse.Namespace) -> list[Record]:
    """The runs with this encoder and these settings. Others may share the file."""
    lines = args.results.read_text().splitlines() if args.results.exists() else []
    records = map(json.loads, lines)
    return [one for one in records if (one["encoder"], one["settings"]) == (args.encoder, dict(args.set))]


class Trial:
    """One system on one task with one seed. `record` becomes its line in the results."""

    def __init__(self, args: argparse.Namespace, task: str, system: str, seed: int) -> None:
        self.args, self.task, self.system, self.seed = args, task, system, seed
        self.record = {"task": task, "system": system, "seed": seed, "encoder": args.encoder}
        self.record["settings"] = dict(args.set)

    def open_task(self, name: str | None = None) -> Task:
        return Task(self.args.tasks / (name or self.task))

    @contextmanager
    def timed(self, rows: list[Row]) -> Iterator[Run]:
        with tempfile.TemporaryDirectory() as scratch:
            settings = {"disable_tqdm": not sys.stderr.isatty(), **dict(self.args.set), "seed": self.seed}
            run = Run(rows, self.args.encoder, settings, Path(scratch))
            start = time.process_time()
            yield run
            self.record["cpu_seconds"] = time.process_time() - start


def run_grid(args: argparse.Namespace, tasks: Sequence[str], measure: Callable[[Trial], Record]) -> int:
    """Make the missing runs, one seed of everything first. Returns the exit status: 1 if any failed."""
    status = 0
    for seed, task, system in () if args.table_only else product(args.seeds, tasks, args.systems):
        if any((one["task"], one["system"], one["seed"]) == (task, system, seed) for one in finished(args)):
            continue
        print(f"{system} on {task}, seed {seed}", file=sys.stderr)
        trial = Trial(args, task, system, seed)
        try:
            figures = measure(trial)
        except SSLREError as error:  # A collapse must not cost the hours of runs that follow it.
            print(f"{system} on {task}, seed {seed}, failed: {error}", file=sys.stderr)
            status = 1
            continue
        args.results.parent.mkdir(parents=True, exist_ok=True)
        with args.results.open("a") as file:
            file.write(json.dumps(trial.record | figures) + "\n")
    return status


def table_lines(args: argparse.Namespace, tasks: Sequence[str], columns: Columns) -> list[list[str]]:
    """The heading, and a line for each task and system with a finished run."""
    records = [one for one in finished(args) if one["seed"] in args.seeds]
    lines = [["task", "system", "seeds", *columns]]
    for task, system in product(tasks, dict.fromkeys(args.systems)):
        if runs := [one for one in records if (one["task"], one["system"]) == (task, system)]:
            lines.append([task, system, str(len(runs)), *(_cell(runs, *column) for column in columns.values())])
    return lines


def _cell(runs: list[Record], field: str, factor: float, decimals: int) -> str:
    """The mean and the sample standard deviation; a dash for a figure that is not defined."""
    if any(run[field] is None for run in runs):
        return "-"
    values = [factor * run[field] for run in runs]
    return f"{fmean(values):.{decimals}f}" + (f" ± {stdev(values):.{decimals}f}" if len(values) > 1 else "")


def markdown(lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [lines[0], ["---"] * len(lines[0]), *lines[1:]])
