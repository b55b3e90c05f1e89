"""Score a model's predictions on labelled rows."""

import copy
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hf_sslre.data.rows import Row, labels_of, match_labels, mention_key, pair_key
from hf_sslre.errors import SSLREError
from hf_sslre.metrics.bags import rank_bags
from hf_sslre.metrics.sentence import score_merged, score_sentences
from hf_sslre.model.decisions_sslre import decide, probabilities
from hf_sslre.model.settings_sslre import Settings


def score_rows(
    rows: Iterable[Row],
    predictions: Sequence[str],
    probabilities: np.ndarray,
    labels: Sequence[str],
    negative_label: str | None,
    bag_pooling: str = "one",
    *,
    curve: bool = False,
) -> dict[str, Any]:
    """Sentence and bag scores, ready for JSON. `curve` adds the bag precision-recall curve.

    `probabilities` has a line for each row and a column for each of `labels`.
    """
    gold, bags, mentions = [], [], []
    for number, row in enumerate(rows, 1):
        gold.append(tuple(labels_of(row)))
        if not gold[-1]:
            raise SSLREError(f"row {number}: 'relation' is missing, and scoring needs a label on every row")
        bags.append(pair_key(row))
        mentions.append(mention_key(row))
    if not gold:
        raise SSLREError("there are no rows to score")
    if len(predictions) != len(gold):
        raise SSLREError(f"there are {len(predictions)} predictions for {len(gold)} rows")
    matched = match_labels({label for row_labels in gold for label in row_labels}, labels, negative_label)
    gold = [tuple(matched[label] for label in row_labels) for row_labels in gold]
    ranking = rank_bags(probabilities, gold, bags, labels, negative_label, bag_pooling)
    bag = ranking.summary()
    if curve:
        bag["curve"] = {name: values.tolist() for name, values in ranking.curve().items()}
    return {
        **score_sentences(predictions, gold, negative_label),
        "rows": len(gold),
        "negative_label": negative_label,
        "unseen_labels": sorted({label for row_labels in gold for label in row_labels} - {*labels, negative_label}),
        "multi_label": score_merged(predictions, gold, mentions, negative_label),
        "bag": bag,
    }


def score_logits(
    rows: Iterable[Row], logits: np.ndarray, config: Settings, threshold: float | None = None, **options: Any
) -> dict[str, Any]:
    """`score_rows` on what the model decides, with the threshold used. `options` go to `score_rows`.

    A row that the decision rule was fitted on is scored out of fold, by the rule that was fitted without it.
    """
    scores, labels = probabilities(logits, config), config.labels
    decided = decide(scores, config, threshold)
    if config.calibration:
        rows, rules = list(rows), config.calibration["folds"]
        digests = sentence_digests(rows)
        fitted = np.isin(digests, np.frombuffer(bytes.fromhex(config.calibration["sentences"]), ">u4"))
        for fold, rule in enumerate(rules):
            held_out, fold_config = fitted & (digests % len(rules) == fold), copy.copy(config)
            vars(fold_config).update(rule)
            scores[held_out] = probabilities(logits[held_out], fold_config)
            decided[held_out] = decide(scores[held_out], fold_config, threshold)
    predictions, used = [labels[index] for index in decided], config.threshold if threshold is None else threshold
    return score_rows(rows, predictions, scores, labels, config.negative_label, **options) | {"threshold": used}


def score_labelled(rows: Sequence[Row], logits: np.ndarray, config: Settings) -> dict[str, Any] | None:
    """`score_logits` on the rows that have a label; None if none has."""
    labelled = [index for index, row in enumerate(rows) if labels_of(row)]
    return score_logits([rows[index] for index in labelled], logits[labelled], config) if labelled else None


def gold_ids(rows: Sequence[Row], config: Settings) -> tuple[np.ndarray, np.ndarray]:
    """(row, label id) for each label of the rows that the model knows."""
    matched = match_labels({label for row in rows for label in labels_of(row)}, config.labels, config.negative_label)
    ids = {spelling: config.label2id[label] for spelling, label in matched.items() if label in config.label2id}
    found = [(index, ids[label]) for index, row in enumerate(rows) for label in labels_of(row) if label in ids]
    row_ids, label_ids = np.array(found, np.int64).reshape(-1, 2).T
    return row_ids, label_ids


def sentence_digests(rows: Sequence[Row]) -> np.ndarray:
    return np.array([zlib.crc32(ascii(row["text"].split()).encode()) for row in rows], np.int64)
