"""Ctrl-C finishes the step and saves a checkpoint. A second one stops at once."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from hf_sslre.processes import summed


class SaveOnInterrupt(TrainerCallback):
    def __init__(self) -> None:
        self._asked = False
        self._saving = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        self._asked = self._saving = False
        usual = signal.getsignal(signal.SIGINT)
        listens = threading.current_thread() is threading.main_thread()

        def note(*_: Any) -> None:
            self._asked = True
            signal.signal(signal.SIGINT, usual)

        if listens:
            signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            if listens:
                signal.signal(signal.SIGINT, usual)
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
        return bool(summed(np.array([int(self._asked)]))[0])
