"""The Trainer's `evaluate` and `predict`, for rows."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.special import log_softmax
from torch.utils.data import DataLoader
from transformers import EvalPrediction
from transformers.trainer_utils import EvalLoopOutput, denumpify_detensorize

from hf_sslre.data.rows import Row, labels_of
from hf_sslre.errors import SSLREError
from hf_sslre.metrics.logits import score_logits
from hf_sslre.selection.entries import bare_rows
from hf_sslre.selection.outputs import shared_outputs
from hf_sslre.training.calibration import gold_ids
from hf_sslre.training.loop import StageTrainer

_IGNORED = -100


class EvaluatingTrainer(StageTrainer):
    """Evaluation batches whole sentences by their tokens, so the loaders here only carry the rows."""

    def get_eval_dataloader(self, eval_dataset: Any = None) -> DataLoader:
        if isinstance(eval_dataset, str):
            eval_dataset = self.eval_dataset[eval_dataset]
        rows = self.eval_dataset if eval_dataset is None else eval_dataset
        if rows is None:
            raise SSLREError("evaluation needs an eval_dataset")
        return self.get_test_dataloader(rows)

    def get_test_dataloader(self, test_dataset: Iterable[Row]) -> DataLoader:
        return DataLoader(bare_rows(test_dataset), batch_size=None)

    def evaluation_loop(
        self, dataloader: DataLoader, description: str, metric_key_prefix: str = "eval", **_: Any
    ) -> EvalLoopOutput:
        rows, config = dataloader.dataset, self.model.config
        logits = self.logits_for(rows, description)
        row_ids, gold = gold_ids(rows, config)
        label_ids = np.full(len(rows), _IGNORED)
        label_ids[row_ids[::-1]] = gold[::-1]  # Of several labels, the first.
        metrics: dict[str, Any] = {}
        if len(gold):
            metrics["loss"] = -log_softmax(logits, axis=1)[row_ids, gold].mean()
        if labelled := [index for index, row in enumerate(rows) if labels_of(row)]:
            scores = score_logits([rows[index] for index in labelled], logits[labelled], config)
            scores |= {f"bag_{name}": value for name, value in scores["bag"].items()}
            metrics |= {name: value for name, value in scores.items() if isinstance(value, float)}
            if self.compute_metrics is not None:
                metrics |= self.compute_metrics(EvalPrediction(predictions=logits, label_ids=label_ids))
        prefix = f"{metric_key_prefix}_"
        metrics = {prefix + name.removeprefix(prefix): value for name, value in denumpify_detensorize(metrics).items()}
        return EvalLoopOutput(logits, label_ids if len(gold) else None, metrics, len(rows))

    def logits_for(self, rows: Sequence[Row], title: str) -> np.ndarray:
        passages = self.processing_class.tokenise(rows)
        progress = None if self.args.disable_tqdm else title
        return shared_outputs(self.model, passages, bf16=self.args.bf16, progress=progress).logits
