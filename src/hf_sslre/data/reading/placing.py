"""Place a document's entities in its text, by name or by offsets in the file's way of counting, and make rows."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain, combinations, permutations
from typing import Any
from unicodedata import is_normalized, normalize

from hf_sslre.data.rows import FieldError, Row, brief, check_pair_count
from hf_sslre.errors import SSLREError
from hf_sslre.model.spans_sslre import (
    UNSPACED,
    Span,
    closest_pair,
    cuts_word,
    find_name,
    folded,
    is_whole_words,
    stripped,
)

OFFSETS = ("characters", "characters-inclusive", "tokens", "tokens-inclusive", "utf-16")
_TOKEN = re.compile(r"[^ \t\r\n]+")  # A no-break space holds a token together.
# Without names, a way of counting is ruled out only if this much more of its spans look wrong.
_MARGIN = 0.02
_ENOUGH_SPANS = 10
# The quotes and suffix of an RDF literal, or the bracket that tells Wikipedia's titles apart.
_DECORATED = re.compile(r"""\s*(?:["“](.+)["”](?:@[\w-]+|\^\^\S+)?|(.+)[ _]\([^()]+\))\s*""", re.DOTALL)

# Where other programs count characters otherwise than Python does: which characters, and as how many each.
_UTF16, _CRLF, _PADDING = "UTF-16 units", "a Windows line end as one", "no leading space"
_RECOUNTS: dict[str, tuple[re.Pattern[str], Callable[[str], int]]] = {
    _UTF16: (re.compile(r"[\U00010000-\U0010ffff]"), lambda _: 2),
    _CRLF: (re.compile(r"\r(?=\n)"), lambda _: 0),
    _PADDING: (re.compile(r"^\s+"), lambda _: 0),
    "a line end as two": (re.compile(r"(?<!\r)\n"), lambda _: 2),
    "UTF-8 bytes": (re.compile(r"[^\0-\x7f]"), lambda character: len(character.encode(errors="replace"))),
}
Unit = tuple[str, ...]  # Keys of _RECOUNTS.


@dataclass(eq=False, slots=True)
class Mention:
    """An entity, known by its name, by offsets in the file's way of counting, or by its several `mentions`."""

    column: str
    name: str | None = None
    start: int | None = None
    end: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    mentions: "Sequence[Mention]" = ()
    has_gaps: bool = False  # The offsets cover several pieces, of which the name is made.
    fault: str | None = None  # Reported with each pair that it spoils, so that the record's other pairs are kept.


Pair = tuple[Mention, Mention, str | list[str] | None]


