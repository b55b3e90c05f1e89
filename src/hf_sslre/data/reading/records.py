"""The records of a file of any type, recognised from its content, and what becomes of those that cannot be read."""

import hashlib
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from hf_sslre.data.reading.json_files import is_json, json_records
from hf_sslre.data.reading.sources import (
    OLD_EXCEL,
    PARQUET,
    ZIP,
    HeaderTest,
    Keyed,
    Records,
    Source,
    Unreadable,
    open_source,
)
from hf_sslre.data.reading.table_files import delimited_records, excel_records, parquet_records
from hf_sslre.data.rows import python_records
from hf_sslre.data.writing import Spool, json_line, write_rows
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath

logger = logging.getLogger(__name__)

Input = StrPath | Iterable[Any]


@contextmanager
def open_input(given: Input, encoding: str | None, read: Callable[[Source], Records]) -> Iterator[Records]:
    """The records of a file, or the items of a Python collection."""
    if isinstance(given, str | os.PathLike):
        with open_source(given, encoding) as source:
            yield read(source)
    else:
        yield ((None, item) for item in python_records(given))


def holds_records(source: Source) -> bool:
    """Where plain text is also allowed. Prose has commas too, so only its name shows a file to be CSV."""
    return source.is_binary or is_json(source) or not {".csv", ".tsv"}.isdisjoint(map(str.lower, source.path.suffixes))


def read_records(source: Source, is_header: HeaderTest, sheet: str | None = None) -> Records:
    if source.signature.startswith(PARQUET):
        return parquet_records(source)
    if source.signature.startswith(ZIP):
        return excel_records(source, is_header, sheet)
    if source.signature.startswith(OLD_EXCEL):
        raise SSLREError("is an old or password-protected Excel file: save it as .xlsx or CSV")
    if re.match(r"\s*<[?!](xml|doctype)", source.head, re.IGNORECASE):
        raise SSLREError("hf_sslre does not read XML or HTML: export JSON or a table")
    return json_records(source, is_header) if is_json(source) else delimited_records(source, is_header)


class InvalidRows:
    """Stops at the first bad row or, with `skip`, writes each aside with its fault when the block ends well."""

    def __init__(
        self, name: str, skip: bool, folder: StrPath, others_are_valid: Callable[[], bool] = lambda: True
    ) -> None:
        self._others_are_valid = others_are_valid
        self._stem = Path(folder, "input" if name == "-" else Path(name).stem)
        self._held = Spool() if skip else None
        self._digest = hashlib.sha256()
        self.count, self.first = 0, ""

    def add(self, place: str, error: SSLREError, record: Any) -> None:
        if self._held is None:
            raise SSLREError(f"{place}: {error}" + " (--skip-invalid sets such rows aside)" * self._others_are_valid())
        if isinstance(record, Unreadable | Keyed):
            record = record.content if isinstance(record, Unreadable) else {record.key: record.value}
        self._held.add(entry := {"where": place, "error": str(error), "record": record})
        self._digest.update(json_line(entry))
        self.count, self.first = self.count + 1, self.first or f"{place}: {error}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self._held is None:
            return
        with self._held:
            if self.count and not failure:
                # Named after its content: reading again writes the same file, and no other is ever replaced.
                path = f"{self._stem}.invalid-{self._digest.hexdigest()[:8]}.jsonl"
                write_rows(self._held, path, overwrite=True)
                logger.warning("Invalid rows skipped: %d, written to %s. The first is %s", self.count, path, self.first)
