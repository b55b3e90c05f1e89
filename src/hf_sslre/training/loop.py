"""One stage of training on a fixed set of entries: the Trainer's loop, with our batches, loss and checkpoints."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import PrinterCallback, ProgressCallback
from transformers.trainer_utils import TrainOutput

from hf_sslre.distributed import reporting_lost_process, set_timeout
from hf_sslre.errors import SSLREError
from hf_sslre.training.arguments import SHARDING_REFUSED, SSLRETrainingArguments
from hf_sslre.training.batches import PairedBatches, Part, Step
from hf_sslre.training.interrupts import SaveOnInterrupt
from hf_sslre.training.monitor import Monitor
from hf_sslre.training.objective import Objective
from hf_sslre.training.progress import Progress
from hf_sslre.training.saving import SavingTrainer


@contextmanager
def changed(owner: object, **values: Any) -> Iterator[None]:
    """Give attributes other values for a while."""
    before = {name: getattr(owner, name) for name in values}
    vars(owner).update(values)
    try:
        yield
    finally:
        vars(owner).update(before)


class StageTrainer(SavingTrainer):
    """What the warm-up and the main stage share."""

    args: SSLRETrainingArguments
    model_wrapped: nn.Module

    def __init__(self, title: str = "Training", *, args: SSLRETrainingArguments, **kwargs: Any) -> None:
        # A packed batch cannot be cut up for DataParallel; several GPUs need several processes.
        if args.n_gpu > 1:
            args._n_gpu = 1
        if args.ddp_find_unused_parameters is None:  # The objective uses every parameter at every step.
            args.ddp_find_unused_parameters = False
        # The epochs may still be open. The Trainer's answer to SIGTERM would end the warm-up early and go on.
        with changed(args, num_train_epochs=args.num_train_epochs or 1, enable_jit_checkpoint=False):
            super().__init__(args=args, **kwargs)
        if self.is_fsdp_enabled or self.is_deepspeed_enabled:
            raise SSLREError(SHARDING_REFUSED)
        set_timeout(self.args.ddp_timeout)
        self.loss_is_scaled_for_ga = False
        self._interrupt = SaveOnInterrupt(also_on_termination=args.enable_jit_checkpoint)
        self.add_callback(self._interrupt)
        for callback in (ProgressCallback, PrinterCallback):
            self.remove_callback(callback)
        self._progress = Progress(title)
        self.add_callback(self._progress)
        self.batches: Any = None  # PairedBatches, once a stage has begun.

    def run_stage(
        self,
        batches: PairedBatches,
        run: dict[str, Any],
        resumed: tuple[Path, dict[str, np.ndarray]] | None,
        **train_options: Any,
    ) -> TrainOutput:
        """Train on `batches`. `run` is what a resumed run must have in common with this one; an audit has none."""
        self.batches, self.run = batches, run
        self.objective = Objective(self.model, batches)
        self.monitor = Monitor(self.model.config.labels, self.args.device)
        self.model.get_input_embeddings().requires_grad_(not self.args.freeze_word_embeddings)
        if resumed:
            self.objective.curriculum.latest.copy_(torch.from_numpy(resumed[1]["curriculum"]))
        with reporting_lost_process(), closing(self._progress), self._interrupt.listening() if run else nullcontext():
            output = self.train_from(resumed[0] if resumed else None, **train_options)
        self.monitor.check(self.state.global_step, self.state.max_steps)
        self._release_model()
        return output

    def _release_model(self) -> None:
        """Accelerate prepares a model only once, so the next stage would else run without mixed precision."""
        self.accelerator.unwrap_model(self.model_wrapped, keep_fp32_wrapper=False)
        self.model._is_accelerate_prepared = False
        self.model_wrapped = self.model

    def get_train_dataloader(self) -> PairedBatches:
        if self.batches is None:
            raise SSLREError("the training batches follow from the selection, which train() makes")
        return self.batches

    def get_resumed_dataloader(self, dataloader: PairedBatches, num_batches: int) -> PairedBatches:
        finished = self.state.global_step >= self.state.max_steps
        dataloader.skipped = len(dataloader) if finished else num_batches
        return dataloader

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        if self.optimizer is None:  # type: ignore[has-type]
            decayed = set(self.get_decay_parameter_names(self.model))
            groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
            for name, parameter in self.model.named_parameters():
                if parameter.requires_grad:
                    groups.setdefault((name.startswith("encoder."), name in decayed), []).append(parameter)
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

    def compute_loss(self, model: nn.Module, inputs: Any, return_outputs: bool = False, **kwargs: Any) -> Any:
        if not isinstance(inputs, Step):
            return super().compute_loss(model, inputs, return_outputs, **kwargs)
        loss, terms = self.objective(model, inputs, self.state.global_step / self.state.max_steps)
        self.monitor.record(loss, terms, inputs.targets)
        return loss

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

    def checkpoint_arrays(self) -> dict[str, np.ndarray]:
        return {"curriculum": self.objective.curriculum.latest.cpu().numpy()}

    def _determine_best_metric(self, metrics: dict[str, float], trial: Any) -> bool:
        wanted = self.args.metric_for_best_model
        if wanted and f"eval_{wanted.removeprefix('eval_')}" not in metrics:
            raise SSLREError(f"metric_for_best_model must be one of {', '.join(metrics)}, not {wanted!r}")
        return super()._determine_best_metric(metrics, trial)

    def _get_num_items_in_batch(self, batch_samples: list, device: torch.device) -> None:
        return None

    def _prepare_input(self, data: Any) -> Any:
        if isinstance(data, Step | Part):
            return type(data)(*map(self._prepare_input, data))
        if isinstance(data, torch.Tensor):
            return data.to(self.args.device, non_blocking=True)
        return super()._prepare_input(data)

    def _save_checkpoint(self, model: nn.Module, trial: Any) -> None:
        self.monitor.check(self.state.global_step, self.state.max_steps)
        super()._save_checkpoint(model, trial)
