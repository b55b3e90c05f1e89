"""Many pairs in batches of whole sentences, sorted by length, and their outputs back in order. Needs no PyTorch."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from tqdm.auto import tqdm

from .packing_sslre import Passages
from .settings_sslre import Settings

CPU_BATCH_TOKENS = 1024  # What stays in the cache.
# The rows of one sentence lie scattered through a file, and share an encoder pass only if they share a chunk.
PAIRS_IN_A_CHUNK = 50_000
_CHARACTERS_IN_A_CHUNK = 20_000_000


class Outputs(NamedTuple):
    logits: np.ndarray
    embeddings: np.ndarray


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


def own_batches(
    passages: Passages, pairs: np.ndarray, markers: str, max_tokens: int, share: tuple[int, int], progress: str | None
) -> Iterable[np.ndarray]:
    """This process's batches. `share` and `progress` are as for `run_model`."""
    rank, processes = share
    batches = list(batches_by_tokens(passages, pairs, markers, max_tokens))[rank::processes]
    return tqdm(batches, desc=progress, disable=not progress or rank > 0, leave=False)


def zero_outputs(pairs: int, config: Settings) -> Outputs:
    return Outputs(*(np.zeros((pairs, width), np.float32) for width in (config.num_labels, config.projection_size)))


def chunks[T](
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
