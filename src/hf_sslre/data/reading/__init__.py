"""Read rows from whatever holds them."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from hf_sslre.data.reading.catalog import standard_set
from hf_sslre.data.reading.parsing import file_rows, object_rows
from hf_sslre.data.reading.settings import ReadingOptions
from hf_sslre.data.rows import Row, checked_rows
from hf_sslre.files import StrPath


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
    return object_rows(source, settings)
