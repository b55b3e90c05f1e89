"""The verdict on each label, with the reasons, and what training makes of it."""

import json
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from hf_sslre.errors import SSLREError
from hf_sslre.selection.entries import UNLABELLED, Entries

# In the loss, a checked row counts as this many others.
_CHECKED_WEIGHT = 4.0
_GROUPS = ("scores", "reasons", "state")


@dataclass(frozen=True)
class Evidence:
    """Arrays with one value for each entry: a row with one of its labels. Labels are ids into `labels`."""

    labels: list[str]
    negative_label: str | None
    too_small: list[str]  # Classes with too few rows to judge. They are never flagged.
    row: np.ndarray
    given: np.ndarray
    noise_score: np.ndarray  # The probability that the label is wrong.
    flagged: np.ndarray
    suggested: np.ndarray  # The given label unless flagged.
    target: np.ndarray  # What training makes of the entry: a label, UNLABELLED or LEFT_OUT.
    neighbours: np.ndarray  # [entries, 5] the nearest entries, padded with -1.
    vectors: np.ndarray  # [entries, width] of unit length.
    # By evidence source:
    scores: dict[str, np.ndarray] = field(default_factory=dict)  # Its probability for the label; NaN if it abstains.
    reasons: dict[str, np.ndarray] = field(default_factory=dict)  # Its weighted log odds for the best other label.
    weights: dict[str, float] = field(default_factory=dict)
    voters: dict[str, dict[str, Any]] = field(default_factory=dict)  # Each one's votes and accuracy, also by label.
    state: dict[str, np.ndarray] = field(default_factory=dict)  # The soft labels, and what a later selection needs.

    def arrays(self) -> dict[str, np.ndarray]:
        """For a checkpoint."""
        arrays = {column.name: getattr(self, column.name) for column in fields(self) if column.type is np.ndarray}
        plain = {name: getattr(self, name) for name in ("too_small", "weights", "voters")}
        grouped = {f"{group}/{name}": values for group in _GROUPS for name, values in getattr(self, group).items()}
        return arrays | grouped | {"plain": np.frombuffer(json.dumps(plain).encode(), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], entries: Entries) -> "Evidence":
        values: dict[str, Any] = {
            column.name: arrays[column.name] for column in fields(cls) if column.type is np.ndarray
        }
        for group in _GROUPS:
            names = sorted(name for name in arrays if name.startswith(f"{group}/"))
            values[group] = {name.partition("/")[2]: arrays[name] for name in names}
        return cls(entries.labels, entries.negative_label, **values, **json.loads(arrays["plain"].tobytes()))


class SecondView(NamedTuple):
    """What the span vectors say of rows without a label. It joins the network in making their pseudo labels."""

    entries: np.ndarray  # Sorted. In a large file they are a sample.
    scores: np.ndarray  # [entries, labels] log probabilities.

    def state(self) -> dict[str, np.ndarray]:
        return {"second_view_entries": self.entries, "second_view_scores": self.scores}

    @classmethod
    def from_state(cls, state: dict[str, np.ndarray]) -> "SecondView | None":
        found = state.get("second_view_entries")
        return None if found is None else cls(found, state["second_view_scores"])

    def of(self, entries: np.ndarray) -> np.ndarray:
        """NaN for any that were not scored."""
        places = np.searchsorted(self.entries, entries).clip(max=len(self.entries) - 1)
        return np.where((self.entries[places] == entries)[:, None], self.scores[places], np.float32(np.nan))


class Split(NamedTuple):
    """What each entry is trained as."""

    targets: np.ndarray  # A label id, UNLABELLED or LEFT_OUT.
    label_ids: np.ndarray  # [entries, a few] the soft label's classes,
    label_weights: np.ndarray  # and their weights in the loss.
    second_view: SecondView | None = None

    def soft_labels(self, entries: np.ndarray, classes: int) -> np.ndarray:
        dense = np.zeros((len(entries), classes), np.float32)
        np.add.at(dense, (np.arange(len(entries))[:, None], self.label_ids[entries]), self.label_weights[entries])
        return dense

    @classmethod
    def certain(cls, targets: np.ndarray) -> "Split":
        return cls(targets, targets[:, None].clip(0), np.ones((len(targets), 1), np.float32))

    @classmethod
    def from_trusted(cls, entries: Entries, trusted: np.ndarray | None) -> "Split":
        """The given labels of the trusted and the checked rows; of all rows if `trusted` is None."""
        targets = entries.given.copy()
        if trusted is not None:
            targets[~np.isin(entries.row, np.flatnonzero(trusted)) & ~entries.checked] = UNLABELLED
        if (targets < 0).all():
            raise SSLREError("no labelled row is trusted, so there is nothing to train on")
        return cls.certain(targets)._weighted(entries.checked)

    @classmethod
    def from_evidence(cls, entries: Entries, evidence: Evidence) -> "Split":
        rest = (0, len(entries) - len(evidence.target))
        ids, weights = (np.pad(evidence.state[name], (rest, (0, 0))) for name in ("label_ids", "label_weights"))
        targets = np.pad(evidence.target, rest, constant_values=UNLABELLED)
        return cls(targets, ids, weights, SecondView.from_state(evidence.state))._weighted(entries.checked)

    def _weighted(self, checked: np.ndarray) -> "Split":
        return self._replace(label_weights=self.label_weights * np.where(checked, _CHECKED_WEIGHT, 1)[:, None])
