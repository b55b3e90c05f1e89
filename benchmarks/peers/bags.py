"""Bag training with ONE (Zeng et al. 2015), AVG and ATT (Lin et al. 2016), in OpenNRE's form."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks.peers.base import BagTrainer, members, numbered, padded_places
from benchmarks.tasks import Run
from hf_sslre.data.rows import Row, pair_key
from hf_sslre.training.batches import Step

BAG_SIZE = 4


def pooled_logits(pooling: str, logits: torch.Tensor, attention: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    """From [bags, sentences, labels] to [bags, the label asked about, labels].

    The classifier is linear and the weights add up to 1, so pooling logits is the same as pooling vectors.
    """
    scores = {"one": logits.log_softmax(2), "avg": torch.zeros_like(logits), "att": attention}[pooling]
    scores = scores.masked_fill(~present[..., None], -torch.inf)
    weights = torch.zeros_like(scores).scatter(1, scores.argmax(1, True), 1) if pooling == "one" else scores.softmax(1)
    return weights.transpose(1, 2) @ logits


class PoolingTrainer(BagTrainer):
    """A training bag is the rows of one entity pair with one label. A test bag is all rows of a pair."""

    bag_size = BAG_SIZE

    def __init__(self, run: Run, pooling: str) -> None:
        super().__init__(run)
        self.pooling = pooling
        self.bag_of = numbered((pair_key(row), row["relation"]) for row in run.rows)
        self.sentence_of = numbered(row["text"] for row in run.rows)
        self.model.diagonal = nn.Parameter(torch.ones(self.model.classifier.in_features, device=self.args.device))

    def draw_bags(self, random: np.random.Generator) -> list[np.ndarray]:
        """Shuffling bags would part a sentence's pairs, and each would need its own encoder pass.

        So all bags sample by one random ranking of the sentences, and those that share their first one stay together.
        """
        rank, turn = (random.permutation(len(self.sentence_of))[self.sentence_of] for _ in range(2))
        # Ordering by the same ranking would put the large bags first.
        return sorted((bag[: self.bag_size] for bag in members(self.bag_of, rank)), key=lambda bag: turn[bag[0]])

    def compute_loss(
        self, model: nn.Module, inputs: dict[str, Step], return_outputs: bool = False, **_: Any
    ) -> torch.Tensor:
        step = inputs["step"]
        places, present, labels = self.bags_in(step)
        logits = pooled_logits(self.pooling, *self._heads(self.encode(step.labelled.inputs)[places]), present)
        return self.bag_loss(logits[torch.arange(len(labels)), labels], labels)

    def bags_in(self, step: Step) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """[bags, sentences] the places among the step's rows, which of them are not padding, and the bags' labels."""
        sizes = self.bag_sizes(step.labelled.entries)
        places, present = padded_places(sizes.cumsum() - sizes, sizes, self.args.device)
        return places, present, step.targets[places[:, 0]]

    def bag_loss(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        smoothing = self.args.label_smoothing_factor
        return functional.cross_entropy(logits, labels, reduction="sum", label_smoothing=smoothing) / self.bags_a_step

    def queries(self) -> torch.Tensor:
        return self.model.classifier.weight * self.model.diagonal

    def attended(self, sentences: torch.Tensor, present: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """[bags, sentences, width] vectors times their attention weights. Their sum is the bag's vector."""
        scores = (sentences @ self.queries()[labels, :, None]).masked_fill(~present[..., None], -torch.inf)
        return scores.softmax(1) * sentences

    @torch.no_grad()
    def bag_scores(self, rows: Sequence[Row]) -> np.ndarray:
        config = self.model.config
        logits, attention = self._heads(self.vectors_for(rows))
        if config.negative_id is not None:  # ONE must pick the sentence that is best after the shift.
            logits[:, config.negative_id] += config.negative_bias
        scores = np.zeros(logits.shape, np.float32)
        for bag in members(numbered(map(pair_key, rows))):
            present = logits.new_ones(1, len(bag), dtype=torch.bool)
            pooled = pooled_logits(self.pooling, logits[bag][None], attention[bag][None], present)
            scores[bag] = pooled[0].softmax(1).diagonal().cpu().numpy()
        return scores

    def _heads(self, vectors: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.model.classifier(vectors), vectors @ self.queries().T
