"""Write results so that nothing is overwritten unasked, and no half-written file is left behind."""

import gzip
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath, atomic_path, claim_file


def _plain(value: Any) -> Any:
    """Arrays become lists; dates and decimals from a table become text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=_plain).encode


def write_rows(rows: Iterable[Mapping[str, Any]], path: StrPath | None, overwrite: bool = False) -> int:
    """Write JSON lines to a file (compressed if it ends in .gz) or to standard output. Returns the row count."""
    if path is not None and Path(path).suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise SSLREError(f"{path}: rows are written as JSON lines, so name a .jsonl file")
    count = 0
    with open_output(path, overwrite) as stream:
        for row in rows:
            stream.write(json_line(row))
            count += 1
    return count


def json_line(row: Mapping[str, Any]) -> bytes:
    # Half of a surrogate pair has no UTF-8 form; backslashreplace writes it as the JSON escape it came from.
    return (to_json(row) + "\n").encode("utf-8", "backslashreplace")


@contextmanager
def open_output(path: StrPath | None, overwrite: bool = False) -> Iterator[BinaryIO | gzip.GzipFile]:
    """A binary stream to a file that appears only when complete, or to standard output for None and "-"."""
    if path is None or path == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    target = Path(path)
    if is_stream(target):
        with target.open("wb") as stream:
            yield stream
        return
    claim_file(target, overwrite)
    with atomic_path(target) as draft, gzip.open(draft, "wb") if target.suffix == ".gz" else draft.open("wb") as file:
        yield file


def is_stream(path: StrPath) -> bool:
    """Whether the path is a pipe or a device, such as /dev/null, which must be written and not replaced."""
    return Path(path).is_char_device() or Path(path).is_fifo()
