"""The tagged text of SemEval-2010 Task 8, KBP37 and RELX: a numbered sentence, its label, and perhaps a comment."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from hf_sslre.data.reading.containers.record import Records, Unreadable
from hf_sslre.data.reading.formats.table import Table
from hf_sslre.data.reading.formats.tags import has_role_tags
from hf_sslre.data.rows import brief

_SENTENCE = re.compile(r"\s*(\d+)\s+(\S.*)", re.DOTALL)
_QUOTED = re.compile(r'["“](.*)["”]', re.DOTALL)


class SemEval(Table):
    def fits(self) -> bool:
        return False  # Recognised by `is_tagged_text`, before there are records.

    def expects_tags(self) -> bool:
        return True


def is_tagged_text(head: str) -> bool:
    """A table of ids and tagged sentences differs in having a header, or further cells after the sentence."""
    lines = [line.strip() for line in head.split("\n", 20)[:20] if line.strip()]
    for index, line in enumerate(lines):
        if has_role_tags(line):
            sentence = _SENTENCE.fullmatch(line)
            return bool(sentence and "\t" not in sentence[2] and not (index and "\t" in lines[index - 1]))
    return False


def tagged_text_records(lines: Iterable[str]) -> Records:
    for number, block in _blocks(lines):
        yield number, _record(block)


def _blocks(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    start = 1
    block: list[str] = []
    for number, line in enumerate(lines, start=1):
        line = line.strip().removeprefix("\ufeff")
        if block and (_SENTENCE.fullmatch(line) or len(block) > 3):
            yield start, block
            block = []
        if line:
            start = start if block else number
            block.append(line)
    if block:
        yield start, block


def _record(block: list[str]) -> Any:
    if not (sentence := _SENTENCE.fullmatch(block[0])):
        return Unreadable(f'expected a number and a "sentence", not {brief(block[0])}', block)
    quoted = _QUOTED.fullmatch(sentence[2])
    record = {"text": (quoted[1] if quoted else sentence[2]).strip(), "id": sentence[1]}
    for line in block[1:]:
        if line[:8].lower() == "comment:":
            if comment := line[8:].strip():
                record["comment"] = comment
        elif "relation" in record or has_role_tags(line):
            return Unreadable(f"expected one label after the sentence, but found {brief(line)}", block)
        else:
            record["relation"] = line
    return record
