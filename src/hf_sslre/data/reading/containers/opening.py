"""Recognise a file's container from its content."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from hf_sslre.data.reading.containers.delimited import delimited_records
from hf_sslre.data.reading.containers.excel import excel_records
from hf_sslre.data.reading.containers.json_file import is_json, json_records
from hf_sslre.data.reading.containers.parquet import parquet_records
from hf_sslre.data.reading.containers.record import HeaderTest, Records
from hf_sslre.data.reading.sources import Source, open_source
from hf_sslre.data.rows import python_records
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath

Input = StrPath | Iterable[Any]
_PARQUET, _ZIP, _OLD_EXCEL = b"PAR1\x15", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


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
    return is_binary(source) or is_json(source) or not {".csv", ".tsv"}.isdisjoint(map(str.lower, source.path.suffixes))


def is_binary(source: Source) -> bool:
    return source.signature.startswith((_PARQUET, _ZIP, _OLD_EXCEL))


def read_records(source: Source, is_header: HeaderTest, sheet: str | None = None) -> Records:
    if source.signature.startswith(_PARQUET):
        return parquet_records(source)
    if source.signature.startswith(_ZIP):
        return excel_records(source, is_header, sheet)
    if source.signature.startswith(_OLD_EXCEL):
        raise SSLREError("is an old or password-protected Excel file: save it as .xlsx or CSV")
    return json_records(source, is_header) if is_json(source) else delimited_records(source, is_header)
