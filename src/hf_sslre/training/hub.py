"""The Trainer's part in saving a whole model: its card, and pushes that hold no pickle."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from transformers.trainer_utils import HubStrategy, PredictionOutput, TrainOutput
from transformers.utils import PushInProgress
from transformers.utils.hub import hf_api

from hf_sslre.data.rows import Row
from hf_sslre.model.saving_sslre import update_card
from hf_sslre.training.evaluation import EvaluatingTrainer
from hf_sslre.training.loop import changed
from hf_sslre.training.model_card import Evaluation, ModelCard

_NOT_PUSHED = ["_*", "checkpoint-*"]  # As in `Trainer.push_to_hub`.


class PublishingTrainer(EvaluatingTrainer):
    """Keeps the model's `card` and `tokenizer` current, so that the model can also be saved or pushed by itself."""

    summary: Callable[..., dict[str, Any] | None]
    push_in_progress: PushInProgress | None
    _evaluated: tuple[int, Evaluation] | None = None  # With the step at which it was made.
    _card_details: dict[str, Any] = {}

    def run_stage(self, *args: Any, **options: Any) -> TrainOutput:
        self._evaluated = None
        output = super().run_stage(*args, **options)
        self._update_model()
        return output

    def logits_for(self, rows: Sequence[Row], title: str) -> np.ndarray:
        logits = super().logits_for(rows, title)
        self._evaluated = self.state.global_step, Evaluation(rows, logits)
        self._update_model()
        return logits

    def predict(self, *args: Any, **kwargs: Any) -> PredictionOutput:
        """Leaves the card's scores alone: these rows may be anything, even the training rows."""
        with changed(self, _evaluated=None):
            output = super().predict(*args, **kwargs)
        self._update_model()
        return output

    def create_model_card(self, **details: Any) -> None:
        """Write README.md in the output folder. The arguments are the Trainer's, such as `language` and `license`."""
        self._card_details = self._card_details | details
        self._update_model()
        if self.is_world_process_zero() and self.model.card is not None:
            Path(self.args.output_dir).mkdir(parents=True, exist_ok=True)
            update_card(self.args.output_dir, str(self.model.card), self.hub_model_id, insist=True)

    def _update_model(self) -> None:
        self.model.tokenizer = self.processing_class.tokenizer
        if summary := self.summary():
            step, evaluation = self._evaluated or (None, None)
            current = evaluation if step == self.state.global_step else None
            self.model.card = ModelCard(self.model.config, summary, current, self._card_details)

    def _load_best_model(self) -> None:
        super()._load_best_model()
        if self.state.best_global_step != self.state.global_step:
            self._evaluated = None

    def _save(self, output_dir: str | None = None, state_dict: dict | None = None) -> None:
        self._update_model()
        super()._save(output_dir, state_dict)

    def _push_from_checkpoint(self, checkpoint_folder: str) -> None:
        """The Trainer's own would upload its pickled arguments, with the token, and leave out the model's code."""
        args = self.args
        if not self.is_world_process_zero() or args.hub_strategy == HubStrategy.END:
            return
        running = [job for job in self.push_in_progress.jobs if not job.done()] if self.push_in_progress else []
        if running and not args.hub_always_push:
            return
        self.callback_handler.on_push_begin(args, self.state, self.control)
        self.save_model(_internal_call=True)
        self.create_model_card()
        uploads: list[dict[str, Any]] = [{"folder_path": args.output_dir, "ignore_patterns": _NOT_PUSHED}]
        if args.hub_strategy in (HubStrategy.CHECKPOINT, HubStrategy.ALL_CHECKPOINTS):
            name = "last-checkpoint" if args.hub_strategy == HubStrategy.CHECKPOINT else Path(checkpoint_folder).name
            uploads.append({"folder_path": checkpoint_folder, "path_in_repo": name})
        target = {"repo_id": self.hub_model_id, "token": args.hub_token, "revision": args.hub_revision}
        message = f"Training in progress, step {self.state.global_step}"
        jobs = [
            hf_api().upload_folder(**target, **upload, commit_message=message, run_as_future=True) for upload in uploads
        ]
        self.push_in_progress = PushInProgress(running + jobs)
