"""Open a user's file, however it arrives: plain, compressed or through a pipe."""

import bz2
import gzip
import lzma
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from hf_sslre.data.rows import MAX_LINE_CHARACTERS
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath

_OPENERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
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
    try:
        with ExitStack() as stack:
            yield Source(_regular_file(path, stack), _codec(encoding))
    except SSLREError as error:
        raise SSLREError(f"{name}: {error}") from None
    except UnicodeError as error:
        raise SSLREError(
            f"{name}: not {encoding or 'UTF-8'} text ({error}): "
            "save it as UTF-8, or give --encoding, such as utf-16 or cp1252"
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise SSLREError(f"{name}: {getattr(error, 'strerror', None) or error}") from None


def _codec(encoding: str | None) -> str:
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise SSLREError(f"{encoding!r} is not a text encoding") from None
    return "utf-8-sig" if encoding is None or encoding.lower() in ("utf-8", "utf8") else encoding


def _regular_file(path: StrPath, stack: ExitStack) -> Path:
    if path != "-" and Path(path).is_file():
        return Path(path)
    pipe = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "input"
    with copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy
