"""The relations that a model's scores assert."""

import numpy as np

from .configuration_sslre import SSLREConfig
from .decisions import decide, holding_relations
from .errors import ModelError


def found_relations(scores: np.ndarray, config: SSLREConfig, threshold: float | None = None) -> dict[int, list[int]]:
    """For each row in which any relation holds, their label ids, best first. None scores below `threshold`."""
    holds = holding_relations(scores, decide(scores, config, threshold), config) & (scores >= (threshold or 0))
    rows, label_ids = np.nonzero(holds)
    order = np.lexsort((-scores[rows, label_ids], rows))
    found: dict[int, list[int]] = {}
    for row, label_id in zip(rows[order].tolist(), label_ids[order].tolist(), strict=True):
        found.setdefault(row, []).append(label_id)
    return found


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise ModelError(f"the threshold is a score from 0 to 1, not {threshold}")
