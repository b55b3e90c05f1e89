"""Pushes during training. The Trainer's own would upload the whole output folder and its pickled arguments."""

from pathlib import Path
from typing import Any

from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from transformers.trainer_utils import HubStrategy
from transformers.utils import PushInProgress
from transformers.utils.hub import hf_api


class PushOnSave(TrainerCallback):
    """Follows `hub_strategy` after each checkpoint."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        trainer = self.trainer
        if not (args.push_to_hub and state.is_world_process_zero) or args.hub_strategy == HubStrategy.END:
            return
        running = [job for job in trainer.push_in_progress.jobs if not job.done()] if trainer.push_in_progress else []
        if running and not args.hub_always_push:
            return
        message, name = f"Training in progress, step {state.global_step}", f"checkpoint-{state.global_step}"
        jobs = [trainer.push_to_hub(message, blocking=False)]
        if args.hub_strategy in (HubStrategy.CHECKPOINT, HubStrategy.ALL_CHECKPOINTS):
            path = "last-checkpoint" if args.hub_strategy == HubStrategy.CHECKPOINT else name
            jobs.append(upload(trainer, Path(args.output_dir, name), message, path_in_repo=path, run_as_future=True))
        trainer.push_in_progress = PushInProgress(running + jobs)


def upload(trainer: Trainer, folder: Path, message: str | None, **options: Any) -> Any:
    defaults = {"token": trainer.args.hub_token, "revision": trainer.args.hub_revision}
    options = defaults | {name: value for name, value in options.items() if value is not None}
    return hf_api().upload_folder(repo_id=trainer.hub_model_id, folder_path=folder, commit_message=message, **options)
