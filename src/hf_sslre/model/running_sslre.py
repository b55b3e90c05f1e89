"""Run a model over many pairs without gradients: whole sentences, sorted by length, batched by tokens."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from tqdm.auto import tqdm

from .attention_sslre import TextCache
from .decisions_sslre import IMPOSSIBLE, allowed_labels
from .packing_sslre import Passages, pack
from .processing_sslre import moved

# Below this many tokens, casting the weights and compiling kernels costs more than half precision saves.
_HALF_FROM_TOKENS = 4000
# The rows of one sentence lie scattered through a file, and share an encoder pass only if they share a chunk.
PAIRS_IN_A_CHUNK = 50_000
_CHARACTERS_IN_A_CHUNK = 20_000_000

T = TypeVar("T")


class Outputs(NamedTuple):
    logits: np.ndarray
    embeddings: np.ndarray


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
    batches = list(batches_by_tokens(passages, pairs, config.markers, max_tokens or tokens_in_a_batch(device)))
    rank, processes = share
    batches, results = batches[rank::processes], []
    with evaluating(model, half):
        for places in tqdm(batches, desc=progress, disable=not progress or rank > 0, leave=False):
            inputs = pack(passages, pairs[places], config.markers, **packing_options(device, half is not None))
            cached = {"cache": cache} if cache and _look_up(cache, passages, pairs[places], inputs, device) else {}
            output = model(**moved(inputs, device), **cached)
            results.append((output.logits, output.embeddings))  # They stay on the device, which need not wait.
    outputs = Outputs(*(np.zeros((len(pairs), n), np.float32) for n in (config.num_labels, config.projection_size)))
    if batches:
        places = np.concatenate(batches)
        logits, embeddings = (torch.cat(parts).float().cpu().numpy() for parts in zip(*results, strict=True))
        if type_limits and config.type_limits:
            logits[~allowed_labels(config)[*passages.types[pairs[places]].T]] = IMPOSSIBLE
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
    """For prediction: what stays in a CPU's cache, or what fills a GPU."""
    return 1024 if device.type == "cpu" else 32768


def chunks(
    items: Iterable[T], size_of: Callable[[T], tuple[int, int]], max_pairs: int | None = None
) -> Iterator[list[T]]:
    """Lists of items, in order. `size_of` gives an item's number of pairs and of characters."""
    chunk: list[T] = []
    pairs = characters = 0
    for item in items:
        chunk.append(item)
        more_pairs, more_characters = size_of(item)
        pairs, characters = pairs + max(more_pairs, 1), characters + more_characters
        if pairs >= (max_pairs or PAIRS_IN_A_CHUNK) or characters >= _CHARACTERS_IN_A_CHUNK:
            yield chunk
            chunk, pairs, characters = [], 0, 0
    if chunk:
        yield chunk
