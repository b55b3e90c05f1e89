"""One stage of training on a fixed set of entries: the Trainer's loop, with our batches, loss and checkpoints."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader
from transformers import PrinterCallback, ProgressCallback, Trainer
from transformers.trainer import OPTIMIZER_NAME
from transformers.trainer_utils import TrainOutput

from hf_sslre.distributed import broadcast_result, broadcast_weights, reporting_lost_process, set_timeout
from hf_sslre.errors import SSLREError
from hf_sslre.lookup import without_transformers_bars
from hf_sslre.training import checkpoints
from hf_sslre.training.arguments import SHARDING_REFUSED, SSLRETrainingArguments
from hf_sslre.training.batches import PairedBatches, Step
from hf_sslre.training.callbacks import BeforeEachEpoch, Monitor, Progress, SaveOnInterrupt
from hf_sslre.training.objective import Objective


class _SetEpoch(BeforeEachEpoch):
    """The Trainer warns of two callbacks of one class."""


class StageTrainer(Trainer):
    """Runs the warm-up, and is the base of `SSLRETrainer`."""

    args: SSLRETrainingArguments
    model_wrapped: nn.Module

    def __init__(self, title: str = "Training", *, args: SSLRETrainingArguments, **kwargs: Any) -> None:
        # The epochs may still be open. The Trainer's answer to SIGTERM would end the warm-up early and go on.
        super().__init__(
            args=args.copy(num_train_epochs=args.num_train_epochs or 0, enable_jit_checkpoint=False), **kwargs
        )
        self.args = args
        if self.is_fsdp_enabled or self.is_deepspeed_enabled:
            raise SSLREError(SHARDING_REFUSED)
        set_timeout(args.ddp_timeout)
        self.batches: Any = None  # PairedBatches, once a stage has begun.
        self._interrupt, self._progress = SaveOnInterrupt(args.enable_jit_checkpoint), Progress(title)
        for callback in (ProgressCallback, PrinterCallback):
            self.remove_callback(callback)
        for callback in (self._interrupt, self._progress, _SetEpoch(lambda epoch: self.batches.set_epoch(epoch))):
            self.add_callback(callback)

    def run_stage(
        self, batches: PairedBatches, run: dict[str, Any], resumed: checkpoints.Checkpoint | None, **options: Any
    ) -> TrainOutput:
        """Train on `batches`. `run` is what a resumed run must have in common with this one; an audit has none."""
        self.batches, self.run = batches, run
        self.objective = Objective(self.model, batches)
        self.monitor = Monitor(self.model.config.labels, self.args.device)
        if not self.model.config.adapters:  # With adapters, the whole encoder is frozen already.
            self.model.get_input_embeddings().requires_grad_(not self.args.freeze_word_embeddings)
        with reporting_lost_process(), closing(self._progress), ExitStack() as stack:
            if run:
                stack.enter_context(self._interrupt.listening())
            if resumed:
                folder = stack.enter_context(resumed.local_folder())
                if not (folder / OPTIMIZER_NAME).exists():
                    raise SSLREError(f"cannot resume from {resumed.folder}: save_only_model left out the optimizer")
                self.objective.curriculum.latest.copy_(torch.from_numpy(resumed.arrays["curriculum"]))
            output = Trainer.train(self, str(folder) if resumed else None, **options)
        self.monitor.check(self.state.global_step, self.state.max_steps)
        # Accelerate prepares a model only once, so the next stage would else run without mixed precision.
        self.accelerator.unwrap_model(self.model_wrapped, keep_fp32_wrapper=False)
        self.model._is_accelerate_prepared = False
        self.model_wrapped = self.model
        return output

    def get_train_dataloader(self) -> DataLoader:
        if self.batches is None:
            raise SSLREError("the training batches follow from the selection, which train() makes")
        return DataLoader(
            self.batches,
            collate_fn=itemgetter(0),
            num_workers=self.args.dataloader_num_workers,
            pin_memory=self.args.dataloader_pin_memory and self.args.device.type == "cuda",
            generator=torch.Generator(),  # Or it would draw from the generator that dropout uses.
        )

    def num_examples(self, dataloader: DataLoader) -> int:
        is_training = dataloader.dataset is self.batches
        return int((self.batches.split.targets >= 0).sum()) if is_training else super().num_examples(dataloader)

    def get_batch_samples(self, steps: Iterator[Step], count: int, device: torch.device) -> tuple[list, None]:
        """The Trainer would move each tensor with a blocking copy, so it gets the step as one opaque value."""
        if self.is_in_train and self.state.global_step >= self.state.max_steps:  # Resumed from the last step.
            return [], None
        return [{"step": step.to(device)} for step in islice(steps, count)], None

    def compute_loss(self, model: nn.Module, inputs: Any, return_outputs: bool = False, **kwargs: Any) -> Any:
        if "step" not in inputs:
            return super().compute_loss(model, inputs, return_outputs, **kwargs)
        loss, terms = self.objective(model, inputs["step"], self.state.global_step / self.state.max_steps)
        self.monitor.record(loss, terms, inputs["step"].targets)
        return loss

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        if self.optimizer is None:  # type: ignore[has-type]
            decayed = set(self.get_decay_parameter_names(self.model))
            groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
            # A checkpoint knows parameters by their order, and entity types may have been added to the model later.
            for name, parameter in sorted(self.model.named_parameters(), key=lambda item: "marker_types" in item[0]):
                if parameter.requires_grad:
                    groups.setdefault(("encoder" in name.split("."), name in decayed), []).append(parameter)
            kind, options = self.optimizer_cls_and_kwargs or self.get_optimizer_cls_and_kwargs(self.args, self.model)
            rate = options.get("lr", self.args.learning_rate)
            settings = [
                {
                    "params": parameters,
                    "lr": rate if in_encoder else rate * self.args.head_rate_factor,
                    "weight_decay": self.args.weight_decay if decays else 0.0,
                }
                for (in_encoder, decays), parameters in groups.items()
            ]
            self.optimizer = kind(settings, **options)
        return self.optimizer

    def create_scheduler(self, num_training_steps: int, optimizer: torch.optim.Optimizer | None = None) -> Any:
        try:
            return super().create_scheduler(num_training_steps, optimizer)
        except (TypeError, ValueError) as error:
            raise SSLREError(f"lr_scheduler_kwargs does not suit lr_scheduler_type: {error}") from error

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            self.monitor.check(self.state.global_step, self.state.max_steps)
            logs |= self.monitor.means()
            if "pseudo_loss" in logs:
                thresholds = zip(self.model.config.labels, self.objective.curriculum.thresholds().tolist(), strict=True)
                logs |= {f"threshold/{label}": threshold for label, threshold in thresholds}
        super().log(logs, start_time)

    def floating_point_ops(self, inputs: Any) -> int:
        """Not counted: the Trainer's estimate walks the whole model at every step, and assumes one pass."""
        return 0

    def write_model(self, folder: Path, name: str | None = None) -> None:
        """Without the Trainer's pickled arguments, which hold local paths and the Hub token."""
        with without_transformers_bars():
            self.model.save_pretrained(
                folder, repo_id=self.hub_model_id or name or Path(self.args.output_dir).resolve().name
            )

    def checkpoint_arrays(self) -> dict[str, np.ndarray]:
        return {"curriculum": self.objective.curriculum.latest.cpu().numpy()}

    def _save_checkpoint(self, model: nn.Module, trial: Any) -> None:
        """The Trainer's own is not atomic, and needs a file system that all processes share."""
        output, state = Path(self._get_output_dir(trial)), self.state
        self.monitor.check(state.global_step, state.max_steps)
        folder, best = (output / f"checkpoint-{step}" for step in (state.global_step, state.best_global_step))
        if state.best_global_step and (best == folder or broadcast_result(best.exists)):
            state.best_model_checkpoint = str(best)
        random_states = checkpoints.gather_random_states(self)

        def write(staging: Path) -> None:
            self.write_model(staging)
            checkpoints.write_trainer_state(self, random_states, staging)

        checkpoints.write_checkpoint(folder, self.run, self.checkpoint_arrays(), write)
        limit = self.args.save_total_limit
        broadcast_result(partial(checkpoints.rotate_checkpoints, folder, limit, state.best_model_checkpoint))

    def _load_best_model(self) -> None:
        """Only the first process is sure to see the checkpoint."""
        if self.is_world_process_zero():
            super()._load_best_model()
        broadcast_weights(self.model)
