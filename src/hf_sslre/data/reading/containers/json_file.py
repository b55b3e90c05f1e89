"""JSON lines, arrays, pretty-printed objects one after another, and objects that wrap or group the records."""

import json
import re
from itertools import islice
from typing import Any

from hf_sslre.data.reading.containers.json_scanner import JsonScanner, ValueTooLongError, vetted
from hf_sslre.data.reading.containers.record import TOO_DEEP, HeaderTest, Keyed, Records, Unreadable
from hf_sslre.data.reading.sources import Source

# Not every bracket starts JSON: a table's first cell may be "[E1] Ada [/E1] ...".
_START = re.compile(r"""\s*(\{\s*["'}]|\{.*\n\{"|\[\s*([\[{"\]]|$))""")
_WRAPPERS = {"data", "rows", "records", "examples", "items", "instances", "sentences", "documents", "triples"}


def is_json(source: Source) -> bool:
    return _START.match(source.head) is not None


def json_records(source: Source, is_header: HeaderTest) -> Records:
    if _has_one_value_a_line(source.head):
        yield from _line_records(source)
        return
    is_group = source.head.lstrip().startswith("{") and not _starts_with_record(source, is_header)
    with source.open_text() as text:
        scanner = JsonScanner(text)
        while start := scanner.peek():
            if start == "[":
                yield from scanner.items()
            elif is_group:
                yield from _grouped_records(scanner)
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


def _line_records(source: Source) -> Records:
    for number, line in enumerate(source.lines(), start=1):
        if not line.isspace():
            yield number, _decoded(line)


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
    with source.open_text() as text:
        scanner = JsonScanner(text)
        try:
            first = scanner.value()
        except ValueTooLongError:
            return False
        if not isinstance(first, dict) or scanner.peek():
            return True
        return is_header(first) or not any(isinstance(value, list) for value in first.values())


def _object_records(line: int, record: Any) -> Records:
    """One record, or a whole table by columns, as pandas writes by default."""
    columns = list(record.values()) if isinstance(record, dict) else []
    if columns and all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        yield from ((None, {name: column[key] for name, column in record.items()}) for key in columns[0])
    elif columns and all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        yield from ((None, dict(zip(record, cells, strict=True))) for cells in zip(*columns, strict=True))
    else:
        yield line, record


def _grouped_records(scanner: JsonScanner) -> Records:
    for key in scanner.keys():  # noqa: SIM118
        if scanner.peek() != "[":
            scanner.value()  # Facts about the file, such as its version.
        elif key.casefold() in _WRAPPERS:
            yield from scanner.items()
        else:
            first_line, rest = scanner.line, []
            for line, item in scanner.items():
                if isinstance(item, dict):
                    yield line, Keyed(key, item)
                elif isinstance(item, Unreadable):
                    yield line, item
                else:
                    rest.append(item)
            if rest:
                yield first_line, Keyed(key, rest)
