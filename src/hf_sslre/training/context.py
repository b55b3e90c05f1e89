"""How much text around its pairs a sentence keeps while the model learns and judges. Prediction reads it all."""

import numpy as np

from hf_sslre.model.packing_sslre import Passages

_INWARD_FACTOR = 2


def drawn_margins(passages: Passages, mean: int, random: np.random.Generator) -> np.ndarray | None:
    """For an epoch. Now and then a margin is long, so that the model also learns what to make of far words."""
    return _with_inward(random.geometric(1 / mean, (len(passages.starts) - 1, 2)), mean) if mean else None


def judging_margins(passages: Passages, mean: int) -> np.ndarray | None:
    return _with_inward(np.full((len(passages.starts) - 1, 2), 2 * mean), mean) if mean else None


def _with_inward(outward: np.ndarray, mean: int) -> np.ndarray:
    return np.column_stack([outward, outward.max(axis=1) + _INWARD_FACTOR * mean])