@dataclass(eq=False)
class Document:
    text: str
    pairs: list[Pair]
    other_columns: dict[str, Any]
    tokens: list[str] | None = None
    # Set by formats that list a text's entities, and so imply that the pairs left out are unrelated.
    entities: list[Mention] | None = None
    unit: Unit | None = None
    _indices: dict[Unit, dict[int, int]] = field(default_factory=dict)

    def with_offsets(self) -> list[Mention]:
        entities = self.entities or [entity for pair in self.pairs for entity in pair[:2]]
        return [each for entity in entities for each in entity.mentions or (entity,) if each.start is not None]

    def units(self, recounts: Iterable[str] = (_UTF16, _CRLF, _PADDING)) -> list[Unit]:
        """The ways of counting characters that differ on this text, Python's first."""
        present = [name for name in recounts if _RECOUNTS[name][0].search(self.text)]
        return [unit for size in range(3) for unit in combinations(present, size)] if present else [()]

    def index(self, offset: int, unit: Unit) -> int:
        """The character at an offset, or -1 if that is outside the text or inside a character."""
        if unit not in self._indices:
            widths = [1] * len(self.text)
            for pattern, width in map(_RECOUNTS.__getitem__, unit):
                for found in pattern.finditer(self.text):
                    widths[found.start() : found.end()] = map(width, found[0])
            self._indices[unit] = {count: index for index, count in enumerate(accumulate(widths, initial=0))}
        return self._indices[unit].get(offset, -1)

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
    """Places the entities of one file. `notes` counts the choices made, for the user to see.

    Args:
        certainty: How `offsets` is known: "given" by the user, "specified" by the format, "usual" for the format, or
            "inferred" from the first records alone.
    """

    def __init__(self, offsets: str, certainty: str, negative_label: str | None, sample: Sequence[Document]) -> None:
        self.offsets, self._certainty, self._negative_label = offsets, certainty, negative_label
        self.notes: Counter[str] = Counter()
        # For each recount, the texts that show it less those that deny it. Leading spaces usually are counted.
        self._support = Counter({_PADDING: -1})
        for document in sample:
            with suppress(FieldError):
                self._unit(document)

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
            return [self._span(mention, document)]
        if mention.name is None:
            raise FieldError(mention.column, mention.fault or "needs a name, or a start and an end")
        spans = find_name(mention.name, document.text)
        if not spans and (bare := _DECORATED.fullmatch(mention.name)):
            spans = find_name(bare[1] or bare[2], document.text)
        if not spans:
            raise FieldError(mention.column, f"{brief(mention.name)} is not in the text")
        if len(spans) > 1:
            self.notes["names that occur more than once, placed nearest the other entity"] += 1
        if not is_whole_words(document.text, *spans[0]):
            self.notes["names found only inside a longer word"] += 1
        return spans

    def _span(self, mention: Mention, document: Document) -> Span:
        if mention.name is not None:
            span, unit = _named_span(mention, document, self.offsets)
        else:
            unit = document.unit = self._unit(document) if document.unit is None else document.unit
            span = stripped(document.text, *_span(mention, document, self.offsets, unit))
            if not is_whole_words(document.text, *span):
                # "Iran" may be meant in "Iranian", but hardly a part of every entity or, in a table, a word's end.
                others = (_span_or_none(each, document, self.offsets, unit) for each in document.with_offsets())
                all_cut = not any(other and is_whole_words(document.text, *other) for other in others)
                starts_inside = self._certainty == "inferred" and cuts_word(document.text, span[0])
                if starts_inside or (all_cut and self._certainty != "given"):
                    cut = f"{brief(document.text[slice(*span)])}, which cuts a word; if that is meant, give --offsets"
                    raise _fault(mention, self.offsets, cut)
                self.notes["spans that cut a word"] += 1
        if unit:
            self.notes[f"spans whose offsets count {' and '.join(unit)}"] += 1
        return span

    def _unit(self, document: Document) -> Unit:
        """How a text's nameless offsets count characters: by its own word boundaries, or else as other texts do."""
        if self._certainty == "given" or not self.offsets.startswith("characters"):
            return (_UTF16,) * (self.offsets == "utf-16")
        if len(units := document.units()) == 1:
            return ()
        mentions = [mention for mention in document.with_offsets() if mention.name is None]
        spans = {unit: tuple(_span_or_none(each, document, self.offsets, unit) for each in mentions) for unit in units}
        clean = {unit: sum(_is_clean(document.text, span) for span in spans[unit] if span) for unit in units}
        best = [unit for unit in units if clean[unit] == max(clean.values())]
        recounts = [unit[0] for unit in units if len(unit) == 1]
        for name in recounts:
            self._support[name] += all(name in unit for unit in best) - all(name not in unit for unit in best)
        support = {unit: sum(self._support[name] for name in unit) for unit in best}
        best = [unit for unit in best if support[unit] == max(support.values())]
        if len({spans[unit] for unit in best}) > 1 and self._certainty != "specified":
            raise FieldError(
                mentions[0].column,
                f"cannot tell whether the offsets count {' or '.join(recounts)}: add names, or give --offsets "
                "characters or utf-16",
            )
        return best[0]


def entity(text: str, span: Span, details: dict[str, Any]) -> dict[str, Any]:
    return {"name": text[span[0] : span[1]], "pos": list(span), **details}


def settle_offsets(sample: Sequence[Document], usual: str | None) -> str:
    """The way of counting that fits the sample best. `usual`, the format's own way, wins a tie."""
    mentions = [(mention, document) for document in sample for mention in document.with_offsets()]
    ways = list(dict.fromkeys([usual or OFFSETS[0], *OFFSETS[:4]]))
    if named := [(mention, document) for mention, document in mentions if mention.name is not None][:2_000]:
        # Every span is checked against its name, so no choice can misread.
        fits: dict[str, int] = {}
        for way in ways:
            fits[way] = sum(_matches_name(mention, document, way) for mention, document in named)
            if fits[way] == len(named):
                break
        return max(fits, key=fits.__getitem__)
    if not (mentions := [(mention, document) for mention, document in mentions if mention.end is not None][:2_000]):
        return ways[0]
    margin = _MARGIN * len(mentions)
    judged = {way: [_looks_right(mention, document, way) for mention, document in mentions] for way in ways}
    # A way that puts spans outside the text, or makes them empty, is out whatever its other spans look like.
    fewest = min(verdicts.count(None) for verdicts in judged.values())
    fits = {way: verdicts.count(True) for way, verdicts in judged.items() if verdicts.count(None) < fewest + margin}
    most = max(fits.values())
    close = [way for way in fits if most - fits[way] < max(margin, 2 if way == usual else 0)]
    # With inclusive ends, some of so many spans would start and end at one word, and rule out exclusive ones.
    suspect = usual == "tokens-inclusive" and "tokens" in close and not UNSPACED.search(sample[0].text)
    if suspect and (len(mentions) >= _ENOUGH_SPANS or fits.get(usual or "", 0) < most):
        usual = None
    if usual is not None and (
        usual in close or most < (0.6 if close[0][0] == usual[0] == "t" else 0.9) * len(mentions)
    ):
        return usual
    if len(close) > 1 or most < len(mentions) / 2:
        choices = close if len(close) > 1 else OFFSETS
        raise SSLREError(f"cannot tell how the offsets count: add names, or give --offsets {' or '.join(choices)}")
    return close[0]


