"""Score a model's predictions on labelled rows."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hf_sslre.data.rows import Row, labels_of, mention_key, pair_key
from hf_sslre.errors import SSLREError
from hf_sslre.metrics.bags import rank_bags
from hf_sslre.metrics.sentence import score_merged, score_sentences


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
