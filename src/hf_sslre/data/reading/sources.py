"""Open a user's file, however it arrives: plain, compressed or through a pipe. Also the records that it yields."""

import bz2
import gzip
import json
import lzma
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from hf_sslre.data.rows import MAX_LINE_CHARACTERS, MAX_NESTING, brief
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath

_OPENERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
PARQUET, ZIP, OLD_EXCEL = b"PAR1\x15", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_HEAD_CHARACTERS = 200_000


@dataclass
class Source:
    """A file that can be read any number of times."""

    path: Path
    encoding: str

    @cached_property
    def signature(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(8)

    @property
    def is_binary(self) -> bool:
        return self.signature.startswith((PARQUET, ZIP, OLD_EXCEL))

    @cached_property
    def head(self) -> str:
        """The start of the text, from which its format is recognised."""
        with self.open_text() as text:
            return text.read(_HEAD_CHARACTERS)

    def open_text(self, newline: str | None = None) -> IO[str]:
        opener = next((opener for start, opener in _OPENERS.items() if self.signature.startswith(start)), open)
        return opener(self.path, "rt", encoding=self.encoding, newline=newline)

    def lines(self, newline: str | None = None) -> Iterator[str]:
        with self.open_text(newline) as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS + 1), ""), start=1):
                if len(line) > MAX_LINE_CHARACTERS:
                    raise SSLREError(f"line {number} is longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
                yield line


@contextmanager
def open_source(path: StrPath, encoding: str | None = None) -> Iterator[Source]:
    """Open a file, or standard input for "-". Any fault met inside the block is reported under the file's name."""
    name = "standard input" if path == "-" else str(path)
    codec = "utf-8-sig" if encoding is None or encoding.lower() in ("utf-8", "utf8") else encoding
    try:
        "".encode(codec)
    except LookupError:
        raise SSLREError(f"{encoding!r} is not a text encoding") from None
    try:
        with ExitStack() as stack:
            yield Source(_regular_file(path, stack), codec)
    except SSLREError as error:
        raise SSLREError(f"{name}: {error}") from None
    except UnicodeError as error:
        raise SSLREError(
            f"{name}: not {encoding or 'UTF-8'} text ({error}): "
            "save it as UTF-8, or give --encoding, such as utf-16 or cp1252"
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise SSLREError(f"{name}: {getattr(error, 'strerror', None) or error}") from None


def _regular_file(path: StrPath, stack: ExitStack) -> Path:
    if path != "-" and Path(path).is_file():
        return Path(path)
    pipe = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "input"
    with copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy


# Each record with the line it starts on, where the file has lines, or with its file in a folder.
Records = Iterator[tuple[int | str | None, Any]]
# Whether these column names are the ones the reader is looking for.
HeaderTest = Callable[[Iterable[str]], bool]

TOO_DEEP = f"lists and objects are nested deeper than the limit of {MAX_NESTING}"


@dataclass
class Unreadable:
    """Stands for a broken record, after which reading can go on."""

    problem: str
    content: Any


@dataclass
class Keyed:
    """A record that a JSON object files under a key, such as its label or its sentence."""

    key: str
    value: Any


def usable(record: Any) -> Any:
    if isinstance(record, Unreadable):
        raise SSLREError(record.problem)
    return record


def place(number: int, line: int | str | None) -> str:
    if isinstance(line, str):
        return line
    return f"row {number}" if line in (None, number) else f"row {number} (line {line})"


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [item for item in level if isinstance(item, list | dict)]
        if not level:
            return False
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return True


def load_object(path: StrPath) -> dict[str, Any]:
    """A small JSON file that maps labels to something."""
    try:
        given = json.loads(Path(path).read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise SSLREError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise SSLREError(f"{path}: not valid JSON: {error}") from None
    if not isinstance(given, dict):
        raise SSLREError(f"{path}: expected a JSON object with labels as keys, not {brief(given)}")
    return given


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in members:
        if found.setdefault(key, value) != value:
            raise ValueError(f"the key {brief(key)} has two values")
    return found