def _span(mention: Mention, document: Document, offsets: str, unit: Unit = ()) -> Span:
    start, end, text = mention.start, mention.end, document.text
    assert start is not None
    if end is not None and offsets.endswith("inclusive"):
        end += 1
    if offsets.startswith("tokens"):
        spans = document.token_spans
        if not 0 <= start < (start + 1 if end is None else end) <= len(spans):
            raise _fault(mention, offsets, f"no part of a text of {len(spans)} tokens")
        start, end = spans[start][0], None if end is None else spans[end - 1][1]
    elif unit:
        start, end = document.index(start, unit), None if end is None else document.index(end, unit)
        end = end - 1 if end and text[end - 1] == "\r" else end
    if end is None:
        end = start + len((mention.name or "").strip())
    if not 0 <= start < end <= len(text):
        raise _fault(mention, offsets, f"no part of a text of {len(text)} characters")
    if text[start:end].isspace():
        raise _fault(mention, offsets, "white space")
    return start, end


def _span_or_none(mention: Mention, document: Document, offsets: str, unit: Unit) -> Span | None:
    try:
        return _span(mention, document, offsets, unit)
    except FieldError:
        return None


def _named_span(mention: Mention, document: Document, offsets: str) -> tuple[Span, Unit]:
    """The name shows how this text's offsets count characters."""
    text = document.text
    span = _span_or_none(mention, document, offsets, ())
    if span and _spells(text[span[0] : span[1]], mention):
        return stripped(text, *span), ()
    if not offsets.startswith("tokens"):
        found = [(span and (_shifted(text, span[0]), _shifted(text, span[1])), ())]
        others = ((_span_or_none(mention, document, offsets, unit), unit) for unit in document.units(_RECOUNTS)[1:])
        for span, unit in chain(found, others):
            if span and span[1] <= len(text) and _spells(text[span[0] : span[1]], mention):
                return stripped(text, *span), unit
    start, end = _span(mention, document, offsets)
    raise _fault(mention, offsets, f"{brief(text[start:end])}, not {brief(mention.name)}")


def _spells(found: str, mention: Mention) -> bool:
    name = mention.name or ""
    if found == name or (found.strip() and folded(found) == folded(name)):
        return True
    found, words = folded(found), [folded(word) for word in name.split()]
    return mention.has_gaps and folded(name) not in found and found.startswith(words[0]) and found.endswith(words[-1])


def _shifted(text: str, offset: int) -> int:
    """Where an offset went if, after it was counted, saving padded the text or split its accents from their letters."""
    words = text.lstrip()
    if not is_normalized("NFC", words):
        offset = len(normalize("NFD", normalize("NFC", words)[:offset]))
    return len(text) - len(words) + offset


def _matches_name(mention: Mention, document: Document, offsets: str) -> bool:
    try:
        return bool(_named_span(mention, document, offsets))
    except FieldError:
        return False


def _looks_right(mention: Mention, document: Document, offsets: str) -> bool | None:
    """None if the span is impossible."""
    by_token = offsets.startswith("tokens")
    units = [()] if by_token else document.units()
    if not (spans := [span for unit in units if (span := _span_or_none(mention, document, offsets, unit))]):
        return None
    if by_token and len(words := document.text[slice(*spans[0])].split()) > 1:
        # A name that takes in the next token: "Ada Quill was".
        return not (words[-2][0].isupper() and words[-1].islower()) and any(map(str.isalnum, words[-1]))
    return any(_is_clean(document.text, span) for span in spans)


def _is_clean(text: str, span: Span) -> bool:
    found = text[span[0] : span[1]]
    ragged = found != found.strip() or found[-1] in ",;:，。、；：" or found.endswith(" .")
    return not ragged and is_whole_words(text, *span)


def _fault(mention: Mention, offsets: str, found: str) -> FieldError:
    given = brief(mention.start if mention.end is None else [mention.start, mention.end])
    return FieldError(mention.column, f"{given}, counted in {offsets.replace('-inc', ', end inc')}, is {found}")
