"""Run a model over many pairs without gradients: whole sentences, sorted by length, batched by tokens."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm.auto import tqdm

from .hardware import has_fast_bf16, packing_options, reuse_freed_memory, tokens_in_a_batch
from .packing import pack
from .passages import Passages
from .processing_sslre import moved

# Below this many tokens, casting the weights and compiling kernels costs more than bf16 saves.
_BF16_FROM_TOKENS = 4000


class Outputs(NamedTuple):
    logits: np.ndarray
    embeddings: np.ndarray


def run_model(
    model: Any,
    passages: Passages,
    pairs: np.ndarray | None = None,
    *,
    bf16: bool | None = None,
    max_tokens: int | None = None,
    share: tuple[int, int] = (0, 1),
    progress: str | None = None,
    margins: np.ndarray | None = None,
) -> Outputs:
    """Outputs for `pairs` (default: all), in their order.

    Args:
        bf16: The default is to use it for a large job on hardware where it is fast.
        max_tokens: The size of a batch. The default suits the device.
        share: (rank, processes). The other ranks' rows are left at zero, so that the ranks' outputs add up.
        progress: The title of a progress bar.
        margins: As for `pack`. A pair's outputs then depend a little on its sentence's other pairs.
    """
    pairs = np.arange(len(passages)) if pairs is None else pairs
    config, device = model.config, model.device
    if bf16 is None:
        bf16 = len(passages.tokens) >= _BF16_FROM_TOKENS and has_fast_bf16(device)
    batches = list(batches_by_tokens(passages, pairs, config.markers, max_tokens or tokens_in_a_batch(device)))
    logits = torch.zeros(len(pairs), config.num_labels, device=device)
    embeddings = torch.zeros(len(pairs), config.projection_size, device=device)
    rank, processes = share
    reuse_freed_memory()
    was_training = model.training
    model.eval()
    with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=bf16):
        for places in tqdm(batches[rank::processes], desc=progress, disable=not progress or rank > 0, leave=False):
            inputs = pack(passages, pairs[places], config.markers, margins=margins, **packing_options(device, bf16))
            output = model(**moved(inputs, device))
            index = torch.from_numpy(places).to(device, non_blocking=True)
            logits[index], embeddings[index] = output.logits.float(), output.embeddings.float()
    model.train(was_training)
    return Outputs(logits.cpu().numpy(), embeddings.cpu().numpy())


def batches_by_tokens(passages: Passages, pairs: np.ndarray, markers: str, max_tokens: int) -> Iterator[np.ndarray]:
    """Positions in `pairs`, longest passes first."""
    passes = passages.passes(pairs, markers)
    if not passes:
        return
    lengths = passages.length_of(pairs[[group[0] for group in passes]]) + [2 * len(group) for group in passes]
    batch: list[np.ndarray] = []
    tokens = 0
    for index in np.argsort(-lengths, kind="stable"):
        if batch and tokens + lengths[index] > max_tokens:
            yield np.concatenate(batch)
            batch, tokens = [], 0
        batch.append(passes[index])
        tokens += lengths[index]
    yield np.concatenate(batch)
