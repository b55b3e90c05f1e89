"""The Trainer's saving and resuming, made safe against kills and full disks, with one process to do the writing."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn
from transformers import Trainer, TrainerState
from transformers.trainer import OPTIMIZER_NAME, TRAINER_STATE_NAME, TRAINING_ARGS_NAME
from transformers.trainer_callback import ExportableState
from transformers.trainer_utils import TrainOutput

from hf_sslre.distributed import broadcast_result, broadcast_weights, gather_results
from hf_sslre.errors import SSLREError
from hf_sslre.training.checkpoints import WARM_UP_FOLDER, evict_checkpoints, reachable, write_sealed
from hf_sslre.training.drafts import discard, failed_writes, write_model
from hf_sslre.training.progress import without_transformers_bars
from hf_sslre.training.record import SELECTION_FILE, SUMMARY_FILE


class SavingTrainer(Trainer):
    run: dict[str, Any]  # What a resumed run must have in common with this one.

    def train_from(self, checkpoint: Path | None, **options: Any) -> TrainOutput:
        if checkpoint is None:
            output = Trainer.train(self, **options)
        else:
            with reachable(checkpoint) as folder:
                if not (folder / OPTIMIZER_NAME).exists():
                    raise SSLREError(f"cannot resume from {checkpoint}: save_only_model left out the optimizer")
                output = Trainer.train(self, str(folder), **options)
        if self.args.load_best_model_at_end:
            broadcast_weights(self.model)
        return output

    def checkpoint_arrays(self) -> dict[str, np.ndarray]:
        """The state that the Trainer knows nothing of."""
        return {}

    def save_model(self, output_dir: str | Path | None = None, _internal_call: bool = False) -> None:
        """A model that is already there stays until the new one is whole."""
        if self.is_world_process_zero():  # Whatever `save_on_each_node` says, `save_pretrained` writes only there.
            folder = Path(output_dir or self.args.output_dir)
            write_model(folder, lambda draft: self._save(str(draft)), outdated=(SELECTION_FILE, SUMMARY_FILE))
        if self.args.push_to_hub and not _internal_call:
            self.push_to_hub(commit_message="Model save", revision=self.args.hub_revision)

    def _save(self, output_dir: str | None = None, state_dict: dict | None = None) -> None:
        with without_transformers_bars():
            super()._save(output_dir, state_dict)
        # A pickle that nothing reads back, and that holds local paths and the Hub token.
        Path(output_dir or self.args.output_dir, TRAINING_ARGS_NAME).unlink(missing_ok=True)

    def _save_checkpoint(self, model: nn.Module, trial: Any) -> None:
        """Old checkpoints go, and the new one is pushed, only once the new one is whole."""
        output, state = Path(self._get_output_dir(trial)), self.state
        folder = output / f"checkpoint-{state.global_step}"
        best = output / f"checkpoint-{state.best_global_step}"
        if state.best_global_step and (best == folder or broadcast_result(best.exists)):
            state.best_model_checkpoint = str(best)
        random_states = {
            name: content for files in gather_results(self._random_state) for name, content in files.items()
        }
        write_sealed(folder, self.run, self.checkpoint_arrays(), partial(self._write_checkpoint, random_states))
        if self.args.push_to_hub:
            self._push_from_checkpoint(str(folder))
        broadcast_result(partial(evict_checkpoints, folder, self.args.save_total_limit, state.best_model_checkpoint))
        broadcast_result(partial(discard, output / WARM_UP_FOLDER))  # Its results are in the checkpoint now.

    def _write_checkpoint(self, random_states: dict[str, bytes], folder: Path) -> None:
        self._save(str(folder))
        if not self.args.save_only_model:
            self._save_optimizer_and_scheduler(str(folder))
            self._save_scaler(str(folder))
            for name, content in random_states.items():
                (folder / name).write_bytes(content)
        stateful = [one for one in (*self.callback_handler.callbacks, self.control) if isinstance(one, ExportableState)]
        self.state.stateful_callbacks = TrainerState(stateful_callbacks=stateful).stateful_callbacks
        self.state.save_to_json(str(folder / TRAINER_STATE_NAME))

    def _random_state(self) -> dict[str, bytes]:
        """The file that the Trainer would have this process write."""
        with failed_writes(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as scratch:
            self._save_rng_state(scratch)
            return {file.name: file.read_bytes() for file in Path(scratch).iterdir()}

    def _load_best_model(self) -> None:
        if self.is_world_process_zero():
            super()._load_best_model()
