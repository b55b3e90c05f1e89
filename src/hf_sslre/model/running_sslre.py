"""Run a model over many pairs without gradients, in the precision and the batches that suit its device."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
import torch

from .attention_sslre import TextCache
from .batching_sslre import CPU_BATCH_TOKENS, Outputs, own_batches, zero_outputs
from .decisions_sslre import rule_out
from .packing_sslre import Passages, pack
from .processing_sslre import moved

# Below this many tokens, casting the weights and compiling kernels costs more than half precision saves.
_HALF_FROM_TOKENS = 4000
# Fetching outputs makes the device wait, and keeping them all takes three times their memory.
_BATCHES_KEPT_ON_DEVICE = 64


def run_model(
    model: Any,
    passages: Passages,
    pairs: np.ndarray | None = None,
    *,
    bf16: bool | None = None,
    fp16: bool = False,
    max_tokens: int | None = None,
    share: tuple[int, int] = (0, 1),
    progress: str | None = None,
    type_limits: bool = True,
    cache: TextCache | None = None,
) -> Outputs:
    """Outputs for `pairs` (default: all), in their order.

    Args:
        bf16, fp16: As for `half_dtype`.
        max_tokens: The size of a batch. The default suits the device.
        share: (rank, processes). The other ranks' rows are left at zero, so that the ranks' outputs add up.
        progress: The title of a progress bar.
        type_limits: Rule out the labels that the configuration's `type_limits` do not allow.
        cache: For passages that it holds, only the markers go through the encoder.
    """
    pairs = np.arange(len(passages)) if pairs is None else pairs
    config, device = model.config, model.device
    half = half_dtype(device, max(len(passages.tokens), cache.size if cache else 0), bf16, fp16)
    max_tokens, outputs = max_tokens or tokens_in_a_batch(device), zero_outputs(len(pairs), config)

    def run(places: np.ndarray) -> tuple[np.ndarray, torch.Tensor, torch.Tensor]:
        inputs = pack(passages, pairs[places], config.markers, **packing_options(device, half is not None))
        cached = {"cache": cache} if cache and _look_up(cache, passages, pairs[places], inputs, device) else {}
        output = model(**moved(inputs, device), **cached)
        return places, output.logits, output.embeddings

    with evaluating(model, half):
        results = map(run, own_batches(passages, pairs, config.markers, max_tokens, share, progress))
        while group := list(islice(results, _BATCHES_KEPT_ON_DEVICE)):
            batches, *tensors = zip(*group, strict=True)
            places = np.concatenate(batches)
            logits, embeddings = (torch.cat(parts).float().cpu().numpy() for parts in tensors)
            if type_limits:
                rule_out(logits, passages.types[pairs[places]], config)
            outputs.logits[places], outputs.embeddings[places] = logits, embeddings
    return outputs


def _look_up(cache: TextCache, passages: Passages, pairs: np.ndarray, inputs: dict, device: torch.device) -> bool:
    """Point the cache at the batch's tokens, if it holds all their passages."""
    distinct, of_pair = np.unique(passages.passage[pairs], return_inverse=True)
    firsts = np.array([cache.first_slots.get(passages.key_of(passage), -1) for passage in distinct])
    if firsts.min() < 0:
        return False
    heads, positions = inputs["marker_slots"][:, 0].numpy(), inputs["position_ids"].numpy()
    # Markers follow their text. The markers' own slots are overwritten, so any place will do for them.
    order = heads.argsort()
    next_pair = order[np.searchsorted(heads[order], np.arange(len(positions))).clip(max=len(order) - 1)]
    cache.slots = torch.from_numpy((firsts[of_pair[next_pair]] + positions).clip(max=cache.size - 1)).to(device)
    return True


def half_dtype(device: torch.device, tokens: int, bf16: bool | None = None, fp16: bool = False) -> torch.dtype | None:
    """None for fp32. If `bf16` is None, a large job gets bf16 where that is fast, and otherwise fp16 on CUDA."""
    if bf16 is None and not fp16 and tokens >= _HALF_FROM_TOKENS:
        bf16, fp16 = has_fast_bf16(device), device.type == "cuda"
    return torch.bfloat16 if bf16 else torch.float16 if fp16 else None


@contextmanager
def evaluating(model: Any, half: torch.dtype | None) -> Iterator[None]:
    was_training = model.training
    model.eval()
    try:
        with torch.no_grad(), torch.autocast(model.device.type, half or torch.bfloat16, enabled=half is not None):
            yield
    finally:
        model.train(was_training)


def has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def packing_options(device: torch.device, half_precision: bool) -> dict[str, Any]:
    """On a GPU, kernel launches cost more than padding. Half-precision kernels are fastest on few, aligned shapes."""
    multiple, block_cost = (32, 4096) if device.type == "cpu" else (64, 2**20)
    return {"pad_to_multiple_of": multiple if half_precision else 1, "block_cost": block_cost}


def tokens_in_a_batch(device: torch.device) -> int:
    return CPU_BATCH_TOKENS if device.type == "cpu" else 32768
