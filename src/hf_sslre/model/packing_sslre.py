"""Tokenise rows, storing each sentence once, and pack pairs into the model's unpadded inputs."""

import logging
import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from .errors_sslre import SSLREError
from .spans_sslre import Span

logger = logging.getLogger(__name__)

# Attention is quadratic in the markers, so a crowded sentence is encoded once for each this many pairs.
MAX_PAIRS_IN_A_PASS = 64
MAX_ENTITY_TOKENS = 16
# In `block_owners`, a floating marker holds its pair's number, and the other slots hold one of these.
TEXT, PADDING = -1, -2
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Passages:
    """Tokenised pairs. A passage is a text, or a window of it, between the tokenizer's special tokens."""

    tokens: np.ndarray  # All passages, end to end.
    starts: np.ndarray  # [passages + 1] where each begins in `tokens`.
    passage: np.ndarray  # [pairs] the passage that holds each pair.
    spans: np.ndarray  # [pairs, head and tail, start and end] in tokens of that passage.
    types: np.ndarray  # [pairs, head and tail] entity type ids; 0 if absent or unknown.

    @classmethod
    def without_pairs(cls, tokens: np.ndarray, starts: np.ndarray) -> "Passages":
        """Each passage gets one placeholder pair on its closing token, so that it can be packed."""
        count, spans = len(starts) - 1, np.diff(starts)[:, None, None] + np.array([[-1, 0], [-1, 0]])
        return cls(tokens, starts, np.arange(count), spans, np.zeros((count, 2), np.int64))

    def __len__(self) -> int:
        return len(self.passage)

    def token_places(self, passages: np.ndarray) -> np.ndarray:
        return np.concatenate([np.arange(self.starts[passage], self.starts[passage + 1]) for passage in passages])

    def tokens_of(self, passage: int) -> np.ndarray:
        return self.tokens[self.starts[passage] : self.starts[passage + 1]]

    def key_of(self, passage: int) -> bytes:
        """Equal for passages with the same tokens."""
        return self.tokens_of(passage).astype(np.int32).tobytes()

    def length_of(self, pairs: np.ndarray) -> np.ndarray:
        return self.starts[self.passage[pairs] + 1] - self.starts[self.passage[pairs]]

    def pass_numbers(self, pairs: np.ndarray, markers: str) -> np.ndarray:
        """For each of `pairs`, the pass through the encoder that serves it, counting from 0."""
        numbers = np.arange(len(pairs))
        if markers != "inline":
            order = np.argsort(self.passage[pairs], kind="stable")
            passage = self.passage[pairs[order]]
            numbers[order] = ((numbers - np.searchsorted(passage, passage)) % MAX_PAIRS_IN_A_PASS == 0).cumsum() - 1
        return numbers

    def passes(self, pairs: np.ndarray, markers: str) -> list[np.ndarray]:
        """Positions in `pairs`, in groups that share one pass."""
        numbers = self.pass_numbers(pairs, markers)
        order, ends = np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum().tolist()
        return [order[start:end] for start, end in pairwise([0, *ends])]


def type_numbers(entity_types: Sequence[str] | None) -> dict[str, int]:
    """The id of each case-folded type, from 1."""
    return {name.casefold(): number for number, name in enumerate(entity_types or (), start=1)}


def tokenise(
    rows: Iterable[Mapping[str, Any]], tokenizer: Any, max_text_length: int, entity_types: Sequence[str] | None = None
) -> Passages:
    types, type_ids = array("i"), type_numbers(entity_types)
    tokens, starts, passage, spans = array("i"), array("q", [0]), array("i"), array("i")
    seen: dict[tuple[str, tuple[Span, ...]], int] = {}
    opening, closing = special_ids(tokenizer)
    remaining = iter(rows)
    while chunk := list(islice(remaining, _ROWS_AT_ONCE)):
        encoded = encode_texts(list(dict.fromkeys(row["text"] for row in chunk)), tokenizer)
        for row in chunk:
            ids, token_starts, token_ends = encoded[row["text"]]
            pair = [_token_span(_characters(row, side, len(passage)), token_starts, token_ends) for side in "ht"]
            pieces = window(len(ids), pair[0], pair[1], max_text_length)
            if (index := seen.get((row["text"], pieces))) is None:
                index = seen[row["text"], pieces] = len(seen)
                tokens.extend([opening, *(token for start, end in pieces for token in ids[start:end]), closing])
                starts.append(len(tokens))
            passage.append(index)
            for span in pair:
                spans.extend(_within(pieces, span))
            names = (row[side].get("type") for side in "ht")
            types.extend(0 if name is None else type_ids.get(str(name).casefold(), 0) for name in names)
    by_pair = np.asarray(passage), np.asarray(spans).reshape(-1, 2, 2), np.asarray(types).reshape(-1, 2)
    return Passages(np.asarray(tokens), np.asarray(starts), *by_pair)


