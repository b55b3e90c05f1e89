"""Read rows from a file or from Python objects. What holds for the whole input is settled on its first records."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Any

from hf_sslre.data.reading.catalog import standard_set
from hf_sslre.data.reading.fields import is_header
from hf_sslre.data.reading.formats import FORMATS, Format, choose_format, text_records
from hf_sslre.data.reading.placing import OFFSETS, Document, Placer, settle_offsets
from hf_sslre.data.reading.readers import Reader, Sample
from hf_sslre.data.reading.records import InvalidRows, read_records
from hf_sslre.data.reading.sources import Records, Unreadable, open_source, place
from hf_sslre.data.rows import (
    DEFAULT_NEGATIVE_LABEL,
    LabelChecker,
    Row,
    checked_rows,
    find_negative_label,
    labels_of,
    python_records,
)
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath

logger = logging.getLogger(__name__)

FORMAT_NAMES = tuple(FORMATS)
_SAMPLE_RECORDS = 1_000


@dataclass(frozen=True)
class ReadingOptions:
    """The keyword arguments of `read_rows` and `load_relations`. By default all is recognised from the content."""

    format: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    offsets: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    add_negatives: bool = False
    negative_label: str | None = None
    skip_invalid: bool = False
    invalid_folder: StrPath = "."
    row_number_column: str | None = None  # Gets the number that a message would give the row's record.

    def __post_init__(self) -> None:
        for option, given, known in (("format", self.format, FORMAT_NAMES), ("offsets", self.offsets, OFFSETS)):
            if given not in (None, *known):
                raise SSLREError(f"{option} is {given!r}; choose from {', '.join(known)}")


def read_rows(source: StrPath | Iterable[Any], **options: Any) -> Iterator[Row]:
    """Stream checked rows. `options` are the fields of `ReadingOptions`.

    `source` is a file in any known format, "-" for standard input, a `Dataset`, `DataFrame` or list of dicts, or a
    standard data set: "nyt10m" is its training split, and "nyt10m:test" names another.
    """
    settings = ReadingOptions(**options)
    if named := standard_set(source):
        from hf_sslre.data.reading.builder import load_standard_set

        return checked_rows(load_standard_set(named[0], settings)[named[1] or "train"])
    if isinstance(source, str | os.PathLike):
        return file_rows(source, settings)
    return _rows(((None, record) for record in python_records(source)), "rows", settings.format, settings)


def file_rows(path: StrPath, options: ReadingOptions) -> Iterator[Row]:
    with open_source(path, options.encoding) as source:
        format_name, records = text_records(source, options.format)
        records = records or read_records(source, partial(is_header, chosen=options.columns), options.sheet)
        yield from _rows(records, str(path), format_name, options)


def _rows(records: Records, name: str, format_name: str | None, options: ReadingOptions) -> Iterator[Row]:
    first = list(islice(records, _SAMPLE_RECORDS))
    sample = [record for _, record in first if not isinstance(record, Unreadable)]
    if not sample:
        raise SSLREError(f"{place(1, first[0][0])}: {first[0][1].problem}" if first else "holds no rows")
    layout = FORMATS[format_name or choose_format(Sample(sample, options.columns))]
    converted = _each_valid(layout.converted, sample)
    if not converted:
        try:
            layout.converted(sample[0])
        except SSLREError as error:
            raise SSLREError(f"row 1: {error}") from None
    reader = layout.reader(Sample(converted, options.columns))
    placer = _placer(layout, reader, _each_valid(lambda record: [reader.parse(record)], converted), options)
    labels = LabelChecker()
    count = unlabelled = 0
    with InvalidRows(name, options.skip_invalid, options.invalid_folder) as invalid:
        for number, (line, record) in enumerate(chain(first, records), start=1):
            try:
                documents = [reader.parse(each) for each in layout.converted(record)]
                pairs = [(document, pair) for document in documents for pair in placer.pairs(document)]
            except SSLREError as error:
                invalid.add(place(number, line), error, record)
                continue
            for document, pair in pairs:
                try:
                    row = labels.check(placer.row(document, pair))
                except SSLREError as error:
                    invalid.add(place(number, line), error, record)
                    continue
                count += 1
                unlabelled += "relation" not in row
                yield row | {options.row_number_column: number} if options.row_number_column else row
        if 0 < unlabelled < count:
            placer.notes["rows without a label"] = unlabelled
        for note, times in placer.notes.items():
            logger.info("%s: %s: %s", name, note, f"{times:,}")
        if not count:
            raise SSLREError(f"no row could be read; {invalid.first}" if invalid.count else "holds no entity pair")


def _each_valid(read: Any, records: list[Any]) -> list[Any]:
    found = []
    for record in records:
        with suppress(SSLREError):  # Reported in its turn.
            found += read(record)
    return found


def _placer(layout: Format, reader: Reader, documents: list[Document], options: ReadingOptions) -> Placer:
    usual = layout.offsets if "text" in reader.columns else layout.token_offsets or layout.offsets
    offsets = reader.offsets or (layout.fixed and usual) or options.offsets or settle_offsets(documents, usual)
    if not options.add_negatives:
        return Placer(offsets, None)
    if all(document.entities is None for document in documents):
        logger.info("No negatives are added: this format gives pairs, not the entities of a text")
    labels = (label for each in documents for pair in each.pairs for label in labels_of({"relation": pair[2]}))
    return Placer(offsets, options.negative_label or find_negative_label(labels) or DEFAULT_NEGATIVE_LABEL)
