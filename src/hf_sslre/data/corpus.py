"""The sentences of a corpus: plain text, or records with a column of text."""

from functools import lru_cache
from typing import Any

from hf_sslre.data.containers.opening import holds_records, read_records
from hf_sslre.data.containers.record import Records, usable
from hf_sslre.data.formats.base import other_columns
from hf_sslre.data.formats.cells import is_blank, object_in
from hf_sslre.data.formats.columns import find_columns, listed
from hf_sslre.data.rows import FieldError, brief
from hf_sslre.data.sentences import Sentence, split_sentences
from hf_sslre.data.sources import Source


def corpus_records(source: Source, text_column: str | None, language: str) -> Records:
    """Each document of a table or, from plain text, each sentence."""
    if text_column is None and not holds_records(source):
        return ((None, sentence) for sentence in split_sentences(source.lines(), language))
    return read_records(source, lambda names: _text_column(tuple(names), text_column) is not None)


def sentences_of(record: Any, text_column: str | None, language: str) -> tuple[list[str], dict[str, Any]]:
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
    return [sentence.text for sentence in split_sentences(text, language)], other_columns(record, column)


@lru_cache(maxsize=64)
def _text_column(names: tuple[str, ...], chosen: str | None) -> str | None:
    return find_columns(names, {"text": chosen} if chosen else {}).get("text")
