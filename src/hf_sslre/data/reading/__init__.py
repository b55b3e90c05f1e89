"""Read rows from a file or from Python objects. What holds for the whole input is settled on its first records."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from hf_sslre.data.reading.catalog import hub_set, standard_set
from hf_sslre.data.reading.fields import is_header
from hf_sslre.data.reading.formats import FORMATS, Format, choose_format
from hf_sslre.data.reading.placing import OFFSETS, Document, Placer, settle_offsets
from hf_sslre.data.reading.readers import DocumentReader, Reader, Sample
from hf_sslre.data.reading.records import InvalidRows, read_records
from hf_sslre.data.reading.sources import Records, Source, Unreadable, open_source, place
from hf_sslre.data.reading.text_formats import brat_folder_records, text_records
from hf_sslre.data.rows import (
    DEFAULT_NEGATIVE_LABEL,
    LabelChecker,
    Row,
    checked_rows,
    declared_labels,
    find_negative_label,
    labels_of,
    python_records,
)
from hf_sslre.data.writing import Spool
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
    subset: str | None = None  # The config of a data set on the Hub.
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

    `source` is a file in any known format, "-" for standard input, a folder of brat files, a `Dataset`, `DataFrame` or
    list of dicts, or a data set's name: "nyt10m" or "owner/name" is its training split, and "nyt10m:test" another.
    """
    settings = ReadingOptions(**options)
    if named := standard_set(source):
        from hf_sslre.data.reading.builder import load_standard_set

        return checked_rows(load_standard_set(named[0], settings)[named[1] or "train"])
    if named := hub_set(source):
        from hf_sslre.data.reading.builder import load_hub_set

        (rows,) = load_hub_set(named[0], named[1] or "train", settings.subset).values()
        return _under_name(named[0], _object_rows(rows, named[0], settings))
    if isinstance(source, str | os.PathLike):
        return file_rows(source, settings)
    return _object_rows(source, "rows", settings)


def file_rows(path: StrPath, options: ReadingOptions) -> Iterator[Row]:
    if path != "-" and Path(path).is_dir():
        records = brat_folder_records(Path(path), options.encoding)
        yield from _under_name(str(path), _rows(records, str(path), "brat", options))
        return
    with open_source(path, options.encoding) as source:
        yield from source_rows(source, str(path), options)


def source_rows(source: Source, name: str, options: ReadingOptions) -> Iterator[Row]:
    format_name, found = text_records(source, options.format)
    records = found or read_records(source, partial(is_header, chosen=options.columns), options.sheet)
    return _rows(records, name, format_name, options)


def _object_rows(objects: Iterable[Any], name: str, options: ReadingOptions) -> Iterator[Row]:
    records = ((None, record) for record in python_records(objects))
    return _rows(records, name, options.format, options, declared_labels(objects))


def _under_name(name: str, rows: Iterator[Any]) -> Iterator[Any]:
    try:
        yield from rows
    except SSLREError as error:
        raise SSLREError(f"{name}: {error}") from None


def _rows(
    records: Records, name: str, format_name: str | None, options: ReadingOptions, declared: list[str] | None = None
) -> Iterator[Row]:
    first = list(islice(records, _SAMPLE_RECORDS))
    sample = [record for _, record in first if not isinstance(record, Unreadable)]
    if not sample:
        raise SSLREError(f"{place(1, first[0][0])}: {first[0][1].problem}" if first else "holds no rows")
    format_name = format_name or choose_format(Sample(sample, options.columns))
    layout = FORMATS[format_name]
    converted = _each_valid(layout.converted, sample)
    if not converted and layout.reader is not DocumentReader:
        next(_under_name(place(1, first[0][0]), map(layout.converted, sample)))  # Raises the first record's fault.
    # The first records may all give nothing, as do tasks that nobody has annotated yet.
    view = Sample(converted or [{"text": "", "relations": []}], options.columns)
    reader = layout.reader(view)
    documents = _each_valid(lambda record: [reader.parse(record)], converted)
    placer = _placer(layout, reader, view, documents, options)
    if (format_name, placer.offsets) != ("opennre", "characters"):
        logger.info("%s: %s", name, _reading(format_name, reader, placer, documents))

    def some_row_is_valid() -> bool:
        pairs = [(document, pair) for document in documents for pair in document.pairs]
        return len(first) == _SAMPLE_RECORDS or bool(_each_valid(lambda each: [placer.row(*each)], pairs))

    invalid = InvalidRows(name, options.skip_invalid, options.invalid_folder, some_row_is_valid)
    rows = _placed(chain(first, records), layout, reader, placer, LabelChecker(declared), invalid, options)
    # In our own rows a label is a string, and "-1" there was settled as a class when they were made.
    settled = format_name == "opennre" and all(isinstance(row.get("relation", ""), str) for row in view.objects)
    if not (settled or declared or str(options.negative_label) == "-1"):
        rows = _without_abstentions(rows, placer.notes)
    count = unlabelled = 0
    with invalid:
        for row in rows:
            count += 1
            unlabelled += "relation" not in row
            yield row
        if 0 < unlabelled < count:
            placer.notes["rows without a label"] = unlabelled
        for note, times in placer.notes.items():
            logger.info("%s: %s: %s", name, note, f"{times:,}")
        if not count:
            raise SSLREError(f"no row could be read; {invalid.first}" if invalid.count else "holds no entity pair")


