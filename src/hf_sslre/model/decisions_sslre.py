"""From logits to scores and labels, under the calibration saved in the model."""

import operator
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from .errors_sslre import SSLREError
from .packing_sslre import type_numbers
from .settings_sslre import Settings

IMPOSSIBLE = -1e4  # The logit of a label that the entities' types rule out.

Limits = list[tuple[str, Any]]  # A label, and the (head type, tail type) pairs that it allows.


def type_limits(config: Settings) -> Limits:
    return list((config.type_limits or {}).items())


def allowed_labels(
    config: Settings,
    types: tuple[Any, Any],
    limits: Limits,
    symmetric: Collection[str],
    fits: Callable[[Any, str], bool] = operator.eq,
) -> np.ndarray:
    """For each label, whether a head and a tail of these case-folded types meet all of its limits."""
    allowed = np.ones(config.num_labels, bool)
    for label, pairs in limits:
        orders = [types, types[::-1]] if label in symmetric else [types]
        allowed[config.label2id[label]] &= any(
            all(map(fits, given, map(str.casefold, wanted))) for given in orders for wanted in pairs
        )
    return allowed


def rule_out(logits: np.ndarray, type_ids: np.ndarray, config: Settings) -> None:
    """Apply the model's `type_limits` to the pairs whose types it both knows."""
    limits, symmetric = type_limits(config), config.symmetric_labels or ()
    names = {number: name for name, number in type_numbers(config.entity_types).items()}
    for head, tail in np.unique(type_ids[type_ids.all(axis=1)], axis=0) if limits else ():
        allowed = allowed_labels(config, (names[head], names[tail]), limits, symmetric)
        logits[np.ix_((type_ids == (head, tail)).all(axis=1), ~allowed)] = IMPOSSIBLE


def probabilities(logits: np.ndarray, config: Settings) -> np.ndarray:
    scaled = logits / config.score_temperature
    if config.negative_id is not None:
        scaled[:, config.negative_id] += config.negative_bias
    weights = np.exp(scaled - scaled.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def discounted(scores: np.ndarray, entity_scores: np.ndarray, config: Settings) -> np.ndarray:
    """A relation holds only if both spans are entities. The rest of the probability goes to the negative label."""
    scores = scores * entity_scores[:, None].astype(scores.dtype)
    if config.negative_id is not None:
        scores[:, config.negative_id] += 1 - entity_scores
    return scores


def decide(scores: np.ndarray, config: Settings, threshold: float | None = None) -> np.ndarray:
    """One label id a row: the best relation if it reaches the threshold (default: the model's), else the negative."""
    threshold = config.threshold if threshold is None else threshold
    if config.negative_id is None or threshold is None:
        return scores.argmax(axis=1)
    relations = np.where(np.arange(scores.shape[1]) == config.negative_id, -1.0, scores)
    return np.where(relations.max(axis=1) >= threshold, relations.argmax(axis=1), config.negative_id)


def found_relations(scores: np.ndarray, config: Settings, threshold: float | None = None) -> dict[int, list[int]]:
    """For each row in which any relation holds, their label ids, best first. None scores below `threshold`.

    Relations that hold together split the probability, and so do relations that the model confuses. A second one
    therefore counts only if the two shared pairs in training, and it scores half the first.
    """
    decided, together = decide(scores, config, threshold), np.eye(config.num_labels, dtype=bool)
    for first, second in config.compatible_labels or ():
        together[config.label2id[first], config.label2id[second]] = True
    least = np.maximum(np.take_along_axis(scores, decided[:, None], axis=1) / 2, threshold or 0)
    holds = (together | together.T)[decided] & (scores >= least)
    if config.negative_id is not None:
        holds[:, config.negative_id] = False
    rows, label_ids = np.nonzero(holds)
    order = np.lexsort((-scores[rows, label_ids], rows))
    found: dict[int, list[int]] = {}
    for row, label_id in zip(rows[order].tolist(), label_ids[order].tolist(), strict=True):
        found.setdefault(row, []).append(label_id)
    return found


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise SSLREError(f"the threshold is a score from 0 to 1, not {threshold}")
