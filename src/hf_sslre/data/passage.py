"""A record as a format understands it, before its entities are placed in the text."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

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
