"""Formats of plain text, read into records: SemEval's tagged sentences, brat's standoff files and PubTator."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from hf_sslre.data.reading.sources import Records, Source, Unreadable, open_source
from hf_sslre.data.reading.tags import has_role_tags
from hf_sslre.data.rows import MAX_TEXT_CHARACTERS, brief

_NUMBERED = re.compile(r"""\s*(\d+)\s+(?:["“](.*)["”]|(\S.*))""", re.DOTALL)
_BRAT_ENTITY = re.compile(r"(T\d+)\s+(\S+) (\d+ \d+(?:;\d+ \d+)*)\t(.*)")
_BRAT_RELATION = re.compile(r"R\d+\s+(\S+) (\S+):(\w+) (\S+):(\w+)\s*(\t.*)?")
_PUBTATOR_TEXT = re.compile(r"([^\s|]+)\|([ta])\|(.*)")


def text_records(source: Source, format_name: str | None) -> tuple[str | None, Records | None]:
    """The format and the records of a file in one of these formats. For any other file, no records."""
    if format_name is None and not source.is_binary:
        suffix, start = source.path.suffix, source.head.lstrip()
        if suffix == ".ann" or (_BRAT_ENTITY.match(start) and source.path.with_suffix(".txt").is_file()):
            format_name = "brat"
        elif _PUBTATOR_TEXT.match(start):
            format_name = "pubtator"
        elif _is_semeval(source.head):
            format_name = "semeval"
    if format_name == "brat":
        return format_name, iter([(None, _brat_record(source))])
    if format_name == "pubtator":
        return format_name, _pubtator_records(source.lines())
    if format_name == "semeval":
        return format_name, ((line, _semeval_record(block)) for line, block in _semeval_blocks(source.lines()))
    return format_name, None


def brat_folder_records(folder: Path, encoding: str | None) -> Records:
    for file in sorted(folder.rglob("*.ann")):
        with open_source(file, encoding) as source:
            yield str(file.relative_to(folder)), _brat_record(source)


def _brat_record(source: Source) -> Any:
    """Events, attributes and notes say nothing about a pair, and are passed over."""
    text_file = source.path.with_suffix(".txt")
    if not text_file.is_file():
        return Unreadable(f"brat keeps the text in {text_file.name}, beside this file, and that is missing", None)
    with Source(text_file, source.encoding).open_text(newline="") as file:
        text = file.read(MAX_TEXT_CHARACTERS + 1)
    entities, relations, events = [], [], {}
    for line in (line.rstrip("\n") for line in source.lines()):
        if entity := _BRAT_ENTITY.fullmatch(line):
            entities.append(dict(zip(("id", "type", "pos", "name"), entity.groups(), strict=True)))
        elif relation := _BRAT_RELATION.fullmatch(line):
            ends = (5, 3) if (relation[2], relation[4]) == ("Arg2", "Arg1") else (3, 5)
            relations.append((relation[ends[0]], relation[1], relation[ends[1]]))
        elif line.startswith("*") and len(words := line.split()) > 3:
            relations += [(head, words[1], tail) for head, tail in pairwise(words[2:])]
        elif event := re.match(r"(E\d+)\s+\S+:(T\d+)", line):
            events[event[1]] = event[2]  # A relation to an event is one to its trigger.
        elif line.strip() and line[0] not in "AMN#":
            return Unreadable(f"not a line of brat's: {brief(line)}", line)
    listed = [{"head": events.get(h, h), "type": label, "tail": events.get(t, t)} for h, label, t in relations]
    return {"text": text, "document": source.path.stem, "entities": entities, "relations": listed}


def _pubtator_records(lines: Iterable[str]) -> Records:
    filled = ((number, line.rstrip("\n")) for number, line in enumerate(lines, start=1) if line.strip())
    for name, group in groupby(filled, key=lambda item: item[1].partition("\t")[0].partition("|")[0].strip("\ufeff")):
        block = list(group)
        yield block[0][0], _pubtator_record(name, [line for _, line in block])


def _pubtator_record(name: str, lines: list[str]) -> Any:
    """Facts hold between concepts, each of which has several mentions."""
    texts, relations = [], []
    concepts: dict[str, dict[str, Any]] = {}
    for line in lines:
        cells = line.split("\t")
        if text := _PUBTATOR_TEXT.match(line):
            texts.append(text[3])
        elif len(cells) >= 5 and re.fullmatch(r"\d{1,9} \d{1,9}", " ".join(cells[1:3])):
            mention = {"start": int(cells[1]), "end": int(cells[2]), "name": cells[3]}
            for key in re.split("[|,]", cells[5].strip()) if len(cells) > 5 else ():
                if key not in ("", "-", "-1"):
                    concept = concepts.setdefault(key, {"id": key, "uri": key, "type": cells[4], "mentions": []})
                    concept["mentions"].append(mention)
        elif len(cells) >= 4 and not cells[1].isdigit():
            relations.append({"type": cells[1], "head": cells[2].strip(), "tail": cells[3].strip()})
        else:
            return Unreadable(f"not a title, abstract, mention or relation: {brief(line)}", lines)
    joined = " ".join(texts)
    if not all(
        each["name"] == joined[each["start"] : each["end"]] for c in concepts.values() for each in c["mentions"]
    ):
        joined = " ".join(map(str.rstrip, texts))  # An editor may have padded the title.
    return {"text": joined, "id": name, "entities": list(concepts.values()), "relations": relations}


def _is_semeval(head: str) -> bool:
    """A table of ids and tagged sentences differs in having a header, or further cells after the sentence."""
    lines = [line.strip() for line in head.split("\n", 20)[:20] if line.strip()]
    for before, line in zip(["", *lines], lines, strict=False):
        if has_role_tags(line):
            return bool(_NUMBERED.fullmatch(line)) and "\t" not in line.split(None, 1)[1] + before
    return False


def _semeval_blocks(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    start = 1
    block: list[str] = []
    for number, line in enumerate(lines, start=1):
        line = line.strip().removeprefix("\ufeff")
        if block and (_NUMBERED.fullmatch(line) or len(block) > 3):
            yield start, block
            block = []
        if line:
            start = start if block else number
            block.append(line)
    if block:
        yield start, block


def _semeval_record(block: list[str]) -> Any:
    if not (sentence := _NUMBERED.fullmatch(block[0])):
        return Unreadable(f'expected a number and a "sentence", not {brief(block[0])}', block)
    record = {"text": (sentence[2] or sentence[3] or "").strip(), "id": sentence[1]}
    for line in block[1:]:
        if line[:8].lower() == "comment:":
            if comment := line[8:].strip():
                record["comment"] = comment
        elif "relation" in record or has_role_tags(line):
            return Unreadable(f"expected one label after the sentence, but found {brief(line)}", block)
        else:
            record["relation"] = line
    return record
