"""Cut a stream into pieces that fit in memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

# The rows of one sentence lie scattered through a file, and share an encoder pass only if they share a chunk.
PAIRS_IN_A_CHUNK = 50_000
_CHARACTERS_IN_A_CHUNK = 20_000_000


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
