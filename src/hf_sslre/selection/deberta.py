"""DeBERTa scores every token against 512 relative positions. A short input can reach only a few of them."""

from functools import partial
from typing import Any

from torch import nn


def skip_unreachable_positions(model: nn.Module) -> None:
    """Same outputs, for much less work on single sentences. Other models are left as they are."""
    for module in model.modules():
        if hasattr(module, "pos_ebd_size"):
            module.register_forward_pre_hook(partial(_narrow, module.pos_ebd_size), with_kwargs=True)


def _narrow(full: int, module: nn.Module, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
    module.pos_ebd_size = reach = min(args[0].shape[1], full)
    return args, kwargs | {"rel_embeddings": kwargs["rel_embeddings"][full - reach : full + reach]}
