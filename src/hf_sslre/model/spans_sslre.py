"""The pipeline's inputs, as rows: a text with a head and a tail, or with a list of entities."""

import re
import reprlib
from collections.abc import Iterable, Mapping
from itertools import permutations, product
from typing import Any, NamedTuple

from .errors_sslre import SSLREError

_MAX_ENTITIES = 100
_MAX_OCCURRENCES = 1_000
# From Thai onwards, most scripts put no space between words.
_SPACED_LETTER = r"[^\W\u0e00-\u1dff\u2000-\U0010ffff]"
_INSIDE_WORD = re.compile(f"(?<={_SPACED_LETTER}){_SPACED_LETTER}")

Entity = dict[str, Any]


class Question(NamedTuple):
    rows: list[dict[str, Any]]  # What the model reads.
    pairs: list[tuple[Entity, Entity]]  # For each row, the head and the tail as the answer shows them.
    one_pair: bool = False  # The user named the pair, so "no relation" is an answer too.


def is_bare(given: Mapping[str, Any]) -> bool:
    return all(given.get(key) is None for key in ("head", "h", "tail", "t", "entities"))


def question_from(given: Mapping[str, Any]) -> Question:
    text = given["text"]
    head, tail = (given.get(key[0]) if given.get(key) is None else given[key] for key in ("head", "tail"))
    if head is None and tail is None:
        pairs = [_nearest(*pair) for pair in permutations(_distinct_entities(given["entities"], text), 2)]
    else:
        pairs = [_nearest(_mentions(head, text, "head"), _mentions(tail, text, "tail"))]
    return Question([{"text": text, "h": h, "t": t} for h, t in pairs], pairs, one_pair=head is not None)


def _distinct_entities(entities: Any, text: str) -> list[list[Entity]]:
    if isinstance(entities, str | Mapping) or not isinstance(entities, Iterable):
        raise SSLREError(f"field 'entities': expected a list, not {reprlib.repr(entities)}")
    distinct: dict[tuple[int, ...], list[Entity]] = {}
    for entity in entities:
        mentions = _mentions(entity, text, "entities")
        distinct.setdefault(tuple(mentions[0]["pos"]), mentions)
        if len(distinct) > _MAX_ENTITIES:
            raise SSLREError(f"field 'entities': the limit is {_MAX_ENTITIES} in one text, so split it into sentences")
    return list(distinct.values())


def _mentions(entity: Any, text: str, field: str) -> list[Entity]:
    """Where an entity stands. It is a name, [start, end], or a dict with `name`, `pos`, or `start` and `end`."""
    if not isinstance(entity, Mapping):
        entity = {"name" if isinstance(entity, str) else "pos": entity}
    given = {key: value for key, value in entity.items() if value is not None}
    name = given.get("name", given.get("text"))
    pos = (given["start"], given.get("end")) if "start" in given else given.get("pos")
    if pos is not None:
        spans = [_checked_span(pos, name, text, field)]
    elif isinstance(name, str) and name.strip():
        spans = _occurrences(name, text, field)
    else:
        raise SSLREError(f"field {field!r}: expected a name or [start, end], not {reprlib.repr(name)}")
    details = {"id": given.get("id"), "type": given.get("type", given.get("entity_group"))}
    details = {key: value for key, value in details.items() if value is not None}
    return [{"name": text[start:end], "pos": [start, end], **details} for start, end in spans]


def _checked_span(pos: Any, name: Any, text: str, field: str) -> tuple[int, int]:
    try:
        start, end = (offset.__index__() for offset in pos)
    except (TypeError, ValueError, AttributeError):
        raise SSLREError(f"field {field!r}: expected a name or [start, end], not {reprlib.repr(pos)}") from None
    if not 0 <= start < end <= len(text) or text[start:end].isspace():
        raise SSLREError(f"field {field!r}: [{start}, {end}] covers no word of a text of {len(text)} characters")
    if name not in (None, text[start:end]):
        raise SSLREError(
            f"field {field!r}: characters [{start}, {end}) are {reprlib.repr(text[start:end])}, "
            f"not {reprlib.repr(name)}; offsets count characters, and the end is exclusive"
        )
    return start, end


def _occurrences(name: str, text: str, field: str) -> list[tuple[int, int]]:
    """The name as whole words; failing that, in another letter case."""
    words = r"\s+".join(map(re.escape, name.split()))
    for flags in (re.NOFLAG, re.IGNORECASE):
        spans = [match.span() for match in re.finditer(words, text, flags) if _is_whole(text, *match.span())]
        if len(spans) > _MAX_OCCURRENCES:
            raise SSLREError(f"field {field!r}: {reprlib.repr(name)} occurs {len(spans):,} times, so give its offsets")
        if spans:
            return spans
    raise SSLREError(f"field {field!r}: {reprlib.repr(name)} is not in the text")


def _is_whole(text: str, start: int, end: int) -> bool:
    return not (_INSIDE_WORD.match(text, start) or _INSIDE_WORD.match(text, end))


def _nearest(heads: list[Entity], tails: list[Entity]) -> tuple[Entity, Entity]:
    """The two mentions nearest each other. They overlap only if there is no other way."""

    def gap(pair: tuple[Entity, Entity]) -> tuple[bool, int]:
        (_, first_end), (second_start, _) = sorted(entity["pos"] for entity in pair)
        return second_start < first_end, second_start - first_end

    return min(product(heads, tails), key=gap)
