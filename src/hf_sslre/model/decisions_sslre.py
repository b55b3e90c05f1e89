"""From logits to scores and labels, under the calibration saved in the model."""

import numpy as np

from .configuration_sslre import SSLREConfig
from .errors_sslre import SSLREError
from .packing_sslre import type_numbers

IMPOSSIBLE = -1e4  # The logit of a label that the entities' types rule out.


def allowed_labels(config: SSLREConfig) -> np.ndarray:
    """[head's type id, tail's type id, label]: whether `type_limits` allows it. An unknown type allows all."""
    ids, size = type_numbers(config.entity_types), len(config.entity_types or ()) + 1
    allowed = np.ones((size, size, config.num_labels), bool)
    for label, pairs in (config.type_limits or {}).items():
        allowed[1:, 1:, config.label2id[label]] = False
        for head, tail in pairs:
            allowed[ids.get(head.casefold(), 0), ids.get(tail.casefold(), 0), config.label2id[label]] = True
    return allowed


def probabilities(logits: np.ndarray, config: SSLREConfig) -> np.ndarray:
    scaled = logits / config.score_temperature
    if config.negative_id is not None:
        scaled[:, config.negative_id] += config.negative_bias
    weights = np.exp(scaled - scaled.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def discounted(scores: np.ndarray, entity_scores: np.ndarray, config: SSLREConfig) -> np.ndarray:
    """A relation holds only if both spans are entities. The rest of the probability goes to the negative label."""
    scores = scores * entity_scores[:, None].astype(scores.dtype)
    if config.negative_id is not None:
        scores[:, config.negative_id] += 1 - entity_scores
    return scores


def decide(scores: np.ndarray, config: SSLREConfig, threshold: float | None = None) -> np.ndarray:
    """One label id a row: the best relation if it reaches the threshold (default: the model's), else the negative."""
    threshold = config.threshold if threshold is None else threshold
    if config.negative_id is None or threshold is None:
        return scores.argmax(axis=1)
    relations = np.where(np.arange(scores.shape[1]) == config.negative_id, -1.0, scores)
    return np.where(relations.max(axis=1) >= threshold, relations.argmax(axis=1), config.negative_id)


def found_relations(scores: np.ndarray, config: SSLREConfig, threshold: float | None = None) -> dict[int, list[int]]:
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
