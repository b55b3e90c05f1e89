"""Paired batches of labelled and unlabelled rows.

An epoch follows from the seed, its number and the split. Every process can therefore work out the whole of each step,
and a resumed run needs no sampler state.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from hf_sslre.model.configuration_sslre import SSLREConfig
from hf_sslre.model.packing_sslre import Passages, pack
from hf_sslre.model.running_sslre import packing_options
from hf_sslre.selection.entries import UNLABELLED
from hf_sslre.selection.evidence import Split
from hf_sslre.training.arguments import SSLRETrainingArguments

# Some sentences are read without their entity types, so that rows that have none can be predicted too.
TYPE_DROPOUT = 0.15


@dataclass
class _Tensors:
    def to(self, device: torch.device) -> Self:
        return self._map(lambda tensor: tensor.to(device, non_blocking=device.type == "cuda"))

    def pin_memory(self) -> Self:
        return self._map(torch.Tensor.pin_memory)

    def _map(self, change: Callable[[torch.Tensor], torch.Tensor]) -> Self:
        def changed(value: Any) -> Any:
            return value._map(change) if isinstance(value, _Tensors) else tree_map_only(torch.Tensor, change, value)

        return type(self)(*map(changed, vars(self).values()))


@dataclass
class Part(_Tensors):
    """The labelled or the unlabelled rows of a step."""

    entries: torch.Tensor  # Of all processes.
    places: torch.Tensor  # Which of those are this process's.
    inputs: dict[str, Any]  # For these.


@dataclass
class Step(_Tensors):
    labelled: Part
    unlabelled: Part
    targets: torch.Tensor
    soft_labels: torch.Tensor  # [rows, labels]
    second_view: torch.Tensor | None  # [unlabelled rows, labels]
    partners: torch.Tensor  # For mixup: one for each view of each labelled row.
    mixup_weight: float


@dataclass
class PairedBatches:
    """The steps of the current epoch. The split may change from one epoch to the next."""

    passages: Passages
    split: Split
    config: SSLREConfig
    args: SSLRETrainingArguments
    epoch: int = 0
    margins: np.ndarray | None = None
    typed: np.ndarray | None = None

    def __post_init__(self) -> None:
        rows_a_step = self.args.per_device_train_batch_size * self.args.world_size
        self.steps = math.ceil((self.split.targets >= 0).sum() / rows_a_step)
        self._plan: tuple | None
        self.set_epoch(self.epoch)

    def __len__(self) -> int:
        return self.steps

    def __getitem__(self, step: int) -> Step:
        self._plan = self._plan or self.plan()  # Not before, since the selection may run after `set_epoch`.
        labelled, unlabelled = (self._part(steps[step]) for steps in self._plan)
        random = self.random(step + 1)
        partners = torch.from_numpy(random.permutation(len(labelled.entries) * self.args.labelled_views))
        weight, entries = random.beta(1, 1), labelled.entries.numpy()
        targets = torch.from_numpy(self.split.targets[entries])
        soft_labels = torch.from_numpy(self.split.soft_labels(entries, self.config.num_labels))
        view = self.split.second_view
        scores = torch.from_numpy(view.of(unlabelled.entries.numpy())) if view else None
        return Step(labelled, unlabelled, targets, soft_labels, scores, partners, max(weight, 1 - weight))

    def __iter__(self) -> Iterator[Step]:
        return map(self.__getitem__, range(self.steps))

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch
        self._plan = None
        self.margins = _draw_margins(self.passages, self.args.context_for(self.config), self.random(0, 1))
        self.typed = (self.random(0, 2).random(len(self.passages.starts)) >= TYPE_DROPOUT)[self.passages.passage]

    @property
    def labelled_a_step(self) -> float:
        return float((self.split.targets >= 0).sum()) / self.steps

    def pack(self, entries: np.ndarray) -> dict[str, Any]:
        options = packing_options(self.args.device, self.args.bf16 or self.args.fp16)
        return pack(self.passages, entries, str(self.config.markers), margins=self.margins, typed=self.typed, **options)

    def plan(self) -> tuple[list[list[np.ndarray]], list[list[np.ndarray]]]:
        """For each step of this epoch, the labelled and the unlabelled entries, grouped by encoder pass."""
        random = self.random()
        labelled, unlabelled = (
            np.flatnonzero(mask) for mask in (self.split.targets >= 0, self.split.targets == UNLABELLED)
        )
        labelled_passes = self._shuffled_passes(labelled, random)
        wanted = round(self.args.unlabelled_ratio * len(labelled)) if self.args.pseudo_weight else 0
        rounds = math.ceil(wanted / max(len(unlabelled), 1)) if self.args.cycle_unlabelled else 1
        passes = [group for _ in range(rounds) for group in self._shuffled_passes(unlabelled, random)]
        if view := self.split.second_view:
            # It may have scored only a sample of the rows without a label, which are the last entries. The rest wait.
            is_late = np.arange(len(self.passages)) >= view.entries[0]
            is_late[view.entries] = False
            passes.sort(key=lambda group: is_late[group].all())
        enough = np.searchsorted(np.cumsum([len(group) for group in passes]), wanted, side="right")
        return self._spread_over_steps(labelled_passes), self._spread_over_steps(passes[:enough])

    def random(self, *step: int) -> np.random.Generator:
        seed = self.args.seed if self.args.data_seed is None else self.args.data_seed
        return np.random.default_rng([seed, self.epoch, *step])

    def _shuffled_passes(self, entries: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        passes = self.passages.passes(entries, str(self.config.markers))
        return [entries[passes[index]] for index in random.permutation(len(passes))]

    def _spread_over_steps(self, passes: list[np.ndarray]) -> list[list[np.ndarray]]:
        sizes = np.array([len(group) for group in passes], np.int64)
        steps: list[list[np.ndarray]] = [[] for _ in range(self.steps)]
        for group, step in zip(passes, (sizes.cumsum() - sizes) * self.steps // max(sizes.sum(), 1), strict=True):
            steps[step].append(group)
        return steps

    def _part(self, passes: list[np.ndarray]) -> Part:
        args = self.args
        entries = np.concatenate([np.zeros(0, np.int64), *passes])
        owner = np.repeat(np.arange(len(passes)) % args.world_size, [len(group) for group in passes])
        places = np.flatnonzero(owner == args.process_index)
        return Part(torch.tensor(entries), torch.tensor(places), self.pack(entries[places]))


def _draw_margins(passages: Passages, mean: int, random: np.random.Generator) -> np.ndarray | None:
    """For `context_tokens`: how many tokens each passage keeps before a pair, after it, and inward from an entity."""
    if not mean:
        return None
    outward = random.geometric(1 / mean, (len(passages.starts) - 1, 2))
    return np.column_stack([outward, outward.max(axis=1) + 2 * mean])
