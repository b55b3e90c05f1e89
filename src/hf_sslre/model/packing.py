"""Pairs as one row of tokens without padding.

The dense layers run on that row. Only attention sees padding: passes of similar length form a *block*, and
`token_slots` says where each token lies when the blocks are laid end to end.
"""

from typing import Any, NamedTuple

import numpy as np
import torch

from .passages import Passages

# In `block_owners`, a floating marker holds its pair's number, and the other slots hold one of these.
TEXT, PADDING = -1, -2
_MAX_ENTITY_TOKENS = 16


class _Pass(NamedTuple):
    tokens: np.ndarray
    positions: np.ndarray
    owners: np.ndarray
    pairs: np.ndarray  # Places in the batch.
    markers: np.ndarray  # [pairs, roles] places in `tokens`: head, tail, then the closing ones if inline.


def pack(
    passages: Passages,
    pairs: np.ndarray,
    markers: str,
    *,
    pad_to_multiple_of: int = 1,
    block_cost: int | None = 4096,
    margins: np.ndarray | None = None,
) -> dict[str, Any]:
    """The model's inputs for `pairs`. Its outputs come in the same order.

    Args:
        pad_to_multiple_of: Rounds the number of tokens up, for kernels that are compiled for each shape.
        block_cost: The attention cells of padding that one more block must save. None gives a single block.
        margins: [passages, 3] to train on less text: the tokens to keep before a pair, after it, and inward from each
            entity. The kept tokens keep their position ids.
    """
    build = _floating if markers == "floating" else _inline
    passes = []
    for group in passages.passes(pairs, markers):
        passage, spans = passages.passage[pairs[group[0]]], passages.spans[pairs[group]]
        whole = build(passages.tokens_of(passage), spans, group)
        passes.append(whole if margins is None else _trimmed(whole, spans, *margins[passage]))
    roles = 2 if markers == "floating" else 4
    total = sum(len(one.tokens) for one in passes)
    # A process with no pairs must still run the encoder, to take part in the exchange of gradients.
    if filler := -total % pad_to_multiple_of if total else 1:
        zeros = np.zeros(filler, np.int64)
        passes.append(_Pass(zeros, zeros, zeros + TEXT, zeros[:0], np.zeros((0, roles), np.int64)))
    passes.sort(key=lambda one: -len(one.tokens))

    marker_slots = np.zeros((len(pairs), roles), np.int64)
    offset = 0
    for one in passes:
        marker_slots[one.pairs] = one.markers + offset
        offset += len(one.tokens)
    blocks = [_padded_owners(block) for block in _blocks(passes, block_cost)]
    arrays = {
        "input_ids": np.concatenate([one.tokens for one in passes]),
        "position_ids": np.concatenate([one.positions for one in passes]),
        "entity_ids": _entity_ids(passages, pairs),
        "marker_slots": marker_slots,
        "token_slots": np.flatnonzero(np.concatenate([block.ravel() for block in blocks]) != PADDING),
    }
    inputs: dict[str, Any] = {name: torch.from_numpy(values.astype(np.int64)) for name, values in arrays.items()}
    return inputs | {"block_owners": [torch.from_numpy(block) for block in blocks]}


def _floating(tokens: np.ndarray, spans: np.ndarray, pairs: np.ndarray) -> _Pass:
    length, count = len(tokens), 2 * len(pairs)
    return _Pass(
        np.concatenate([tokens, np.zeros(count, tokens.dtype)]),
        np.concatenate([np.arange(length), spans[:, :, 0].ravel()]),
        np.concatenate([np.full(length, TEXT), pairs.repeat(2)]),
        pairs,
        np.arange(length, length + count).reshape(-1, 2),
    )


def _inline(tokens: np.ndarray, spans: np.ndarray, pairs: np.ndarray) -> _Pass:
    before = spans[0].T.ravel()
    # Where one entity ends and the other begins, the closing marker goes first.
    order = np.lexsort(([1, 1, 0, 0], before))
    length = len(tokens) + 4
    places = before + np.argsort(order)
    return _Pass(np.insert(tokens, before[order], 0), np.arange(length), np.full(length, TEXT), pairs, places[None])


def _trimmed(whole: _Pass, spans: np.ndarray, before: int, after: int, inward: int) -> _Pass:
    places = np.arange(len(whole.tokens) - whole.markers.size)
    start, end = spans[..., :1], spans[..., 1:]
    around = (places >= start.min(axis=1) - before) & (places < end.max(axis=1) + after)
    near = ((places >= start - inward) & (places < end + inward)).any(axis=1)
    text = (around & near).any(axis=0)
    text[[0, -1]] = True  # The special tokens.
    kept = np.ones(len(whole.tokens), bool)
    kept[np.delete(np.arange(len(kept)), whole.markers)] = text
    markers = kept.cumsum()[whole.markers] - 1
    return _Pass(whole.tokens[kept], whole.positions[kept], whole.owners[kept], whole.pairs, markers)


def _blocks(passes: list[_Pass], block_cost: int | None) -> list[list[_Pass]]:
    """Split passes, longest first, wherever that saves the most padding, until a split is not worth its cost."""
    cells = np.array([len(one.tokens) for one in passes]) ** 2
    saved = (cells[0] - cells) * np.arange(len(passes), 0, -1)
    if block_cost is None or saved.max() <= block_cost:
        return [passes]
    cut = int(saved.argmax())
    return _blocks(passes[:cut], block_cost) + _blocks(passes[cut:], block_cost)


def _padded_owners(block: list[_Pass]) -> np.ndarray:
    owners = np.full((len(block), len(block[0].owners)), PADDING, np.int64)
    for row, one in zip(owners, block, strict=True):
        row[: len(one.owners)] = one.owners
    return owners


def _entity_ids(passages: Passages, pairs: np.ndarray) -> np.ndarray:
    """[pairs, head and tail, tokens], padded with -1."""
    spans = passages.spans[pairs] + passages.starts[passages.passage[pairs], None, None]
    start, end = spans[..., :1], spans[..., 1:]
    places = start + np.arange(min((end - start).max(initial=1), _MAX_ENTITY_TOKENS))
    return np.where(places < end, passages.tokens[np.minimum(places, end - 1)], -1)
