"""The paper's rule: every class keeps the same number of rows, those that its neighbours back most."""

import numpy as np


def within_quota(given: np.ndarray, vote: np.ndarray, agrees: np.ndarray, quantile: float) -> np.ndarray:
    """Which entries to keep. `agrees` marks those whose top vote is their label."""
    classes = np.unique(given)
    quota = np.quantile(np.bincount(given, weights=agrees)[classes], quantile)
    return rank_in_class(given, -vote) < max(int(quota), 1)


def rank_in_class(given: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """0 for the entry of least cost in each class, 1 for the next, and so on."""
    order = np.lexsort((cost, given))
    ranks = np.empty(len(given), np.int64)
    ranks[order] = np.arange(len(given)) - np.searchsorted(given[order], given[order])
    return ranks
