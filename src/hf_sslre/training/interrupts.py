"""Ctrl-C finishes the step and saves a checkpoint. A second one stops at once."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from hf_sslre.distributed import all_reduce


class SaveOnInterrupt(TrainerCallback):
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
