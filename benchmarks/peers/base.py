"""What the peers share. They subclass the trainer, so its optimiser, schedule, epochs and decision rule are theirs."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from torch.nn import functional

from benchmarks.tasks import Run
from hf_sslre.data.rows import Row
from hf_sslre.model.attention_sslre import Layout
from hf_sslre.model.batching_sslre import batches_by_tokens
from hf_sslre.model.configuration_sslre import PACKED_FAMILIES, first_position
from hf_sslre.model.packing_sslre import pack
from hf_sslre.model.processing_sslre import moved
from hf_sslre.model.running_sslre import packing_options, tokens_in_a_batch
from hf_sslre.selection.evidence import Split
from hf_sslre.training.batches import PairedBatches
from hf_sslre.training.trainer import SSLRETrainer


class PeerTrainer(SSLRETrainer):
    """Plain fine-tuning on `targets`: for each row a label id, or LEFT_OUT. The default is the given labels.

    The number of epochs and the negative shift follow from the rows as given, as they do for every other system.
    """

    def __init__(self, run: Run, targets: np.ndarray | None = None, **settings: Any) -> None:
        super().__init__(run.encoder, run.arguments(method="supervised", **settings), train_dataset=run.rows)
        self.targets = run.given if targets is None else targets

    def split(self) -> Split:
        return Split.certain(self.targets)

    def fit(self) -> "PeerTrainer":
        self.train()
        self.model.eval()
        return self

    def autocast(self) -> Any:
        """Only `forward` is wrapped for mixed precision, and some peers go round it."""
        return torch.autocast(self.args.device.type, torch.bfloat16, enabled=self.args.bf16)

    def encode(self, inputs: dict[str, Any]) -> torch.Tensor:
        """The states of each pair's two markers, in training."""
        with self.autocast():
            return self.model.encode_pairs(**inputs, dropout=self.args.weak_dropout).float()

    def token_states(self, embeds: torch.Tensor, inputs: dict[str, Any], slots: torch.Tensor) -> torch.Tensor:
        """The final states at `slots` of a packed batch. The model itself gives only the markers'."""
        config = self.model.encoder.config
        run = self.model._run_packed if config.model_type in PACKED_FAMILIES else self.model._run_padded
        positions = inputs["position_ids"] + first_position(config)
        with self.autocast():
            return run(embeds, Layout(inputs["token_slots"], inputs["block_owners"], positions, slots), [])[0].float()

    def probabilities_for(self, rows: Sequence[Row]) -> np.ndarray:
        """For training rows, hence without the negative shift."""
        return softmax(self.logits_for(rows, "Judging labels").astype(np.float64), axis=1)

    @torch.no_grad()
    def vectors_for(self, rows: Sequence[Row]) -> torch.Tensor:
        """The states of each row's two markers."""
        passages, markers, device = self.processing_class.tokenise(rows), self.model.config.markers, self.args.device
        vectors = torch.zeros(len(rows), self.model.classifier.in_features, device=device)
        with self.autocast():
            for places in batches_by_tokens(passages, np.arange(len(rows)), markers, tokens_in_a_batch(device)):
                inputs = pack(passages, places, markers, **packing_options(device, self.args.bf16))
                vectors[places] = self.model.encode_pairs(**moved(inputs, device)).float()
        return vectors


class BagTrainer(PeerTrainer):
    """Takes as many steps as plain fine-tuning, but each holds whole bags."""

    bag_of: np.ndarray  # A number for each row.

    def draw_bags(self, random: np.random.Generator) -> list[np.ndarray]:
        """An epoch's bags, in the order of training."""
        raise NotImplementedError

    def bag_scores(self, rows: Sequence[Row]) -> np.ndarray:
        """[rows, labels] the scores of each row's entity pair, by the system's own pooling."""
        raise NotImplementedError

    def run_stage(self, batches: PairedBatches, *args: Any, **options: Any) -> Any:
        bags = _BagBatches(batches.passages, batches.split, batches.config, batches.args, draw=self.draw_bags)
        # Steps differ in their number of bags; dividing by the mean weighs all bags alike.
        self.bags_a_step = (self.bag_of.max() + 1) / len(bags)
        return super().run_stage(bags, *args, **options)

    def bag_sizes(self, entries: torch.Tensor) -> np.ndarray:
        """Of the bags in a step, which lie end to end."""
        return torch.unique_consecutive(torch.tensor(self.bag_of[entries.tolist()]), return_counts=True)[1].numpy()


@dataclass
class _BagBatches(PairedBatches):
    draw: Callable[[np.random.Generator], list[np.ndarray]] = field(kw_only=True)

    def plan(self) -> tuple[list[list[np.ndarray]], list[list[np.ndarray]]]:
        return self._spread_over_steps(self.draw(self.random())), self._spread_over_steps([])


def info_nce(
    anchors: torch.Tensor, positives: torch.Tensor, others: torch.Tensor, own: torch.Tensor, temperature: float
) -> torch.Tensor:
    """By cosine, each anchor must prefer its positive to all `others` but the one at its place in `own`."""
    negative = functional.normalize(anchors) @ functional.normalize(others).T
    scores = negative.scatter(1, own[:, None], functional.cosine_similarity(anchors, positives)[:, None])
    return functional.cross_entropy(scores / temperature, own)


def numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """The same number for the same key, counting from 0."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def members(group_of: np.ndarray, rank: np.ndarray | None = None) -> list[np.ndarray]:
    """The places in each group, by rising `rank`."""
    order = np.lexsort((group_of,) if rank is None else (rank, group_of))
    return np.split(order, np.bincount(group_of).cumsum()[:-1])


def padded_places(starts: np.ndarray, sizes: np.ndarray, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """[stretches, longest] the places in each stretch of a row, and which of them are not padding."""
    steps = np.arange(sizes.max(initial=1))
    present = steps < sizes[:, None]
    return torch.tensor((starts[:, None] + steps) * present, device=device), torch.tensor(present, device=device)
