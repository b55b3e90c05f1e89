"""Text and character spans, as tokens and token spans. A sentence is stored once, whatever its number of pairs."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

import numpy as np

from .errors import ModelError

# Attention is quadratic in the markers, so a crowded sentence is encoded once for each this many pairs.
MAX_PAIRS_IN_A_PASS = 64
_ROWS_AT_ONCE = 4096

Span = tuple[int, int]


@dataclass(frozen=True)
class Passages:
    """Tokenised pairs. A passage is a text, or a window of it, between the tokenizer's special tokens."""

    tokens: np.ndarray  # All passages, end to end.
    starts: np.ndarray  # [passages + 1] where each begins in `tokens`.
    passage: np.ndarray  # [pairs] the passage that holds each pair.
    spans: np.ndarray  # [pairs, head and tail, start and end] in tokens of that passage.

    def __len__(self) -> int:
        return len(self.passage)

    def tokens_of(self, passage: int) -> np.ndarray:
        return self.tokens[self.starts[passage] : self.starts[passage + 1]]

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


def tokenise(rows: Iterable[Mapping[str, Any]], tokenizer: Any, max_text_length: int) -> Passages:
    tokens, starts, passage, spans = array("i"), array("q", [0]), array("i"), array("i")
    seen: dict[tuple[str, tuple[Span, ...]], int] = {}
    opening, closing = tokenizer.cls_token_id, tokenizer.sep_token_id
    remaining = iter(rows)
    while chunk := list(islice(remaining, _ROWS_AT_ONCE)):
        encoded = _encode(list(dict.fromkeys(row["text"] for row in chunk)), tokenizer)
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
    return Passages(np.asarray(tokens), np.asarray(starts), np.asarray(passage), np.asarray(spans).reshape(-1, 2, 2))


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


def _encode(texts: list[str], tokenizer: Any) -> dict[str, tuple[list[int], list[int], list[int]]]:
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


def _characters(row: Mapping[str, Any], side: str, index: int) -> Span:
    start, end = row[side]["pos"]
    if not 0 <= start < end <= len(row["text"]):
        raise ModelError(
            f"row {index + 1}: field '{side}.pos': [{start}, {end}] is no span of its {len(row['text'])} characters"
        )
    return start, end


def _token_span(characters: Span, token_starts: list[int], token_ends: list[int]) -> Span:
    """Every token that the characters touch; the next one if the tokenizer dropped them all."""
    first = min(bisect_right(token_ends, characters[0]), len(token_ends) - 1)
    return first, max(bisect_left(token_starts, characters[1]), first + 1)
