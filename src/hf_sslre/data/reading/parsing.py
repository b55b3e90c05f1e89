"""From a file or from Python objects to rows. What holds for the whole input is settled on its first records."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

from hf_sslre.data.reading.containers.opening import is_binary, read_records
from hf_sslre.data.reading.containers.record import Records, Unreadable, place, usable
from hf_sslre.data.reading.formats.base import Format
from hf_sslre.data.reading.formats.choosing import choose_format, is_header
from hf_sslre.data.reading.formats.semeval import is_tagged_text, tagged_text_records
from hf_sslre.data.reading.invalid import InvalidRows
from hf_sslre.data.reading.offsets import settle_offsets
from hf_sslre.data.reading.placing import Placer
from hf_sslre.data.reading.settings import DEFAULT_NEGATIVE_LABEL, ReadingOptions
from hf_sslre.data.reading.sources import open_source
from hf_sslre.data.rows import LabelChecker, Row, find_negative_label, labels_of, python_records
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath

logger = logging.getLogger(__name__)
_SAMPLE_RECORDS = 1_000


def file_rows(path: StrPath, options: ReadingOptions) -> Iterator[Row]:
    with open_source(path, options.encoding) as source:
        if options.format is None and not is_binary(source) and is_tagged_text(source.head):
            options = replace(options, format="semeval")
        if options.format == "semeval":
            records = tagged_text_records(source.lines())
        else:
            records = read_records(source, partial(is_header, chosen=options.columns), options.sheet)
        yield from _rows(records, str(path), options)


def object_rows(objects: Iterable[Any], options: ReadingOptions) -> Iterator[Row]:
    return _rows(((None, record) for record in python_records(objects)), "rows", options)


def _rows(records: Records, name: str, options: ReadingOptions) -> Iterator[Row]:
    first = list(islice(records, _SAMPLE_RECORDS))
    sample = [record for _, record in first if not isinstance(record, Unreadable)]
    if not sample:
        raise SSLREError(f"{place(1, first[0][0])}: {first[0][1].problem}" if first else "holds no rows")
    layout = choose_format(sample, options.format, options.columns)
    placer = _placer(layout, options)
    labels = LabelChecker()
    count = unlabelled = 0
    with closing(InvalidRows(name, options.skip_invalid, options.invalid_folder)) as invalid:
        for number, (line, record) in enumerate(chain(first, records), start=1):
            try:
                passage = layout.parse(usable(record))
                pairs = placer.pairs(passage)
            except SSLREError as error:
                invalid.add(place(number, line), error, record)
                continue
            for pair in pairs:
                try:
                    row = labels.check(placer.row(passage, pair))
                except SSLREError as error:
                    invalid.add(place(number, line), error, record)
                    continue
                count += 1
                unlabelled += "relation" not in row
                yield row
        if 0 < unlabelled < count:
            placer.notes["rows without a label"] = unlabelled
        for note, times in placer.notes.items():
            logger.info("%s: %s: %s", name, note, f"{times:,}")
        if not count:
            raise SSLREError(f"no row could be read; {invalid.first}" if invalid.count else "holds no entity pair")
        invalid.publish()


def _placer(layout: Format, options: ReadingOptions) -> Placer:
    passages = []
    for record in layout.sample:
        with suppress(SSLREError):  # Reported in its turn.
            passages.append(layout.parse(record))
    offsets = (
        (layout.offsets_are_fixed and layout.offsets) or options.offsets or settle_offsets(passages, layout.offsets)
    )
    if not options.add_negatives:
        return Placer(offsets, None)
    if not layout.lists_entities:
        logger.info("No negatives are added: this format gives pairs, not the entities of a text")
        return Placer(offsets, None)
    labels = (label for passage in passages for pair in passage.pairs for label in labels_of({"relation": pair[2]}))
    return Placer(offsets, options.negative_label or find_negative_label(labels) or DEFAULT_NEGATIVE_LABEL)
