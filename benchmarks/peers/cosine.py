"""COSINE (Yu et al. 2021): plain fine-tuning, then contrastive self-training on all rows without their labels."""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks.peers.base import PeerTrainer
from hf_sslre.selection.evidence import Split
from hf_sslre.training.batches import PairedBatches, Step

# WRENCH's defaults.
TEACHER_STEPS = 100
THRESHOLD = 0.7
MARGIN = 1.0
CONFIDENCE_PENALTY = 0.1
MOST_SELF_TRAINING_EPOCHS = 3


def self_training_loss(logits: torch.Tensor, vectors: torch.Tensor, teacher: torch.Tensor) -> torch.Tensor:
    """`teacher` holds probabilities. The authors tune the threshold on clean rows; here it passes at least half."""
    weights = 1 - torch.special.entr(teacher).sum(1) / math.log(teacher.shape[1])
    sure = weights >= weights.median().clamp(max=THRESHOLD)
    targets = functional.normalize(teacher**2 / teacher.sum(0).clamp(min=1e-12), p=1, dim=1)[sure]
    log_scores, vectors, labels = logits[sure].log_softmax(1), vectors[sure], targets.argmax(1)
    fit = (weights[sure] * functional.kl_div(log_scores, targets, reduction="none").sum(1)).mean()
    from_uniform = -log_scores.mean() - math.log(teacher.shape[1])
    distances = functional.pdist(vectors) / math.sqrt(vectors.shape[1])
    first, second = torch.triu_indices(len(labels), len(labels), 1, device=labels.device)
    gaps = torch.where(labels[first] == labels[second], distances, (MARGIN - distances).relu())
    return fit + CONFIDENCE_PENALTY * from_uniform + (gaps**2).sum() / (2 * max(len(gaps), 1))


class CosineTrainer(PeerTrainer):
    teacher: Any = None

    def run_stage(self, batches: PairedBatches, *args: Any, **options: Any) -> Any:
        super().run_stage(batches, *args, **options)
        self.teacher, self.optimizer, self.lr_scheduler = self.model, None, None
        self.args.num_train_epochs = min(self.args.num_train_epochs, MOST_SELF_TRAINING_EPOCHS)
        every_row = replace(batches, split=Split.certain(np.zeros_like(self.targets)))  # The targets go unread.
        return super().run_stage(every_row, *args, **options)

    def compute_loss(
        self, model: nn.Module, inputs: dict[str, Step], return_outputs: bool = False, **options: Any
    ) -> torch.Tensor:
        if self.teacher is None:
            return super().compute_loss(model, inputs, return_outputs, **options)
        if self.state.global_step % TEACHER_STEPS == 0:
            self.teacher = copy.deepcopy(self.model).eval()
        rows = inputs["step"].labelled.inputs
        vectors = self.encode(rows)
        if not len(vectors):
            return vectors.sum()
        with torch.no_grad(), self.autocast():
            teacher = self.teacher.classifier(self.teacher.encode_pairs(**rows)).float().softmax(1)
        return self_training_loss(self.model.classifier(vectors), vectors, teacher)
