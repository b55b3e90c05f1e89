"""JSON lines, arrays, pretty-printed objects one after another, and objects that wrap or group the records."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile
from typing import IO, Any

from hf_sslre.data.reading.sources import TOO_DEEP, HeaderTest, Keyed, Records, Source, Unreadable, is_too_deep
from hf_sslre.data.rows import MAX_LINE_CHARACTERS, MAX_NESTING
from hf_sslre.data.writing import to_json
from hf_sslre.errors import SSLREError

# Not every bracket starts JSON: a table's first cell may be "[E1] Ada [/E1] ...".
_START = re.compile(r"""\s*(\{\s*["'}]|\{.*\n\{"|\[\s*([\[{"\]]|$))""")
_WRAPPERS = {"data", "rows", "records", "examples", "items", "instances", "sentences", "documents", "triples"}
_RECORD_KEYS = {"annotations", "completions", "vertexSet", "weak_labels", "passages"}  # Of records without a text.
_CHUNK = 1 << 18
_LONGEST_ATOM = 64  # A number or an escape that a chunk cuts in two fails this close to the chunk's end.
_SPACE = re.compile(r"\s*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_decode_at = json.JSONDecoder().raw_decode


def is_json(source: Source) -> bool:
    return _START.match(source.head) is not None


def json_records(source: Source, is_header: HeaderTest) -> Records:
    if _has_one_value_a_line(source.head):
        yield from ((number, _decoded(line)) for number, line in enumerate(source.lines(), 1) if not line.isspace())
        return
    is_group = source.head.lstrip().startswith("{") and not _starts_with_record(source, is_header)
    with source.open_text() as text:
        scanner = JsonScanner(text)
        while start := scanner.peek():
            if start == "[":
                yield from scanner.items()
            elif is_group:
                yield from _grouped_records(scanner, is_header)
            else:
                yield from _object_records(scanner.line, scanner.value())


def _has_one_value_a_line(head: str) -> bool:
    """Judged on several lines, so that a broken first line is reported as one bad row."""
    lines = list(islice(filter(str.strip, head.split("\n")), 3))
    if len(lines) < 2:
        return False
    values = [_decoded(line) for line in lines]
    return isinstance(values[0], dict | list) or (
        lines[0].startswith("{") and lines[1].startswith("{") and isinstance(values[1], dict)
    )


def _decoded(line: str) -> Any:
    try:
        # Joining files that Windows wrote leaves their byte-order marks inside.
        return vetted(json.loads(line.removeprefix("\ufeff")), line)
    except json.JSONDecodeError as error:
        return Unreadable(f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.pos + 1}", line)
    except ValueError as error:
        return Unreadable(f"not valid JSON: {error}", line)
    except RecursionError:
        return Unreadable(TOO_DEEP, line)


def _starts_with_record(source: Source, is_header: HeaderTest) -> bool:
    with source.open_text() as text, suppress(SSLREError):  # Spares holding a long object of records to find that out.
        scanner = JsonScanner(text)
        members = islice(scanner.keys(), 3)
        if (
            len(list(takewhile(lambda _: scanner.peek() == "{" and _is_record(scanner.value(), is_header), members)))
            == 3
        ):
            return False
    with source.open_text() as text:
        scanner = JsonScanner(text)
        try:
            first = scanner.value()
        except SSLREError:  # Too long for one record, or broken, which reading it will report.
            return False
        if not isinstance(first, dict) or scanner.peek():
            return True
        holds_records = any(isinstance(value, list) or _is_record(value, is_header) for value in first.values())
        return _is_record(first, is_header) or not holds_records


def _is_record(value: Any, is_header: HeaderTest) -> bool:
    return isinstance(value, dict) and (not _RECORD_KEYS.isdisjoint(value) or is_header(value))


def _object_records(line: int, record: Any) -> Records:
    """One record, or a whole table by columns, as pandas writes by default."""
    columns = list(record.values()) if isinstance(record, dict) and "ner" not in record else []
    if columns and all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        yield from ((None, {name: column[key] for name, column in record.items()}) for key in columns[0])
    elif columns and all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        yield from ((None, dict(zip(record, cells, strict=True))) for cells in zip(*columns, strict=True))
    else:
        yield line, record


def _grouped_records(scanner: "JsonScanner", is_header: HeaderTest) -> Records:
    by_id = False
    for key in scanner.keys():  # noqa: SIM118
        if scanner.peek() != "[":
            line, value = scanner.line, scanner.value()
            # Records filed under their ids. Anything before them is a fact about the file, such as its version.
            if by_id := by_id or _is_record(value, is_header):
                yield line, value | {"id": value.get("id", key)} if isinstance(value, dict) else value
        elif key.casefold() in _WRAPPERS:
            yield from scanner.items()
        else:
            first_line, rest = scanner.line, []
            for line, item in scanner.items():
                if isinstance(item, dict | Unreadable):
                    yield line, Keyed(key, item) if isinstance(item, dict) else item
                else:
                    rest.append(item)
            if rest:
                yield first_line, Keyed(key, rest)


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
    """Streams a document through `json`. ijson would refuse the NaN that Python writes, and names no line."""

    def __init__(self, text: IO[str]) -> None:
        self._text, self._buffer, self._at, self.line = text, "", 0, 1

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
            raise SSLREError(
                f"line {self.line}: a value is longer than the limit of {MAX_LINE_CHARACTERS:,} characters"
            )
        # Doubling keeps the retries on one long value linear.
        if more := self._text.read(max(_CHUNK, unread)):
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)
