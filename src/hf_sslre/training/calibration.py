"""Set a model's decision rule: from how its training rows were drawn, and from clean rows if there are any."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from hf_sslre.data.descriptions import Schema, schema_for_labels
from hf_sslre.data.rows import Row
from hf_sslre.metrics.scoring import gold_ids, sentence_digests
from hf_sslre.metrics.sentence import precision_recall_f1
from hf_sslre.model.configuration_sslre import SSLREConfig
from hf_sslre.model.decisions_sslre import IMPOSSIBLE
from hf_sslre.selection.entries import Entries, entry_labels
from hf_sslre.selection.evidence import Split

logger = logging.getLogger(__name__)

_MAX_NEGATIVE_RATIO = 4.0
_LEAST_EXPECTED_ROWS, _MOST_AVOIDED_SHARE = 5, 0.02
_MOST_LIMITED_TYPES = 50  # The limits grow with its square.
_LEAST_CALIBRATION_ROWS = 50
# Enough for three parameters. The model stores a digest of each.
_MOST_CALIBRATION_SENTENCES = 2000
_FOLDS = 5


def set_decision_rule(
    config: SSLREConfig, entries: Entries, split: Split, schema: Schema | None, shift_negative: bool
) -> None:
    """The rule that follows from the training rows alone."""
    schema, types = schema_for_labels(schema or {}, config.labels, config.negative_label), config.entity_types or []
    config.symmetric_labels = [label for label in schema if schema[label].symmetric] or config.symmetric_labels
    if 0 < len(types) <= _MOST_LIMITED_TYPES and entries.passages.types.any():
        config.type_limits = type_limits(entries, split, types, schema) or None
    config.compatible_labels = compatible_labels(entries)
    config.negative_bias = negative_shift(entries) if shift_negative else 0.0
    config.score_temperature, config.threshold, config.calibration = 1.0, None, None


def negative_shift(entries: Entries) -> float:
    """The log of how much better the negative label's odds are in use than in training.

    Makers of training data keep every related pair and a sample of the others, but in use every pair is asked about.
    So this counts the unrelated pairs of the sentences' entities for each negative row.
    """
    pairs: dict[str, set[tuple]] = {}
    for row in entries.rows:
        if entry_labels(row):
            pairs.setdefault(row["text"], set()).add((tuple(row["h"]["pos"]), tuple(row["t"]["pos"])))
    listed = sum(len(found) for found in pairs.values())
    unordered = sum(len({frozenset(pair) for pair in found}) for found in pairs.values())
    possible = sum(math.comb(len({span for pair in found for span in pair}), 2) for found in pairs.values())
    # Data that puts the direction in the label, as SemEval does, never asks about a pair both ways round.
    left_out = 2 * possible - listed if listed > 1.05 * unordered else possible - unordered
    negatives = int((entries.given[entries.distinct] == entries.negative_id).sum())
    return math.log(min(1 + max(left_out, 0) / negatives, _MAX_NEGATIVE_RATIO)) if negatives else 0.0


def type_limits(entries: Entries, split: Split, types: list[str], schema: Schema) -> dict[str, list[list[str]]]:
    """The type pairs that each relation allows: the schema's, or else all but those that its rows clearly avoid."""
    head, tail = entries.passages.types.T - 1
    used = (split.targets >= 0) & (head >= 0) & (tail >= 0)
    counts = np.zeros((len(entries.labels), len(types), len(types)))
    np.add.at(counts, (split.targets[used], head[used], tail[used]), 1)
    sizes = counts.sum(axis=(1, 2), keepdims=True)
    by_chance = sizes * counts.sum(axis=0) / max(used.sum(), 1)
    allowed = (by_chance < _LEAST_EXPECTED_ROWS) | (counts > _MOST_AVOIDED_SHARE * by_chance)
    for label, relation in schema.items():
        if relation.head or relation.tail:
            allowed[entries.labels.index(label)] = [[relation.allows(one, other) for other in types] for one in types]
    return {
        label: [[types[one], types[other]] for one, other in np.argwhere(allowed[index])]
        for index, label in enumerate(entries.labels)
        if index != entries.negative_id and not allowed[index].all()
    }


def compatible_labels(entries: Entries) -> list[list[str]]:
    """Pairs of relations that share a mention for at least a tenth of the rarer one's rows."""
    together = (entries.mention_labels.T @ entries.mention_labels).toarray()
    sizes = together.diagonal()
    often = together >= np.maximum(np.minimum.outer(sizes, sizes) / 10, 2)
    found = [pair for pair in np.argwhere(np.triu(often, 1)) if entries.negative_id not in pair]
    return [[entries.labels[index] for index in pair] for pair in found]


def calibrate(config: SSLREConfig, rows: Sequence[Row], logits: np.ndarray) -> None:
    """Fit the decision rule to clean rows, and once more without each fold of them, to score that fold by."""
    row_ids, label_ids = gold_ids(rows, config)
    if len(row_ids) < _LEAST_CALIBRATION_ROWS:
        logger.info("Not calibrating: that takes at least %d evaluation rows.", _LEAST_CALIBRATION_ROWS)
        return
    digests = sentence_digests(rows)[row_ids]
    used = np.isin(digests, np.unique(digests)[:_MOST_CALIBRATION_SENTENCES])
    used &= logits[row_ids, label_ids] > IMPOSSIBLE
    digests, logits, label_ids = digests[used], logits[row_ids[used]].astype(np.float64), label_ids[used]
    others = [digests % _FOLDS != fold for fold in range(_FOLDS)]
    folds = [_fitted_rule(config, logits[kept], label_ids[kept]) for kept in others]
    config.update(_fitted_rule(config, logits, label_ids))
    config.calibration = {"sentences": np.unique(digests).astype(">u4").tobytes().hex(), "folds": folds}
    logger.info("Calibrated the scores on %d evaluation rows.", len(label_ids))


def _fitted_rule(config: SSLREConfig, logits: np.ndarray, gold: np.ndarray) -> dict[str, Any]:
    """Temperature scaling with a bias for the negative label, and the threshold that maximises F1."""
    related = gold != config.negative_id
    # Rows that are all relations, or all negative, say nothing about how common the negative label is.
    mixed = 0 < related.sum() < len(gold)
    is_negative = (np.arange(config.num_labels) == config.negative_id) * float(mixed)
    start = np.array([0.0, config.negative_bias])

    def log_scores(values: np.ndarray) -> np.ndarray:
        return log_softmax(logits / np.exp(values[0]) + values[1] * is_negative, axis=1)

    def cost(values: np.ndarray) -> float:
        # The prior keeps rows that are all predicted right from sending the temperature to 0.
        return -log_scores(values)[np.arange(len(gold)), gold].sum() + 2 * ((values - start) ** 2).sum()

    best = minimize(cost, start).x
    predicted = log_scores(best).argmax(axis=1)
    f1 = precision_recall_f1(
        ((predicted == gold) & related).sum(), (predicted != config.negative_id).sum(), related.sum()
    )[2]
    # For calibrated scores, the best threshold is half the F1 it gives (Lipton et al. 2014). Searching for it on a few
    # hundred rows would fit their noise.
    threshold = max(float(f1) / 2, 0.25) if mixed else None
    return {"score_temperature": math.exp(best[0]), "negative_bias": float(best[1]), "threshold": threshold}
