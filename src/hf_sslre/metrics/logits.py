"""Scores for a model's raw outputs, under its own decision rule."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hf_sslre.data.rows import Row
from hf_sslre.metrics.scoring import score_rows
from hf_sslre.model.configuration_sslre import SSLREConfig
from hf_sslre.model.decisions_sslre import decide, probabilities


def score_logits(
    rows: Iterable[Row], logits: np.ndarray, config: SSLREConfig, threshold: float | None = None, **options: Any
) -> dict[str, Any]:
    """`score_rows` on what the model decides, with the threshold used. `options` go to `score_rows`."""
    scores, labels = probabilities(logits, config), config.labels
    predictions = [labels[index] for index in decide(scores, config, threshold)]
    used = config.threshold if threshold is None else threshold
    return score_rows(rows, predictions, scores, labels, config.negative_label, **options) | {"threshold": used}
