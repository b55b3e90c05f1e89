"""Write results so that nothing is overwritten unasked, and no half-written file is left behind."""

import gzip
import json
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, BinaryIO, Self

from hf_sslre.data.rows import Row
from hf_sslre.errors import SSLREError
from hf_sslre.files import NO_ROOM_ERRORS, StrPath, atomic_files, atomic_path, checksum, claim_file, claim_folder

_MANIFEST = ".hf_sslre-files.json"


def _plain(value: Any) -> Any:
    """Arrays become lists; dates and decimals from a table become text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=_plain).encode


def write_rows(rows: Iterable[Mapping[str, Any]], path: StrPath | None, overwrite: bool = False) -> int:
    """Write rows to a file or to standard output, and return their count.

    A name that ends in .csv, .tsv, .xlsx or .parquet gives a table, and any other JSON lines. Add .gz to compress.
    """
    suffix = Path(str(path).lower().removesuffix(".gz")).suffix
    if suffix in (".xls", ".ods"):
        raise SSLREError(f"{path}: name a .jsonl, .csv, .tsv, .xlsx or .parquet file")
    with open_output(path, overwrite) as stream:
        if suffix in (".csv", ".tsv", ".xlsx", ".parquet"):
            from hf_sslre.data.tables import write_table

            return write_table(rows, stream, suffix)
        count = 0
        for row in rows:
            stream.write(json_line(row))
            count += 1
    return count


def json_line(row: Mapping[str, Any]) -> bytes:
    # Half of a surrogate pair has no UTF-8 form; backslashreplace writes it as the JSON escape it came from.
    return (to_json(row) + "\n").encode("utf-8", "backslashreplace")


@contextmanager
def open_output(path: StrPath | None, overwrite: bool = False) -> Iterator[BinaryIO]:
    """A binary stream to a file that appears only when complete, or to standard output for None and "-"."""
    if path is not None and path != "-" and not is_stream(path):
        opener: Any = gzip.open if Path(path).suffix == ".gz" else open
        with atomic_path(claim_file(path, overwrite)) as draft, opener(draft, "wb") as file:
            yield file
        return
    sys.stdout.flush()
    try:
        with nullcontext(sys.stdout.buffer) if path is None or path == "-" else Path(path).open("wb") as stream:
            yield stream
            stream.flush()
    except OSError as error:
        if error.errno in NO_ROOM_ERRORS:
            raise SSLREError(f"cannot write {path or 'standard output'} ({error.strerror})") from None
        raise


@contextmanager
def output_folder(folder: StrPath, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder`. They replace only unedited files of an earlier run."""

    def digests(root: Path, under: str = "") -> set[str]:
        files = filter(Path.is_file, [root / under, *(root / under).rglob("*")])
        return {f"{checksum(file)} {file.relative_to(root).as_posix()}" for file in files}

    with claim_folder(folder, overwrite) as target:
        ours: set[str] = set()
        with suppress(OSError, ValueError, TypeError):
            ours.update(json.loads((target / _MANIFEST).read_bytes()))
        with atomic_files(target, _MANIFEST, lambda p: p.name == _MANIFEST or digests(target, p.name) <= ours) as draft:
            yield draft
            ours |= (written := digests(draft))
            (draft / _MANIFEST).write_text(json.dumps(sorted(written)))


def is_stream(path: StrPath) -> bool:
    """Whether the path is a pipe or a device, such as /dev/null, which must be written and not replaced."""
    return Path(path).is_char_device() or Path(path).is_fifo()


class Spool:
    """Rows in a temporary file, to go through a stream again without holding it in memory."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def add(self, row: Any) -> Row:
        try:
            self._file.write(json_line(row))
        except OSError as error:
            raise SSLREError(f"cannot write in {tempfile.gettempdir()} ({error.strerror}): set TMPDIR") from None
        return row

    def __iter__(self) -> Iterator[Row]:
        self._file.seek(0)
        return map(json.loads, self._file)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # What a full disk left unwritten is not needed.
            self._file.close()