def report_windows(rows: Sequence[Mapping[str, Any]], passages: Passages, tokenizer: Any, limit: int) -> None:
    # A window holds more than half of the limit, so only those texts need measuring.
    long = np.flatnonzero(passages.length_of(np.arange(len(rows))) > limit // 2).tolist()
    texts = [rows[index]["text"] for index in long]
    encoded = encode_texts(list(set(texts)), tokenizer) if texts else {}
    if count := sum(len(encoded[text][0]) > limit for text in texts):
        logger.warning(
            "For %d of %d pairs the text has over %d tokens, so the model read that many around the two entities.",
            *(count, len(rows), limit),
        )


def special_ids(tokenizer: Any) -> tuple[int, int]:
    """The tokens that open and close a passage."""
    opening = tokenizer.bos_token_id if tokenizer.cls_token_id is None else tokenizer.cls_token_id
    closing = tokenizer.eos_token_id if tokenizer.sep_token_id is None else tokenizer.sep_token_id
    if opening is None or closing is None:
        raise SSLREError("this tokenizer has no tokens to open and close a text: set its cls_token and sep_token")
    return opening, closing


def window(length: int, head: Span, tail: Span, room: int) -> tuple[Span, ...]:
    """The one or two stretches of a text to keep. They depend on this pair alone, and hold both entities' starts."""
    if length <= room:
        return ((0, length),)
    (low, first_end), (second_start, second_end) = sorted((head, tail))
    high = max(first_end, second_end)
    if high - low <= room or second_start - low < room // 2:
        start = _centred(low, high, room, length)
        # Snapping to a grid lets nearby pairs share a window.
        step = max(room // 4, 1)
        snapped = min(round(start / step) * step, length - room)
        margin = room // 8
        if snapped <= max(low - margin, 0) and min(high + margin, length) <= snapped + room:
            start = snapped
        return ((start, start + room),)
    half = room // 2
    first = min(_centred(low, first_end, half, length), second_start - half)
    second = max(_centred(second_start, second_end, half, length), first + half)
    return (first, first + half), (second, min(second + half, length))


def _centred(start: int, end: int, room: int, length: int) -> int:
    return max(0, min(start - max(room - (end - start), 0) // 2, length - room))


def _within(pieces: tuple[Span, ...], span: Span) -> Span:
    offset = 1  # The opening special token.
    for start, end in pieces:
        if span[0] < end:
            break
        offset += end - start
    return offset + span[0] - start, offset + min(span[1], end) - start


def encode_texts(texts: list[str], tokenizer: Any) -> dict[str, tuple[list[int], list[int], list[int]]]:
    """Each text's token ids, their starts and their ends."""
    if not tokenizer.is_fast:
        return {text: _encode_by_word(text, tokenizer) for text in texts}
    # A "[SEP]" that the user typed is text.
    batch = tokenizer(
        texts, add_special_tokens=False, split_special_tokens=True, return_attention_mask=False, verbose=False
    )
    encoded = {}
    for text, encoding in zip(texts, batch.encodings, strict=True):
        offsets = encoding.offsets or [(0, len(text))]
        ids = encoding.ids or [tokenizer.unk_token_id]
        encoded[text] = ids, [start for start, _ in offsets], [end for _, end in offsets]
    return encoded


def _encode_by_word(text: str, tokenizer: Any) -> tuple[list[int], list[int], list[int]]:
    """A slow tokenizer gives no offsets. A piece that is not spelled in its word gets the rest of that word."""
    ids, starts, ends = [], [], []
    for word in re.finditer(r"\S+", text):
        place = word.start()
        for piece in tokenizer.tokenize(word[0], split_special_tokens=True):
            letters = piece.removesuffix("@@").removesuffix("</w>").removeprefix("##").removeprefix("▁").lower()
            spelled = letters and text[place : place + len(letters)].lower() == letters
            ids.append(tokenizer.convert_tokens_to_ids(piece))
            starts.append(min(place, word.end() - 1))
            place += len(letters) if spelled else 0
            ends.append(place if spelled else word.end())
    # Offsets are searched, so they must not fall.
    ends = np.minimum.accumulate(ends[::-1])[::-1].tolist() if ends else []
    return (ids, starts, ends) if ids else ([tokenizer.unk_token_id], [0], [len(text)])


def _characters(row: Mapping[str, Any], side: str, index: int) -> Span:
    start, end = row[side]["pos"]
    if not 0 <= start < end <= len(row["text"]):
        raise SSLREError(
            f"row {index + 1}: field '{side}.pos': [{start}, {end}] is no span of its {len(row['text'])} characters"
        )
    return start, end


def _token_span(characters: Span, token_starts: list[int], token_ends: list[int]) -> Span:
    """Every token that the characters touch; the next one if the tokenizer dropped them all."""
    first = min(bisect_right(token_ends, characters[0]), len(token_ends) - 1)
    return first, max(bisect_left(token_starts, characters[1]), first + 1)


class _Tokens(NamedTuple):
    ids: np.ndarray
    positions: np.ndarray
    owners: np.ndarray
    passes: np.ndarray


def pack(passages: Passages, pairs: np.ndarray, markers: str, **options: Any) -> dict[str, Any]:
    """`pack_arrays`, as tensors."""
    from torch import from_numpy  # An export runs without it.

    arrays = pack_arrays(passages, pairs, markers, **options)
    blocks = list(map(from_numpy, arrays.pop("block_owners")))
    return {name: from_numpy(values) for name, values in arrays.items()} | {"block_owners": blocks}


def pack_arrays(
    passages: Passages,
    pairs: np.ndarray,
    markers: str,
    *,
    pad_to_multiple_of: int = 1,
    block_cost: int | None = 4096,
    margins: np.ndarray | None = None,
    typed: np.ndarray | None = None,
) -> dict[str, Any]:
    """The model's inputs for `pairs`. Its outputs come in the same order.

    Args:
        pad_to_multiple_of: Rounds the number of tokens up, for kernels that are compiled for each shape. The blocks'
            widths are rounded too, to at most a multiple of 8.
        block_cost: The attention cells of padding that one more block must save. None gives a single block.
        margins: [passages, 3] to train on less text: the tokens to keep before a pair, after it, and inward from each
            entity. The kept tokens keep their position ids.
        typed: A mask over all of the passages' pairs. Where it is False, the model is not told the entity types.
    """
    pass_of, spans = passages.pass_numbers(pairs, markers), passages.spans[pairs]
    text = _text(passages, pairs, pass_of, margins)
    text, marks = (_floating if markers == "floating" else _inline)(text, spans, pass_of)
    total = len(text.ids) + len(marks.ids)
    # A process with no pairs must still run the encoder, to take part in the exchange of gradients.
    zeros = np.zeros(-total % pad_to_multiple_of if total else 1, np.int64)
    filler = _Tokens(zeros, zeros, zeros + TEXT, zeros + pass_of.max(initial=-1) + 1)
    tokens = _Tokens(*map(np.concatenate, zip(marks, text, filler, strict=True)))

    lengths = np.bincount(tokens.passes)
    # The longest pass comes first. In a pass, floating markers follow the text.
    order = np.lexsort(
        (tokens.positions * (tokens.owners == TEXT), tokens.owners, tokens.passes, -lengths[tokens.passes])
    )
    lengths = np.sort(lengths)[::-1]
    widths = _fitting_widths(lengths + -lengths % min(pad_to_multiple_of, 8), block_cost)
    token_slots = np.arange(len(order)) + np.repeat((widths - lengths).cumsum() - (widths - lengths), lengths)
    arrays = {
        "input_ids": tokens.ids[order],
        "position_ids": tokens.positions[order],
        "entity_ids": _entity_ids(passages, pairs),
        "type_ids": passages.types[pairs] * (1 if typed is None else typed[pairs, None]),
        "marker_slots": np.argsort(order)[: len(marks.ids)].reshape(len(pairs), 2 if markers == "floating" else 4),
        "token_slots": token_slots,
    }
    inputs: dict[str, Any] = {name: values.astype(np.int64) for name, values in arrays.items()}
    return inputs | {"block_owners": _blocks(tokens.owners[order], token_slots, widths)}


def _text(passages: Passages, pairs: np.ndarray, pass_of: np.ndarray, margins: np.ndarray | None) -> _Tokens:
    firsts = pairs[np.unique(pass_of, return_index=True)[1]]
    lengths = passages.length_of(firsts)
    starts, passes = lengths.cumsum() - lengths, np.repeat(np.arange(len(firsts)), lengths)
    positions = np.arange(len(passes)) - starts[passes]
    ids = passages.tokens[passages.starts[passages.passage[firsts]][passes] + positions]
    text = _Tokens(ids, positions, np.full(len(ids), TEXT), passes)
    if margins is None:
        return text
    near = _near(passages.spans[pairs], margins[passages.passage[pairs]], lengths[pass_of])
    opened, closed = (np.bincount((ends + starts[pass_of, None]).ravel(), minlength=len(ids) + 1) for ends in near)
    kept = (opened - closed).cumsum()[:-1] > 0
    kept[starts] = kept[starts + lengths - 1] = True  # The special tokens.
    return _Tokens(*(values[kept] for values in text))


def _near(spans: np.ndarray, margins: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[pairs, head and tail] the start and the end of the text to keep around each entity."""
    start, end = spans[..., 0], spans[..., 1]
    before, after, inward = margins.T[..., None]
    low = np.maximum(start - inward, start.min(axis=1, keepdims=True) - before)
    high = np.minimum(end + inward, end.max(axis=1, keepdims=True) + after)
    return np.maximum(low, 0), np.minimum(high, lengths[:, None])


def _floating(text: _Tokens, spans: np.ndarray, pass_of: np.ndarray) -> tuple[_Tokens, _Tokens]:
    owners = np.arange(len(spans)).repeat(2)
    return text, _Tokens(np.zeros_like(owners), spans[:, :, 0].ravel(), owners, pass_of[owners])


def _inline(text: _Tokens, spans: np.ndarray, pass_of: np.ndarray) -> tuple[_Tokens, _Tokens]:
    """Each pair is its own pass. Its markers are the head's, the tail's, and then their closing ones."""
    before = spans.transpose(0, 2, 1).reshape(-1, 4)
    # Where one entity ends and the other begins, the closing marker goes first.
    ranks = np.argsort(np.argsort(2 * before + [1, 1, 0, 0], kind="stable"))
    passes = pass_of.repeat(4)
    marks = _Tokens(np.zeros_like(passes), (before + ranks).ravel(), np.full(len(passes), TEXT), passes)
    shifts = (before[text.passes] <= text.positions[:, None]).sum(axis=1)
    return text._replace(positions=text.positions + shifts), marks


def _fitting_widths(lengths: np.ndarray, block_cost: int | None) -> np.ndarray:
    """Split passes, longest first, wherever that saves the most padding, until a split is not worth its cost."""
    saved = (lengths[0] ** 2 - lengths**2) * np.arange(len(lengths), 0, -1)
    if block_cost is None or saved.max() <= block_cost:
        return np.full(len(lengths), lengths[0])
    return np.concatenate([_fitting_widths(part, block_cost) for part in np.split(lengths, [saved.argmax()])])


def _blocks(owners: np.ndarray, token_slots: np.ndarray, widths: np.ndarray) -> list[np.ndarray]:
    slots = np.full(widths.sum(), PADDING, np.int64)
    slots[token_slots] = owners
    widths, counts = (values[::-1] for values in np.unique(widths, return_counts=True))
    parts = np.split(slots, (widths * counts).cumsum()[:-1])
    return [part.reshape(-1, width) for part, width in zip(parts, widths, strict=True)]


def _entity_ids(passages: Passages, pairs: np.ndarray) -> np.ndarray:
    """[pairs, head and tail, tokens], padded with -1."""
    spans = passages.spans[pairs] + passages.starts[passages.passage[pairs], None, None]
    start, end = spans[..., :1], spans[..., 1:]
    places = start + np.arange(min((end - start).max(initial=1), MAX_ENTITY_TOKENS))
    return np.where(places < end, passages.tokens[np.minimum(places, end - 1)], -1)