def _placed(
    records: Records,
    layout: Format,
    reader: Reader,
    placer: Placer,
    labels: LabelChecker,
    invalid: InvalidRows,
    options: ReadingOptions,
) -> Iterator[Row]:
    for number, (line, record) in enumerate(records, start=1):
        try:
            documents = [reader.parse(each) for each in layout.converted(record)]
            pairs = [(document, pair) for document in documents for pair in placer.pairs(document)]
        except SSLREError as error:
            invalid.add(place(number, line), error, record)
            continue
        if not documents:
            placer.notes["records that gave no row, as they were rejected, skipped or not annotated"] += 1
        for document, pair in pairs:
            try:
                row = labels.check(placer.row(document, pair))
            except SSLREError as error:
                invalid.add(place(number, line), error, record)
                continue
            yield row | {options.row_number_column: number} if options.row_number_column else row


def _without_abstentions(rows: Iterator[Row], notes: Counter[str]) -> Iterator[Row]:
    """-1 is a label model's abstention, unless 1 is the only other label. Rows wait on disk until that is known."""
    seen: set[str] = set()
    for row in rows:
        if row.get("relation") == "-1":
            break
        seen.update(labels_of(row))
        yield row
    else:
        return
    with Spool() as waiting:
        for each in chain([row], rows):
            seen.update(labels_of(waiting.add(each)))
            if not seen <= {"-1", "1", "+1"}:
                break
        is_class = seen in ({"-1", "1"}, {"-1", "+1"})
        for row in chain(waiting, rows):
            if row.get("relation") == "-1" and not is_class:
                notes["labels -1 read as abstentions (--negative-label=-1 keeps them as a class)"] += 1
                del row["relation"]
            yield row


def _reading(format_name: str, reader: Reader, placer: Placer, documents: list[Document]) -> str:
    """What was chosen, for the user to check."""
    said = f"read as {format_name}"
    if format_name == "table" and not reader.offsets:
        said += ", with " + ", ".join(f"{role} from {column!r}" for role, column in reader.columns.items())
    if not reader.offsets and any(document.with_offsets() for document in documents):
        unit, inclusive, _ = placer.offsets.partition("-inclusive")
        said += f"; offsets count {unit}, and the end is {'inclusive' if inclusive else 'exclusive'}"
    return said


def _each_valid(read: Any, records: list[Any]) -> list[Any]:
    found = []
    for record in records:
        with suppress(SSLREError):  # Reported in its turn.
            found += read(record)
    return found


def _placer(layout: Format, reader: Reader, view: Sample, documents: list[Document], options: ReadingOptions) -> Placer:
    has_text = isinstance(view.first(reader.columns.get("text")), str) or not documents
    usual = layout.offsets if has_text else layout.token_offsets or layout.offsets
    if offsets := reader.offsets or (usual if layout.certainty == "given" else options.offsets):
        certainty = "given"
    else:
        offsets, certainty = settle_offsets(documents, usual), layout.certainty if usual else "inferred"
    negative_label = None
    if options.add_negatives:
        if not isinstance(reader, DocumentReader):
            logger.info("No negatives are added: this format gives pairs, not the entities of a text")
        labels = (label for each in documents for pair in each.pairs for label in labels_of({"relation": pair[2]}))
        negative_label = options.negative_label or find_negative_label(labels) or DEFAULT_NEGATIVE_LABEL
    return Placer(offsets, certainty, negative_label, documents)
