"""Other uses of a review budget: the checked rows alone, and cleanlab's route."""

import math
from dataclasses import replace

import numpy as np

from benchmarks.peers.base import PeerTrainer
from benchmarks.tasks import Run
from hf_sslre.data.rows import Row
from hf_sslre.selection.entries import LEFT_OUT
from hf_sslre.training.arguments import epochs_for

# The default length would give 100 rows about 30 steps.
_WANTED_STEPS, _MOST_EPOCHS = 250, 100


def _corrected(run: Run, checked: list[Row], left_out: np.ndarray) -> tuple[Run, np.ndarray]:
    """The run with the answers as its labels, and its targets. A checked row is never left out."""
    answers = {row["row"]: {"relation": row["relation"]} for row in checked}
    run = replace(run, rows=[row | answers.get(index, {}) for index, row in enumerate(run.rows)])
    return run, np.where(left_out & ~np.isin(np.arange(len(run.rows)), list(answers)), LEFT_OUT, run.given)


def train_alone(run: Run, checked: list[Row]) -> PeerTrainer:
    steps = math.ceil(len(checked) / run.arguments().per_device_train_batch_size)
    epochs = run.settings.get("num_train_epochs") or epochs_for(steps, _WANTED_STEPS, 1, _MOST_EPOCHS)
    return PeerTrainer(*_corrected(run, checked, np.ones(len(run.rows), bool)), num_train_epochs=epochs).fit()


def train_corrected(run: Run, checked: list[Row], flagged: np.ndarray) -> PeerTrainer:
    """Plain fine-tuning with the answers, and without the flagged rows that nobody checked."""
    return PeerTrainer(*_corrected(run, checked, flagged)).fit()
