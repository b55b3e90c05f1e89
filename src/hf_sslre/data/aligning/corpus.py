"""The sentences of a corpus: plain text, or records with a column of text."""

import io
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from sentencex import get_sentence_boundaries

from hf_sslre.data.reading.fields import find_columns, is_blank, listed, object_in
from hf_sslre.data.reading.readers import other_columns
from hf_sslre.data.reading.records import holds_records, read_records
from hf_sslre.data.reading.sources import Records, Source, usable
from hf_sslre.data.rows import FieldError, brief

_MAX_BLOCK_LINES = 1_000
_MAX_WRAPPED_LINES = 8
_WINDOW = 5_000
_FINISHED = re.compile(r"""[.!?。！？।؟…][\s"'”’»«“)\]」』）]*$""")
_TITLE_OR_INITIAL = re.compile(r"(?:\b(?:Mrs?|Ms|Dr|St|Prof)|\s[A-Z])\.\s*$")


def corpus_records(source: Source, text_column: str | None, language: str, lines: bool = False) -> Records:
    """Each document of a table or, from plain text, each sentence."""
    if text_column is None and not holds_records(source):
        return ((None, sentence) for sentence in split_sentences(source.lines(), language, lines))
    return read_records(source, lambda names: _text_column(tuple(names), text_column) is not None)


def sentences_of(
    record: Any, text_column: str | None, language: str, lines: bool = False
) -> tuple[list[str], dict[str, Any]]:
    """A record's sentences, and the columns that pass through to their rows."""
    if isinstance(record, Sentence):
        return [record.text], {}
    record = object_in({text_column or "text": record} if isinstance(record, str) else usable(record), "text")
    column = _text_column(tuple(record), text_column)
    if column is None:
        raise FieldError(text_column or "text", f"is not among {listed(record)}; name one with --text-column")
    text = "" if is_blank(record[column]) else record[column]
    if not isinstance(text, str):
        raise FieldError(column, f"expected text, not {brief(text)}")
    # A corpus's own `votes` or `checked`, as on a forum, say nothing about labels.
    others = other_columns(record, column)
    others = {f"original_{name}" if name in ("votes", "checked") else name: value for name, value in others.items()}
    return [sentence.text for sentence in split_sentences(text, language, lines)], others


@lru_cache(maxsize=64)
def _text_column(names: tuple[str, ...], chosen: str | None) -> str | None:
    return find_columns(names, {"text": chosen} if chosen else {}).get("text")


class Sentence(NamedTuple):
    """`text` is `original[start:end]`."""

    text: str
    start: int
    end: int


def split_sentences(text: str | Iterable[str], language: str = "en", lines: bool = False) -> Iterator[Sentence]:
    """Split a string, or stream the lines of an open file.

    Both one sentence a line and wrapped prose work: a line break ends a sentence, unless the line is unfinished and
    one of the next few finishes it. With `lines`, each line is one sentence, whatever it holds.
    """
    offset = 0
    given = io.StringIO(text, newline="") if isinstance(text, str) else text
    for block in given if lines else _blocks(given):
        for place, sentence in [(0, block)] if lines else _segments(block, language):
            start = offset + place
            for piece in [sentence] if lines else _unless_wrapped(sentence):
                if trimmed := piece.strip():
                    first = start + len(piece) - len(piece.lstrip())
                    yield Sentence(trimmed, first, first + len(trimmed))
                start += len(piece)
        offset += len(block)


def _blocks(lines: Iterable[str]) -> Iterator[str]:
    """Runs of lines that no sentence crosses."""
    held: list[str] = []
    for line in lines:
        held.append(line)
        ending = line.rstrip()[-12:]
        finished = _FINISHED.search(ending) and not _TITLE_OR_INITIAL.search(ending)
        if finished or not ending or len(held) == _MAX_BLOCK_LINES:
            yield "".join(held)
            held.clear()
    if held:
        yield "".join(held)


def _segments(block: str, language: str) -> Iterator[tuple[int, str]]:
    """A window at a time, because unclosed quotes cost the splitter time that grows with the square of the length."""
    start, size = 0, _WINDOW
    while start < len(block):
        found = get_sentence_boundaries(language, block[start : start + size])
        is_last = start + size >= len(block)
        # The window may have cut its last sentence, so the next one starts there.
        yield from ((start + each["start_index"], each["text"]) for each in (found if is_last else found[:-1]))
        if is_last:
            return
        step = found[-1]["start_index"] if found else 0
        start, size = start + step, _WINDOW if step else 2 * size


def _unless_wrapped(sentence: str) -> list[str]:
    lines = sentence.splitlines(keepends=True)
    if 1 < len(lines) <= _MAX_WRAPPED_LINES and _FINISHED.search(sentence.rstrip()[-12:]):
        return [sentence]
    return lines
