"""What watches a training stage: its losses, Ctrl-C, its progress and the start of each epoch."""

import itertools
import logging
import math
import signal
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from hf_sslre.distributed import all_reduce
from hf_sslre.errors import SSLREError

_COLLAPSE_WINDOW = 100
_COLLAPSE_FROM_STEP = 200


class Monitor:
    """Keeps the loss terms between log entries, on the device, and stops a run that has gone wrong."""

    def __init__(self, labels: list[str], device: torch.device) -> None:
        self.labels = labels
        self._sums: dict[str, torch.Tensor] = {}
        self._counts: Counter[str] = Counter()
        self._total = torch.zeros((), device=device)
        self._predicted, self._given = torch.zeros(2, len(labels), dtype=torch.long, device=device)
        self._window_start: int | None = None

    def record(self, loss: torch.Tensor, terms: dict[str, torch.Tensor], targets: torch.Tensor) -> None:
        self._total += loss.detach()
        self._predicted.index_add_(0, terms["predicted"], torch.ones_like(targets))
        self._given.index_add_(0, targets, torch.ones_like(targets))
        for name in terms.keys() - {"predicted"}:
            self._sums[name] = self._sums.get(name, 0) + terms[name].detach()
            self._counts[name] += 1

    def means(self) -> dict[str, float]:
        """Each term's mean since the last call."""
        means = {name: self._sums[name].item() / self._counts[name] for name in sorted(self._sums)}
        self._sums.clear()
        self._counts.clear()
        return means

    def check(self, step: int, last_step: int) -> None:
        if not math.isfinite(self._total.item()):
            raise SSLREError(f"the loss stopped being finite by step {step}: lower the learning rate")
        if self._window_start is None:
            self._window_start = step
        if step - self._window_start < _COLLAPSE_WINDOW:
            return
        favourite = int(self._predicted.argmax())
        others_given = int(self._given.sum() - self._given[favourite])
        # Early on, a model rightly predicts the commonest label alone.
        settled = step >= max(_COLLAPSE_FROM_STEP, last_step // 2)
        if settled and others_given and int((self._predicted > 0).sum()) == 1:
            raise SSLREError(
                f"training collapsed: from step {self._window_start} to {step} every row was predicted as "
                f"{self.labels[favourite]!r}; lower the learning rate or pseudo_weight, or check the labels"
            )
        self._predicted.zero_()
        self._given.zero_()
        self._window_start = step


class SaveOnInterrupt(TrainerCallback):
    """Ctrl-C finishes the step and saves a checkpoint. A second one stops at once."""

    def __init__(self, also_on_termination: bool = False) -> None:
        self._signals = [signal.SIGINT, signal.SIGTERM] if also_on_termination else [signal.SIGINT]
        self._asked = False
        self._saving = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        def note(number: int, _: Any) -> None:
            self._asked = True
            signal.signal(number, usual[number])

        self._asked = self._saving = False
        may_listen = threading.current_thread() is threading.main_thread()
        usual: dict[int, Any] = {number: signal.getsignal(number) for number in self._signals if may_listen}
        for number in usual:
            signal.signal(number, note)
        try:
            yield
        finally:
            for number, handler in usual.items():
                signal.signal(number, handler)
        if self._any_asked():  # After the last step.
            raise KeyboardInterrupt

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        # The processes must agree on the step, and asking them makes a GPU wait.
        may_ask = args.world_size == 1 or args.device.type == "cpu" or state.global_step % 20 == 0
        if may_ask and self._any_asked():
            self._saving = control.should_save = True

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if self._saving:
            raise KeyboardInterrupt(f"interrupted and saved at step {state.global_step}: --resume goes on from there")

    def _any_asked(self) -> bool:
        return bool(all_reduce(np.array([int(self._asked)]))[0])


logger = logging.getLogger(__name__)

_SHOWN = ("loss", "pseudo_accepted", "eval_loss", "eval_micro_f1", "eval_macro_f1")


class BeforeEachEpoch(TrainerCallback):
    """Calls `action` with the number of the epoch that begins, or is resumed, counting from 0."""

    def __init__(self, action: Callable[[int], None]) -> None:
        self.action = action

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._epochs = itertools.count(int(state.epoch or 0))

    def on_epoch_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self.action(next(self._epochs))


class Progress(TrainerCallback):
    """A progress bar on standard error. The Trainer's own would print every class threshold to standard output."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._bar = tqdm(disable=True)

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        hidden = args.disable_tqdm or not state.is_world_process_zero
        self._bar = tqdm(total=state.max_steps, initial=state.global_step, desc=self.title, disable=hidden)

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._bar.update()

    def on_log(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, logs: dict[str, float], **_: Any
    ) -> None:
        shown = ", ".join(f"{name} {logs[name]:.3f}" for name in _SHOWN if name in logs)
        if "loss" in logs and not self._bar.disable:
            self._bar.set_postfix_str(shown)
        elif shown and state.is_world_process_zero:
            with logging_redirect_tqdm():
                logger.info("%s, step %d: %s", self.title, state.global_step, shown)

    def close(self) -> None:
        """Also after an error, whose message needs a line of its own."""
        self._bar.close()
