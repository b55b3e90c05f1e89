"""Dropout as data augmentation: one rate for a whole encoder pass, with masks that are cheap to draw."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import nn

Rates = list[tuple[nn.Module, str, float]]


def drop(values: torch.Tensor, rate: float) -> torch.Tensor:
    """Dropout. On the CPU one random number decides eight values, so the rate is rounded to 1/256."""
    if values.device.type != "cpu" or torch.compiler.is_compiling():
        return nn.functional.dropout(values, rate)
    dropped = min(round(rate * 256), 255)
    if not dropped:
        return values
    random = torch.empty((values.numel() + 7) // 8, dtype=torch.int64).random_(-(2**63), None)
    kept = random.view(torch.uint8)[: values.numel()].view(values.shape).ge_(dropped)
    return values * kept.to(values.dtype).mul_(256 / (256 - dropped))


class CheapDropout(nn.Dropout):
    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return drop(values, self.p) if self.training else values


def use_cheap_dropout(encoder: nn.Module) -> None:
    for parent in list(encoder.modules()):
        for name, child in list(parent.named_children()):
            # ModernBERT leaves an Identity where its rate is 0, and a view must be able to raise that rate.
            if isinstance(child, nn.Dropout) or name == "out_drop":
                setattr(parent, name, CheapDropout(getattr(child, "p", 0.0)).train(child.training))


def dropout_rate(encoder: nn.Module, rate: float | None) -> AbstractContextManager[None]:
    """Run the encoder at this rate throughout, or at its own rates if None."""
    if rate is None:
        return nullcontext()
    return _using([(module, name, rate) for module, name, _ in _current(encoder)])


def replaying_rates(encoder: nn.Module) -> tuple[AbstractContextManager[None], AbstractContextManager[None]]:
    """A `context_fn` for activation checkpointing, which would else recompute a pass at the rates of a later one."""
    return nullcontext(), _using(_current(encoder))


def _current(encoder: nn.Module) -> Rates:
    rates: Rates = []
    for module in encoder.modules():
        if isinstance(module, nn.Dropout):
            rates.append((module, "p", module.p))
        elif "attention_dropout" in vars(module):
            rates.append((module, "attention_dropout", module.attention_dropout))
    return rates


@contextmanager
def _using(rates: Rates) -> Iterator[None]:
    before = [(module, name, getattr(module, name)) for module, name, _ in rates]
    for module, name, rate in rates:
        setattr(module, name, rate)
    try:
        yield
    finally:
        for module, name, rate in before:
            setattr(module, name, rate)
