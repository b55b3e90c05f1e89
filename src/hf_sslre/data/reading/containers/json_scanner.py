"""Step through a JSON document of any size, letting `json` decode one value at a time."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from hf_sslre.data.reading.containers.record import TOO_DEEP, Unreadable, is_too_deep
from hf_sslre.data.rows import MAX_LINE_CHARACTERS, MAX_NESTING
from hf_sslre.data.writing import to_json
from hf_sslre.errors import SSLREError

_CHUNK = 1 << 18
_LONGEST_ATOM = 64  # A number or an escape that a chunk cuts in two fails this close to the chunk's end.
_SPACE = re.compile(r"\s*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_decode_at = json.JSONDecoder().raw_decode


class ValueTooLongError(SSLREError):
    pass


def vetted(value: Any, spelling: str) -> Any:
    """A decoded value, unless it is valid JSON that no later stage could hold."""
    if spelling.count("[") + spelling.count("{") > MAX_NESTING and is_too_deep(value):
        return Unreadable(TOO_DEEP, spelling)
    if "\\u" in spelling and _SURROGATE_ESCAPE.search(spelling):
        try:
            to_json(value).encode()
        except UnicodeEncodeError:
            return Unreadable("a string holds half of a character (a lone surrogate escape)", spelling)
    return value


class JsonScanner:
    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self._buffer = ""
        self._at = 0
        self.line = 1

    def peek(self) -> str:
        """The next character that is not white space; "" at the end."""
        while True:
            self._move_to(_SPACE.match(self._buffer, self._at).end())  # type: ignore[union-attr]
            if len(self._buffer) - self._at > _LONGEST_ATOM or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _decode_at(self._buffer, self._at)
                break
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or len(self._buffer) - error.pos < _LONGEST_ATOM
                if not (cut and self._read_more()):
                    self._move_to(error.pos)
                    raise self.fault(error.msg.removesuffix(" at")) from None
            except RecursionError:
                raise SSLREError(f"line {self.line}: {TOO_DEEP}") from None
            except ValueError as error:
                raise self.fault(str(error)) from None
        spelling = self._buffer[self._at : end]
        self._move_to(end)
        return vetted(value, spelling)

    def items(self) -> Iterator[tuple[int, Any]]:
        """Each item of the array that starts here, with its line."""
        for _ in self._entries("[", "]"):
            yield self.line, self.value()

    def keys(self) -> Iterator[str]:
        """Each key of the object that starts here. The caller reads the value before asking for the next key."""
        for _ in self._entries("{", "}"):
            if not isinstance(key := self.value(), str):
                raise self.fault("expected a key in double quotes")
            self._take(":")
            yield key

    def fault(self, problem: str) -> SSLREError:
        near = self._buffer[self._at : self._at + 30]
        return SSLREError(f"line {self.line}: not valid JSON: {problem} at {repr(near) if near else 'the end'}")

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._take(",")
        self._take(closing)

    def _take(self, character: str) -> None:
        if self.peek() != character:
            raise self.fault(f"expected {character!r}")
        self._at += 1

    def _move_to(self, position: int) -> None:
        self.line += self._buffer.count("\n", self._at, position)
        self._at = position

    def _read_more(self) -> bool:
        unread = len(self._buffer) - self._at
        if unread > MAX_LINE_CHARACTERS:
            raise ValueTooLongError(
                f"line {self.line}: a JSON value is longer than the limit of {MAX_LINE_CHARACTERS:,} characters"
            )
        # Doubling keeps the retries on one long value linear.
        if more := self._text.read(max(_CHUNK, unread)):
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)
