"""The verdict on each label, with the reasons. Training and the audit both read it."""

from dataclasses import dataclass, fields

import numpy as np


@dataclass(frozen=True)
class Evidence:
    """Arrays with one value for each entry: a row with one of its labels. Labels are ids into `labels`."""

    labels: list[str]
    negative_label: str | None
    too_small: list[str]  # Classes with too few rows to judge. They are never flagged.
    row: np.ndarray
    given: np.ndarray
    noise_score: np.ndarray  # From 0 to 1; higher is worse.
    flagged: np.ndarray
    suggested: np.ndarray  # The given label unless flagged.
    target: np.ndarray  # What training makes of the entry: a label, UNLABELLED or LEFT_OUT.
    vote: np.ndarray  # The given label's share among the neighbours.
    probability: np.ndarray  # The classifier's, for the given label.
    entailment: np.ndarray  # Of the given label's description; NaN where it was not asked.
    neighbours: np.ndarray  # [entries, 5] the nearest entries, padded with -1.
    vectors: np.ndarray  # [entries, width] of unit length.
    stated: np.ndarray  # For a distant or an overruled label, the chance that its sentence states it. Else NaN.
    label_odds: np.ndarray  # The log odds that the label is wrong, from neighbours and classifier alone.

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in ARRAY_NAMES}


ARRAY_NAMES = [column.name for column in fields(Evidence) if column.type is np.ndarray]
