"""The sentences of the user's documents, each with its place in the original."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from hf_sslre.data.aligning.corpus import Sentence, corpus_records, split_sentences
from hf_sslre.data.reading.fields import find_columns, is_blank, listed, object_in
from hf_sslre.data.reading.records import holds_records, open_input
from hf_sslre.data.reading.sources import Records, Source, place, usable
from hf_sslre.data.rows import FieldError, brief
from hf_sslre.errors import SSLREError

Documents = str | Path | Iterable[Any]


def document_sentences(
    documents: Documents, language: str, text_column: str | None, encoding: str | None
) -> Iterator[tuple[Any, Sentence]]:
    """With each sentence, its document's `id` or number; None if the input is a single text."""

    def read(source: Source) -> Records:
        if text_column is not None or holds_records(source):
            return corpus_records(source, text_column, language)
        # Line ends stay as they are, so that offsets hold for the file.
        return ((None, sentence) for sentence in split_sentences(source.lines(newline=""), language))

    if isinstance(documents, str):
        yield from ((None, sentence) for sentence in split_sentences(documents, language))
        return
    with open_input(str(documents) if isinstance(documents, Path) else documents, encoding, read) as records:
        for number, (line, record) in enumerate(records, start=1):
            if isinstance(record, Sentence):
                yield None, record
                continue
            try:
                name, text = _name_and_text(record, text_column)
            except SSLREError as error:
                raise SSLREError(f"{place(number, line)}: {error}") from None
            yield from ((number if is_blank(name) else name, each) for each in split_sentences(text, language))


def _name_and_text(record: Any, text_column: str | None) -> tuple[Any, str]:
    if isinstance(record, str):
        return None, record
    record = object_in(usable(record), "text")
    column = find_columns(record, {"text": text_column} if text_column else {}).get("text")
    if column is None:
        raise FieldError(text_column or "text", f"is not among {listed(record)}; name one with --text-column")
    if not (is_blank(record[column]) or isinstance(record[column], str)):
        raise FieldError(column, f"expected text, not {brief(record[column])}")
    return record.get("id"), "" if is_blank(record[column]) else record[column]
