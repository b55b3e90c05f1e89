"""Run `hf-sslre train` and let something go wrong at a chosen moment.

A moment is a pass through the model, an optimizer step or a change to a file. They come in the same order in every run.
"""

import json
import os
import resource
import signal
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import tiny
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from hf_sslre import SSLREForRelationExtraction
from hf_sslre.cli.main import main

SAVE_STEPS = 3
# The first of these functions that is on the stack names the stage.
STAGES = {
    "final save": "replace_model",
    "saving": "write_checkpoint",
    "deleting": "remove_folder",
    "warm-up": "warm_up",
    "judging": "first_selection",
    "re-selection": "_select_again",
    "evaluation": "logits_for",
    "training": "run_stage",
}
_FILE_EVENTS = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod")


class Mishap(NamedTuple):
    stage: str
    moment: int  # Counted within the stage, from 0.
    signal: int | None = signal.SIGKILL
    largest_file: int | None = None  # From then on, in bytes: a full disk.
    rank: int = 0


def write_lines(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def train_command(folder, encoder):
    """A run of a second or so that passes through every stage, and learns from pseudo labels."""
    train = write_lines(folder / "train.jsonl", tiny.make_rows(96, noise=0.2))
    clean = write_lines(folder / "clean.jsonl", tiny.make_rows(60, seed=1))
    text = write_lines(folder / "text.jsonl", tiny.make_rows(24, seed=2))
    settings = "--warmup-epochs 1 --num-train-epochs 2 --per-device-train-batch-size 16 --learning-rate 5e-3"
    settings += f" --confidence 0.3 --save-steps {SAVE_STEPS} --save-total-limit 1 --bf16 false --use-cpu"
    return ["train", train, "--eval", clean, "--unlabelled", text, "--encoder", encoder, *settings.split()]


def command(words, diary=None, mishap=None):
    """`diary` is a file that gets a line for each moment: its kind and its stage."""
    counts = Counter()
    lines = os.open(diary or os.devnull, os.O_WRONLY | os.O_CREAT)

    def moment(kind):
        stage = _stage()
        if stage is None:
            return
        os.write(lines, f"{kind},{stage}\n".encode())
        counts[stage] += 1
        if mishap and mishap[:2] == (stage, counts[stage] - 1) and mishap.rank == int(os.environ.get("RANK", 0)):
            if mishap.largest_file:
                resource.setrlimit(resource.RLIMIT_FSIZE, (mishap.largest_file,) * 2)
            else:
                signal.raise_signal(mishap.signal)

    def on_event(event, arguments):
        if event in _FILE_EVENTS or (event == "open" and arguments[2] & os.O_CREAT):
            moment("file")

    def on_forward(module, _):
        if isinstance(module, SSLREForRelationExtraction):
            moment("pass")

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(on_event)
    torch.nn.modules.module.register_module_forward_pre_hook(on_forward)
    register_optimizer_step_post_hook(lambda *_: moment("step"))
    return main([str(word) for word in words])


def read_diary(file):
    return [tuple(line.split(",")) for line in Path(file).read_text().splitlines()]


def contents(folder, pattern="*"):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.glob(pattern) if file.is_file()}


def _stage():
    frame, names = sys._getframe(), set()
    while frame := frame.f_back:
        names.add(frame.f_code.co_name)
    return next((stage for stage, function in STAGES.items() if function in names), None)
