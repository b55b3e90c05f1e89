"""Place a document's entities in its text, by name or by offsets in the file's way of counting, and make rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations
from typing import Any
from unicodedata import is_normalized, normalize

from hf_sslre.data.rows import FieldError, Row, brief, check_pair_count
from hf_sslre.errors import SSLREError
from hf_sslre.model.spans_sslre import Span, closest_pair, find_name, folded, is_whole_words

OFFSETS = ("characters", "characters-inclusive", "tokens", "tokens-inclusive")
_TOKEN = re.compile(r"[^ \t\r\n]+")  # A no-break space holds a token together.
# Without names, a way of counting is ruled out only if this much more of its spans look wrong.
_MARGIN = 0.02


@dataclass(eq=False, slots=True)
class Mention:
    """An entity, known by its name, by offsets in the file's way of counting, or by its several `mentions`."""

    column: str
    name: str | None = None
    start: int | None = None
    end: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    mentions: "Sequence[Mention]" = ()


Pair = tuple[Mention, Mention, str | list[str] | None]


@dataclass(eq=False)
class Document:
    text: str
    pairs: list[Pair]
    other_columns: dict[str, Any]
    tokens: list[str] | None = None
    # Set by formats that list a text's entities, and so imply that the pairs left out are unrelated.
    entities: list[Mention] | None = None

    def with_offsets(self) -> list[Mention]:
        entities = self.entities or [entity for pair in self.pairs for entity in pair[:2]]
        return [each for entity in entities for each in entity.mentions or (entity,) if each.start is not None]

    @cached_property
    def token_spans(self) -> list[Span]:
        if self.tokens is None:
            return [token.span() for token in _TOKEN.finditer(self.text)]
        spans, end = [], 0
        for token in map(str.strip, self.tokens):
            if (start := self.text.find(token, end)) < 0:
                raise FieldError("tokens", f"{brief(token)} is not in the text")
            end = start + len(token)
            spans.append((start, end))
        return spans


class Placer:
    """Places the entities of one file. `notes` counts the choices made, for the user to see."""

    def __init__(self, offsets: str, negative_label: str | None) -> None:
        self._offsets = offsets
        self._negative_label = negative_label
        self.notes: Counter[str] = Counter()

    def pairs(self, document: Document) -> list[Pair]:
        """The stated pairs and then, given a negative label, every other ordered pair of the listed entities."""
        if document.text != document.text.strip() and document.tokens is None and not document.with_offsets():
            document.text = document.text.strip()
        pairs = document.pairs
        check_pair_count(len(pairs))
        if self._negative_label is not None and document.entities:
            check_pair_count(len(document.entities) * (len(document.entities) - 1))
            stated = {(head, tail) for head, tail, _ in pairs}
            unrelated = (pair for pair in permutations(document.entities, 2) if pair not in stated)
            pairs = pairs + [(head, tail, self._negative_label) for head, tail in unrelated]
        if not pairs:
            self.notes["texts that gave no row, as they hold no pair (--add-negatives pairs their entities)"] += 1
        return pairs

    def row(self, document: Document, pair: Pair) -> Row:
        (head, tail, relation), text = pair, document.text
        first, second = closest_pair(self._spans(head, document), self._spans(tail, document))
        row: Row = {"text": text, "h": entity(text, first, head.details), "t": entity(text, second, tail.details)}
        if relation is not None:
            row["relation"] = relation
        return row | document.other_columns

    def _spans(self, mention: Mention, document: Document) -> list[Span]:
        if mention.mentions:
            return sorted(span for each in mention.mentions for span in self._spans(each, document))
        if mention.start is not None and (mention.end is not None or mention.name is not None):
            return [character_span(mention, document, self._offsets)]
        if mention.name is None:
            raise FieldError(mention.column, "needs a name, or a start and an end")
        if not (spans := find_name(mention.name, document.text)):
            raise FieldError(mention.column, f"{brief(mention.name)} is not in the text")
        if len(spans) > 1:
            self.notes["names that occur more than once, placed nearest the other entity"] += 1
        if not is_whole_words(document.text, *spans[0]):
            self.notes["names found only inside a longer word"] += 1
        return spans


