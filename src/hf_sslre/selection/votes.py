"""The neighbour vote. It runs over distinct mentions, so a row's copies and twins have no say on it."""

import numpy as np
import torch
from scipy import sparse

from hf_sslre.distributed import all_reduce
from hf_sslre.selection.neighbours import nearest

NEIGHBOURS_SHOWN = 5


def neighbour_votes(
    vectors: np.ndarray, labels: sparse.csr_array, count: int, device: torch.device | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each label's similarity-weighted share among each mention's neighbours, and the nearest few (-1 padded).

    `labels` is [mentions, labels] of ones and zeros. A neighbour with two labels gives each half of its vote.
    """
    ballots = sparse.diags_array(1 / labels.sum(axis=1)) @ labels
    votes = np.zeros(labels.shape, np.float32)
    shown = np.zeros((len(vectors), NEIGHBOURS_SHOWN), np.int64)
    for rows, similarities, found in nearest(vectors, count, device):
        weights = np.maximum(similarities, 0)
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
        row_starts = np.arange(len(rows) + 1) * found.shape[1]
        graph = sparse.csr_array((weights.ravel(), np.maximum(found, 0).ravel(), row_starts), (len(rows), len(vectors)))
        votes[rows] = (graph @ ballots).toarray()
        shown[rows, : found.shape[1]] = found[:, :NEIGHBOURS_SHOWN] + 1
    return all_reduce(votes), all_reduce(shown) - 1
