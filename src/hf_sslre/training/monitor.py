"""Keeps the loss terms between log entries, and stops a run that has gone wrong."""

import math
from collections import Counter

import torch

from hf_sslre.errors import SSLREError

_COLLAPSE_WINDOW = 100
_COLLAPSE_FROM_STEP = 200


class Monitor:
    """Adds up on the device, and reads back only when asked."""

    def __init__(self, labels: list[str], device: torch.device) -> None:
        self.labels = labels
        self._sums: dict[str, torch.Tensor] = {}
        self._counts: Counter[str] = Counter()
        self._total = torch.zeros((), device=device)
        self._predicted, self._given = torch.zeros(2, len(labels), dtype=torch.long, device=device)
        self._window_start: int | None = None

    def record(self, loss: torch.Tensor, terms: dict[str, torch.Tensor], targets: torch.Tensor) -> None:
        self._total += loss.detach()
        self._predicted.index_add_(0, terms["predicted"], torch.ones_like(targets))
        self._given.index_add_(0, targets, torch.ones_like(targets))
        for name in terms.keys() - {"predicted"}:
            self._sums[name] = self._sums.get(name, 0) + terms[name].detach()
            self._counts[name] += 1

    def means(self) -> dict[str, float]:
        """Each term's mean since the last call."""
        means = {name: self._sums[name].item() / self._counts[name] for name in sorted(self._sums)}
        self._sums.clear()
        self._counts.clear()
        return means

    def check(self, step: int, last_step: int) -> None:
        if not math.isfinite(self._total.item()):
            raise SSLREError(f"the loss stopped being finite by step {step}: lower the learning rate")
        if self._window_start is None:
            self._window_start = step
        if step - self._window_start < _COLLAPSE_WINDOW:
            return
        favourite = int(self._predicted.argmax())
        others_given = int(self._given.sum() - self._given[favourite])
        # Early on, a model rightly predicts the commonest label alone.
        settled = step >= max(_COLLAPSE_FROM_STEP, last_step // 2)
        if settled and others_given and int((self._predicted > 0).sum()) == 1:
            raise SSLREError(
                f"training collapsed: from step {self._window_start} to {step} every row was predicted as "
                f"{self.labels[favourite]!r}; lower the learning rate or pseudo_weight, or check the labels"
            )
        self._predicted.zero_()
        self._given.zero_()
        self._window_start = step