def entity(text: str, span: Span, details: dict[str, Any]) -> dict[str, Any]:
    return {"name": text[span[0] : span[1]], "pos": list(span), **details}


def character_span(mention: Mention, document: Document, offsets: str) -> Span:
    """Where a mention that has offsets lies in the text, checked against its name if it has one."""
    start, end, name, text = mention.start, mention.end, mention.name, document.text
    assert start is not None
    if end is not None and offsets.endswith("inclusive"):
        end += 1
    if offsets.startswith("tokens"):
        spans = document.token_spans
        if not 0 <= start < (start + 1 if end is None else end) <= len(spans):
            raise _fault(mention, offsets, f"no part of a text of {len(spans)} tokens")
        start, end = spans[start][0], None if end is None else spans[end - 1][1]
    if end is None:
        end = start + len((name or "").strip())
    if not 0 <= start < end <= len(text):
        raise _fault(mention, offsets, f"no part of a text of {len(text)} characters")
    found = text[start:end]
    if name is None and found.isspace():
        raise _fault(mention, offsets, "white space")
    if name is None or found == name or _spells(found, name):
        return start, end
    if offsets.startswith("characters"):
        start, end = _shifted(text, start), _shifted(text, end)
        if end <= len(text) and _spells(text[start:end], name):
            return start, end
    raise _fault(mention, offsets, f"{brief(found)}, not {brief(name)}")


def settle_offsets(sample: Sequence[Document], usual: str | None) -> str:
    """The way of counting that fits the sample best. `usual`, the format's own way, wins a tie."""
    mentions = [(mention, document) for document in sample for mention in document.with_offsets()]
    named = [(mention, document) for mention, document in mentions if mention.name is not None]
    evidence = named or mentions
    fits: dict[str, int] = {}
    for way in dict.fromkeys([usual or OFFSETS[0], *OFFSETS]):
        fits[way] = sum(_fits(mention, document, way) for mention, document in evidence)
        if fits[way] == len(evidence) and (named or way == usual or not evidence):
            return way
    best = max(fits, key=fits.__getitem__)
    if named:  # Every span is checked against its name, so no choice can misread.
        return best
    close = [way for way in fits if fits[best] - fits[way] < _MARGIN * len(evidence)]
    if usual is not None and (usual in close or fits[best] < 0.9 * len(evidence)):
        return usual
    if len(close) > 1 or fits[best] < len(evidence) / 2:
        choices = close if len(close) > 1 else OFFSETS
        raise SSLREError(f"cannot tell how the offsets count: add names, or give --offsets {' or '.join(choices)}")
    return best


def _spells(found: str, name: str) -> bool:
    return bool(found) and found == found.strip() and folded(found) == folded(name)


def _shifted(text: str, offset: int) -> int:
    """Where an offset went if, after it was counted, saving padded the text or split its accents from their letters."""
    words = text.lstrip()
    if not is_normalized("NFC", words):
        offset = len(normalize("NFD", normalize("NFC", words)[:offset]))
    return len(text) - len(words) + offset


def _fits(mention: Mention, document: Document, offsets: str) -> bool:
    try:
        start, end = character_span(mention, document, offsets)
    except FieldError:
        return False
    found = document.text[start:end]
    ragged = found != found.strip() or found[-1] in ",;:，。、；：" or found.endswith(" .")
    return mention.name is not None or (not ragged and is_whole_words(document.text, start, end))


def _fault(mention: Mention, offsets: str, found: str) -> FieldError:
    given = brief(mention.start if mention.end is None else [mention.start, mention.end])
    return FieldError(mention.column, f"{given}, counted in {offsets.replace('-', ', end ')}, is {found}")
