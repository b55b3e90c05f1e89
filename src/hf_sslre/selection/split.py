"""What each entry is trained as."""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import one_hot

from hf_sslre.errors import SSLREError
from hf_sslre.selection.entries import UNLABELLED, Entries
from hf_sslre.selection.evidence import Evidence


class Split(NamedTuple):
    targets: np.ndarray  # A label id, UNLABELLED or LEFT_OUT.
    second_labels: np.ndarray  # A second label,
    second_weights: np.ndarray  # and the share of the entry's weight that goes to it.

    def soft_labels(self, entries: np.ndarray, classes: int) -> torch.Tensor:
        first, second = (one_hot(torch.tensor(ids[entries]), classes).float() for ids in self[:2])
        return first.lerp(second, torch.tensor(self.second_weights[entries, None]))

    @classmethod
    def certain(cls, targets: np.ndarray) -> "Split":
        return cls(targets, targets.copy(), np.zeros(len(targets), np.float32))

    @classmethod
    def from_trusted(cls, entries: Entries, trusted: np.ndarray | None) -> "Split":
        """The given labels of the trusted rows; of all rows if None."""
        targets = entries.given.copy()
        if trusted is not None:
            targets[entries.labelled][~trusted[entries.row[entries.labelled]]] = UNLABELLED
        if (targets < 0).all():
            raise SSLREError("no labelled row is trusted, so there is nothing to train on")
        return cls.certain(targets)

    @classmethod
    def from_evidence(cls, entries: Entries, evidence: Evidence) -> "Split":
        """A label that its sentence may not state shares its weight with its replacement, or the negative label."""
        split = cls.certain(np.concatenate([evidence.target, entries.given[entries.labelled.stop :]]))
        shared = np.flatnonzero(~np.isnan(evidence.stated))
        flagged, stated = evidence.flagged[shared], evidence.stated[shared]
        split.second_labels[shared] = np.where(flagged, evidence.given[shared], entries.negative_id or 0)
        split.second_weights[shared] = np.where(flagged, stated, 1 - stated)
        return split
