"""Settle how a file counts its offsets, and turn them into characters with an exclusive end."""

from collections.abc import Sequence
from unicodedata import is_normalized, normalize

from hf_sslre.data.names import is_whole_words
from hf_sslre.data.reading.passage import Mention, Passage, Span, folded
from hf_sslre.data.reading.settings import OFFSETS
from hf_sslre.data.rows import FieldError, brief
from hf_sslre.errors import SSLREError

# Without names, a rival reading is ruled out only if this much more of its spans look wrong.
_LEAD = 0.02


def character_span(mention: Mention, passage: Passage, offsets: str) -> Span:
    """Where a mention that has offsets lies in the text, checked against its name if it has one."""
    start, end, name, text = mention.start, mention.end, mention.name, passage.text
    assert start is not None
    if end is not None and offsets.endswith("inclusive"):
        end += 1
    if offsets.startswith("tokens"):
        spans = passage.token_spans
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


def settle_offsets(sample: Sequence[Passage], usual: str | None) -> str:
    """The way of counting that fits the sample best. `usual`, the format's own way, wins a tie."""
    mentions = [
        (mention, passage)
        for passage in sample
        for mention in dict.fromkeys(mention for head, tail, _ in passage.pairs for mention in (head, tail))
        if mention.start is not None
    ]
    named = [(mention, passage) for mention, passage in mentions if mention.name is not None]
    evidence = named or mentions
    ways = list(dict.fromkeys([usual or OFFSETS[0], *OFFSETS]))
    fits: dict[str, int] = {}
    for way in ways:
        fits[way] = sum(_fits(mention, passage, way) for mention, passage in evidence)
        if fits[way] == len(evidence) and (named or way == usual or not evidence):
            return way
    best = max(fits, key=fits.__getitem__)
    if named:  # Every span is checked against its name, so no choice can misread.
        return best
    rivals = [way for way in ways if fits[best] - fits[way] < _LEAD * len(evidence)]
    if usual is not None and (usual in rivals or fits[best] < 0.9 * len(evidence)):
        return usual
    if len(rivals) > 1 or fits[best] < len(evidence) / 2:
        choices = rivals if len(rivals) > 1 else OFFSETS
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


def _fits(mention: Mention, passage: Passage, offsets: str) -> bool:
    try:
        start, end = character_span(mention, passage, offsets)
    except FieldError:
        return False
    if mention.name is not None:
        return True
    found = passage.text[start:end]
    ragged = found != found.strip() or found[-1] in ",;:，。、；：" or found.endswith(" .")
    return not ragged and is_whole_words(passage.text, start, end)


def _fault(mention: Mention, offsets: str, found: str) -> FieldError:
    given = brief(mention.start if mention.end is None else [mention.start, mention.end])
    return FieldError(mention.column, f"{given}, counted in {offsets.replace('-', ', end ')}, is {found}")
