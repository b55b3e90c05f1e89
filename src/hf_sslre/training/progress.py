"""A progress bar on standard error. The Trainer's own would print every class threshold to standard output."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm.auto import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from transformers.utils.logging import set_tqdm_hook

logger = logging.getLogger(__name__)

_SHOWN = ("loss", "pseudo_accepted", "eval_loss", "eval_micro_f1", "eval_macro_f1")


@contextmanager
def without_transformers_bars() -> Iterator[None]:
    """They would break ours at each save. Its own switch would also turn off the bars of downloads."""
    before = set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(before)


class Progress(TrainerCallback):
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
