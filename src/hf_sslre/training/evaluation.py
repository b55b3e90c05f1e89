"""The Trainer's metrics, from rows and their logits."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import log_softmax
from transformers import EvalPrediction
from transformers.trainer_utils import EvalLoopOutput, denumpify_detensorize

from hf_sslre.data.rows import Row
from hf_sslre.metrics.scoring import gold_ids, score_labelled
from hf_sslre.model.configuration_sslre import SSLREConfig

_IGNORED = -100
_LEAST_LOG_SCORE = -20.0  # One label that the entity types rule out must not swamp the loss.


def evaluation_output(
    rows: Sequence[Row], logits: np.ndarray, config: SSLREConfig, compute_metrics: Callable | None, prefix: str
) -> EvalLoopOutput:
    row_ids, gold = gold_ids(rows, config)
    label_ids = np.full(len(rows), _IGNORED)
    label_ids[row_ids[::-1]] = gold[::-1]  # Of several labels, the first.
    metrics: dict[str, Any] = (
        {"loss": -log_softmax(logits, axis=1)[row_ids, gold].clip(_LEAST_LOG_SCORE).mean()} if len(gold) else {}
    )
    if scores := score_labelled(rows, logits, config):
        scores |= {f"bag_{name}": value for name, value in scores["bag"].items()}
        metrics |= {name: value for name, value in scores.items() if isinstance(value, float)}
        if compute_metrics is not None:
            metrics |= compute_metrics(EvalPrediction(predictions=logits, label_ids=label_ids))
    metrics = {prefix + name.removeprefix(prefix): value for name, value in denumpify_detensorize(metrics).items()}
    return EvalLoopOutput(logits, label_ids if len(gold) else None, metrics, len(rows))
