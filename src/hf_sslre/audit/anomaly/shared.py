"""What several views of a row have in common: generalised canonical correlation analysis.

In a real relation, the entities and the words between them predict one another. A row where they do not lands in
a thin part of this space.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.preprocessing import normalize

VIEW_WIDTH = 128
SHARED_WIDTH = 16
ROWS_A_DIMENSION = 10  # with fewer, chance correlations win


def shared_vectors(views: Sequence[np.ndarray], fitted: np.ndarray, width: int = SHARED_WIDTH) -> np.ndarray:
    """Each view's coordinates along the directions where the views agree most, joined into one unit vector."""
    whitened = [_whitened(view, fitted) for view in views]
    joined = np.hstack([view[fitted] for view in whitened])
    variances, directions = np.linalg.eigh(joined.T @ joined / len(joined))
    # One whitened view alone has variance 1 in every direction; the excess is agreement.
    directions = directions[:, -width:] * np.maximum(variances[-width:] - 1, 0)
    blocks = np.split(directions, len(views))
    return normalize(np.hstack([view @ block for view, block in zip(whitened, blocks, strict=True)]))


def _whitened(view: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Principal components of variance 1. Those with none, as when every row has the same words, stay at zero."""
    centred = view - view[fitted].mean(axis=0)
    variances, directions = np.linalg.eigh(centred[fitted].T @ centred[fitted] / len(fitted))
    width = min(VIEW_WIDTH, len(fitted) // ROWS_A_DIMENSION)
    return centred @ (directions / np.sqrt(np.where(variances > 1e-6, variances, np.inf)))[:, -width:]
