"""Set a model's decision rule: from how its training rows were drawn, and from clean rows if there are any."""

import logging
import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from hf_sslre.data.rows import Row, labels_of
from hf_sslre.metrics.logits import score_logits
from hf_sslre.model.configuration_sslre import SSLREConfig
from hf_sslre.selection.entries import Entries
from hf_sslre.selection.split import Split

logger = logging.getLogger(__name__)

_MAX_NEGATIVE_RATIO = 4.0
_LEAST_CALIBRATION_ROWS = 50


def negative_shift(entries: Entries, split: Split) -> float:
    """The log of how much better the negative label's odds are in use than in training.

    Makers of training data keep every related pair and a sample of the others, but in use every pair is asked about.
    Selection has closed part of that gap already if it moved weight to the negative label.
    """
    given, trained = (_negative_odds(one, entries.negative_id) for one in (Split.certain(entries.given), split))
    return max(math.log(_sampling_ratio(entries)) - max(trained - given, 0.0), 0.0)


def _negative_odds(split: Split, negative_id: int | None) -> float:
    shares = (split.targets == negative_id) * (1 - split.doubts) + (split.runners_up == negative_id) * split.doubts
    negative = shares[split.targets >= 0].sum()
    return math.log((negative + 1) / ((split.targets >= 0).sum() - negative + 1))


def _sampling_ratio(entries: Entries) -> float:
    """Unrelated pairs of the sentences' entities for each negative row."""
    pairs: dict[str, set[tuple]] = {}
    for row in entries.rows:
        if labels_of(row):
            pairs.setdefault(row["text"], set()).add((tuple(row["h"]["pos"]), tuple(row["t"]["pos"])))
    listed = sum(len(found) for found in pairs.values())
    unordered = sum(len({frozenset(pair) for pair in found}) for found in pairs.values())
    possible = sum(math.comb(len({span for pair in found for span in pair}), 2) for found in pairs.values())
    # Data that puts the direction in the label, as SemEval does, never asks about a pair both ways round.
    left_out = 2 * possible - listed if listed > 1.05 * unordered else possible - unordered
    negatives = int((entries.given[entries.distinct] == entries.negative_id).sum())
    return min(1 + max(left_out, 0) / negatives, _MAX_NEGATIVE_RATIO) if negatives else 1.0


def compatible_labels(entries: Entries) -> list[list[str]]:
    """Pairs of relations that share a mention for at least a tenth of the rarer one's rows."""
    together = (entries.mention_labels.T @ entries.mention_labels).toarray()
    sizes = together.diagonal()
    often = together >= np.maximum(np.minimum.outer(sizes, sizes) / 10, 2)
    found = [pair for pair in np.argwhere(np.triu(often, 1)) if entries.negative_id not in pair]
    return [[entries.labels[index] for index in pair] for pair in found]


def gold_ids(rows: Sequence[Row], config: SSLREConfig) -> tuple[np.ndarray, np.ndarray]:
    """(row, label id) for each label of the rows that the model knows."""
    known = config.label2id
    found = [(index, known[label]) for index, row in enumerate(rows) for label in labels_of(row) if label in known]
    row_ids, label_ids = np.array(found, np.int64).reshape(-1, 2).T
    return row_ids, label_ids


def calibrate(config: SSLREConfig, rows: Sequence[Row], logits: np.ndarray) -> None:
    """Fit the temperature and the negative label's bias to clean rows, and set the threshold that maximises F1."""
    row_ids, label_ids = gold_ids(rows, config)
    if len(row_ids) < _LEAST_CALIBRATION_ROWS:
        logger.info("Not calibrating: that takes at least %d evaluation rows.", _LEAST_CALIBRATION_ROWS)
        return
    # Rows that are all relations, or all negative, say nothing about how common the negative label is.
    mixed = 0 < (label_ids == config.negative_id).sum() < len(label_ids)
    is_negative = (np.arange(config.num_labels) == config.negative_id) * float(mixed)
    start = np.array([0.0, config.negative_bias])
    chosen = logits[row_ids].astype(np.float64)

    def cost(values: np.ndarray) -> float:
        log_scores = log_softmax(chosen / np.exp(values[0]) + values[1] * is_negative, axis=1)
        # The prior keeps rows that are all predicted right from sending the temperature to 0.
        return -log_scores[np.arange(len(chosen)), label_ids].sum() + 2 * ((values - start) ** 2).sum()

    log_temperature, config.negative_bias = minimize(cost, start).x.tolist()
    config.score_temperature = math.exp(log_temperature)
    if mixed:
        # For calibrated scores, the best threshold is half the F1 it gives (Lipton et al. 2014). Searching for it on
        # a few hundred rows would fit their noise.
        config.threshold = max(score_logits(rows, logits, config)["micro_f1"] / 2, 0.25)
    logger.info("Calibrated the scores on %d evaluation rows; they are no longer a held-out test.", len(rows))
