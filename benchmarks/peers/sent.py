"""SENT (Ma et al. 2021): negative training, rounds of filtering and relabelling, and plain training at the end."""

from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks.peers.base import PeerTrainer
from benchmarks.tasks import Run
from hf_sslre.selection.entries import LEFT_OUT
from hf_sslre.training.batches import Step

# The original trains a BiLSTM from nothing, for 15 epochs, 15 rounds of 10, and 15 more.
ROUNDS = 2
NEGATIVE_SAMPLES = 10


def negative_loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """For each row, the sum of -log(1 - p) over labels drawn from those that it does not carry."""
    labels = logits.shape[1]
    others = (targets[:, None] + torch.randint(1, labels, (len(targets), NEGATIVE_SAMPLES)).to(targets)) % labels
    # 1 - p is the sum of the other probabilities. Taken so, it keeps its gradient where p rounds to 1.
    rest = logits.log_softmax(1)[:, None].masked_fill(nn.functional.one_hot(others, labels).bool(), -torch.inf)
    return -rest.logsumexp(2).sum(1)


class NegativeTrainer(PeerTrainer):
    def compute_loss(
        self, model: nn.Module, inputs: dict[str, Step], return_outputs: bool = False, **_: Any
    ) -> torch.Tensor:
        step = inputs["step"]
        logits = model(**step.labelled.inputs, dropout=self.args.weak_dropout).logits
        return negative_loss(logits, step.targets).sum() / self.batches.labelled_a_step


def relabelled(given: np.ndarray, probabilities: np.ndarray, negative_id: int | None, last: bool) -> np.ndarray:
    """A label far less likely than its class's best gives way to a confident prediction, or else to the negative."""
    own = probabilities[np.arange(len(given)), given]
    best = np.zeros(probabilities.shape[1])
    np.maximum.at(best, given, own)
    thresholds = best * np.where(best > 0.99, 0.5, 0.25) * (last | (best >= 0.01))
    unsure = LEFT_OUT if negative_id is None else negative_id
    replacement = np.where(probabilities.max(axis=1) > 0.7, probabilities.argmax(axis=1), unsure)
    return np.where(own < thresholds[given], replacement, given)


def train_sent(run: Run) -> PeerTrainer:
    """Each stage starts from the pretrained encoder, and each filter from the given labels."""
    targets = run.given
    for stage in range(ROUNDS + 1):
        trainer = NegativeTrainer(run, targets, seed=run.seed + 1000 * (stage + 1)).fit()
        negative_id = trainer.model.config.negative_id
        targets = relabelled(run.given, trainer.probabilities_for(run.rows), negative_id, last=stage == ROUNDS)
    return PeerTrainer(run, targets).fit()
