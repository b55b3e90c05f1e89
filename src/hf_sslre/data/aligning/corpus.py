"""The sentences of a corpus: plain text, or records with a column of text."""

import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from sentencex import get_sentence_boundaries

from hf_sslre.data.reading.fields import is_blank, listed, object_in, text_column_among
from hf_sslre.data.reading.readers import other_columns
from hf_sslre.data.reading.records import holds_records, open_input, read_records
from hf_sslre.data.reading.sources import Records, Source, place, usable
from hf_sslre.data.rows import FieldError, brief
from hf_sslre.errors import SSLREError

Documents = str | Path | Iterable[Any]

_MAX_BLOCK_LINES = 1_000
_MAX_WRAPPED_LINES = 8
_WINDOW = 5_000
_FINISHED = re.compile(r"""[.!?。！？।؟…][\s"'”’»«“)\]」』）]*$""")
_TITLE_OR_INITIAL = re.compile(r"(?:\b(?:Mrs?|Ms|Dr|St|Prof)|\s[A-Z])\.\s*$")


def corpus_records(
    source: Source, text_column: str | None, language: str, lines: bool = False, newline: str | None = None
) -> Records:
    """Each document of a table or, from plain text, each sentence."""
    if text_column is None and not holds_records(source):
        return ((None, sentence) for sentence in split_sentences(source.lines(newline), language, lines))
    return read_records(source, lambda names: text_column_among(tuple(names), text_column) is not None)


def sentences_of(
    record: Any, text_column: str | None, language: str, lines: bool = False
) -> tuple[list[str], dict[str, Any]]:
    """A record's sentences, and the columns that pass through to their rows."""
    if isinstance(record, Sentence):
        return [record.text], {}
    text, others = _text_and_others(record, text_column)
    return [sentence.text for sentence in split_sentences(text, language, lines)], others


def document_sentences(
    documents: Documents, language: str, text_column: str | None, encoding: str | None, lines: bool = False
) -> Iterator[tuple[Any, "Sentence"]]:
    """With each sentence, its document's `id` or number; None if the input is a single text."""
    if isinstance(documents, str):
        yield from ((None, sentence) for sentence in split_sentences(documents, language, lines))
        return
    # Line ends stay as they are, so that offsets hold for the file.
    read = partial(corpus_records, text_column=text_column, language=language, lines=lines, newline="")
    with open_input(documents, encoding, read) as records:
        for number, (line, record) in enumerate(records, start=1):
            if isinstance(record, Sentence):
                yield None, record
                continue
            try:
                text, others = _text_and_others(record, text_column)
            except SSLREError as error:
                raise SSLREError(f"{place(number, line)}: {error}") from None
            name = number if is_blank(others.get("id")) else others["id"]
            yield from ((name, sentence) for sentence in split_sentences(text, language, lines))


def _text_and_others(record: Any, text_column: str | None) -> tuple[str, dict[str, Any]]:
    record = object_in({text_column or "text": record} if isinstance(record, str) else usable(record), "text")
    if (column := text_column_among(tuple(record), text_column)) is None:
        raise FieldError(text_column or "text", f"is not among {listed(record)}; name one with --text-column")
    if not isinstance(text := "" if is_blank(record[column]) else record[column], str):
        raise FieldError(column, f"expected text, not {brief(text)}")
    # A corpus's own `votes` or `checked`, as on a forum, say nothing about labels.
    others = other_columns(record, column).items()
    return text, {f"original_{name}" if name in ("votes", "checked") else name: value for name, value in others}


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
        for at, sentence in [(0, block)] if lines else _segments(block, language):
            start = offset + at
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
