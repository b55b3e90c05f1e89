"""The pairs to label: the input's own rows, or every pair of entities in its sentences."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from hf_sslre.data.aligning.corpus import Sentence, corpus_records, sentences_of
from hf_sslre.data.reading import ReadingOptions, read_rows, source_rows
from hf_sslre.data.reading.catalog import hub_set, standard_set
from hf_sslre.data.reading.fields import is_header, locates
from hf_sslre.data.reading.formats import choose_format
from hf_sslre.data.reading.placing import entity
from hf_sslre.data.reading.readers import Sample
from hf_sslre.data.reading.records import Input, InvalidRows, holds_records, read_records
from hf_sslre.data.reading.sources import Records, Source, Unreadable, open_source, place
from hf_sslre.data.reading.tags import has_tags
from hf_sslre.data.reading.text_formats import text_records
from hf_sslre.data.rows import SIDES, Row, python_records
from hf_sslre.errors import SSLREError
from hf_sslre.inference.candidates import candidates_in, sentence_batches
from hf_sslre.inference.entities import EntityFinder

logger = logging.getLogger(__name__)

_SAMPLE_RECORDS = 20


def read_pairs(
    given: Input,
    finder: Callable[[], EntityFinder],
    language: str,
    lines: bool,
    text_column: str | None,
    reading: dict[str, Any],
) -> list[Row]:
    """`finder` is called only for raw text, which is any input that marks no entities."""
    options = ReadingOptions(**reading)

    def pairs_in(records: Records, name: str) -> list[Row]:
        with InvalidRows(name, options.skip_invalid, options.invalid_folder) as invalid:
            return _paired(_sentences(records, invalid, text_column, language, lines), finder())

    if not isinstance(given, str | os.PathLike):
        items = list(python_records(given))
        is_raw = not options.format and items and not _marks_entities(items[:_SAMPLE_RECORDS], options)
        return pairs_in(((None, item) for item in items), "texts") if is_raw else list(read_rows(items, **reading))
    if standard_set(given) or hub_set(given) or os.path.isdir(given):  # noqa: PTH112
        return list(read_rows(given, **reading))
    with open_source(given, options.encoding) as source:
        if text_column is None and _holds_rows(source, options):
            return list(source_rows(source, str(given), options))
        return pairs_in(corpus_records(source, text_column, language, lines), str(given))


def _holds_rows(source: Source, options: ReadingOptions) -> bool:
    if text_records(source, options.format)[0]:
        return True
    with suppress(SSLREError):  # Prose is a broken table.
        records = read_records(source, partial(is_header, chosen=options.columns), options.sheet)
        first = [record for _, record in islice(records, _SAMPLE_RECORDS) if not isinstance(record, Unreadable)]
        return _marks_entities(first, options) if first else holds_records(source)
    return holds_records(source)


def _marks_entities(records: list[Any], options: ReadingOptions) -> bool:
    sample = Sample(records, options.columns)
    cells = (cell for record in sample.objects for cell in record.values() if isinstance(cell, str))
    is_located = any(locates(sample.columns, side) for side in ("head", "tail"))
    return is_located or choose_format(sample) != "table" or 2 * sum(map(has_tags, cells)) > len(records)


def _sentences(
    records: Records, invalid: InvalidRows, text_column: str | None, language: str, lines: bool
) -> Iterator[tuple[dict[str, Any], Sentence]]:
    """With each, the columns that pass through to its rows."""
    for number, (line, record) in enumerate(records, start=1):
        try:
            texts, others = sentences_of(record, text_column, language, lines)
        except SSLREError as error:
            invalid.add(place(number, line), error, record)
            continue
        start = record.start if isinstance(record, Sentence) else 0
        yield from ((others, Sentence(text, start, start + len(text))) for text in texts)


def _paired(sentences: Iterator[tuple[dict[str, Any], Sentence]], find: EntityFinder) -> list[Row]:
    rows, count = [], 0
    for batch in sentence_batches(sentences):
        count += len(batch)
        for _, candidates in candidates_in(batch, find):
            for pair in candidates:
                text = pair.row["text"]
                sides = {side: _entity(text, pair.row[side]) for side in SIDES}
                rows.append({"text": text} | sides | pair.document)
    if not rows:
        raise SSLREError(f"none of its {count:,} sentences names two entities: check --names, or give --ner a model")
    logger.info("Found %s pairs in %s sentences.", f"{len(rows):,}", f"{count:,}")
    return rows


def _entity(text: str, found: dict[str, Any]) -> dict[str, Any]:
    """A row's `name` is its words in the text. Where those are an alias, the listed name becomes the id."""
    placed = entity(text, found["pos"], {key: found[key] for key in ("id", "type") if key in found})
    return placed if placed["name"] == found["name"] else {**placed, "id": found.get("id", found["name"])}
