"""A record as a format understands it, before its entities are placed in the text."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from hf_sslre.data.names import is_whole_words
from hf_sslre.data.rows import FieldError, brief

Span = tuple[int, int]
_TOKEN = re.compile(r"[^ \t\r\n]+")  # A no-break space holds a token together.


@dataclass(eq=False, slots=True)
class Mention:
    """An entity, known by its name, by offsets in the file's own way of counting, or by both."""

    column: str
    name: str | None = None
    start: int | None = None
    end: int | None = None
    details: dict[str, Any] = field(default_factory=dict)


Pair = tuple[Mention, Mention, str | list[str] | None]


@dataclass(eq=False)
class Passage:
    text: str
    pairs: list[Pair]
    other_columns: dict[str, Any]
    tokens: list[str] | None = None
    # Set by formats that list a text's entities, and so imply that the pairs left out are unrelated.
    entities: list[Mention] | None = None
    underscores_join_names: bool = False

    def has_offsets(self) -> bool:
        mentions = (*(mention for head, tail, _ in self.pairs for mention in (head, tail)), *(self.entities or ()))
        return any(mention.start is not None for mention in mentions)

    @cached_property
    def token_spans(self) -> list[Span]:
        if self.tokens is None:
            return [token.span() for token in _TOKEN.finditer(self.text)]
        spans, end = [], 0
        for token in self.tokens:
            token = token.strip()
            start = self.text.find(token, end)
            if start < 0:
                raise FieldError("tokens", f"{brief(token)} is not in the text")
            end = start + len(token)
            spans.append((start, end))
        return spans


_IGNORED = re.compile(r"[\s_\u0300-\u036f]+")
_ACCENTS = re.compile(r"[\u0300-\u036f]*")


def folded(text: str) -> str:
    """Without case, accents, spaces and underscores, in which names and their mentions often differ."""
    return _IGNORED.sub("", unicodedata.normalize("NFKD", text.casefold())).replace("’", "'")


def occurrences(text: str, name: str) -> list[Span]:
    """The name as whole words; failing that, as whole words when folded; failing that, inside longer words."""
    exact = list(_find_all(text, name.strip()))
    return (
        [span for span in exact if is_whole_words(text, *span)]
        or [span for span in _folded_occurrences(text, name) if is_whole_words(text, *span)]
        or exact
    )


def closest_pair(heads: list[Span], tails: list[Span]) -> tuple[Span, Span]:
    """The two occurrences nearest each other, the earliest on a tie. They overlap only if there is no other way."""
    if len(heads) == len(tails) == 1:
        return heads[0], tails[0]
    starts, ends = [start for start, _ in tails], [end for _, end in tails]
    apart = []
    for head in heads:
        if (after := bisect_left(starts, head[1])) < len(tails):
            apart.append((starts[after] - head[1], head, tails[after]))
        if (before := bisect_left(ends, head[0] + 1) - 1) >= 0:
            apart.append((head[0] - ends[before], head, tails[before]))
    return min(apart)[1:] if apart else (heads[0], tails[0])


def _find_all(text: str, name: str) -> Iterator[Span]:
    start = text.find(name) if name else -1
    while start >= 0:
        yield start, start + len(name)
        start = text.find(name, start + len(name))


def _folded_occurrences(text: str, name: str) -> Iterator[Span]:
    searchable, origins = _folded_with_origins(text)
    for start, end in _find_all(searchable, folded(name)):
        yield origins[start], _ACCENTS.match(text, origins[end - 1] + 1).end()  # type: ignore[union-attr]


@lru_cache(maxsize=1)
def _folded_with_origins(text: str) -> tuple[str, list[int]]:
    spelling = {character: folded(character) for character in set(text)}
    origins = [index for index, character in enumerate(text) for _ in spelling[character]]
    return "".join(map(spelling.__getitem__, text)), origins
