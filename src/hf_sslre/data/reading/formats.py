"""The known formats: how each is recognised, how it counts offsets, and how its records map onto a reader's."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from hf_sslre.data.reading.readers import DocumentReader, PairReader, Reader, Sample
from hf_sslre.data.reading.sources import Keyed, Records, Source, Unreadable, usable
from hf_sslre.data.reading.tags import has_role_tags
from hf_sslre.data.rows import FieldError, brief
from hf_sslre.errors import SSLREError
from hf_sslre.model.spans_sslre import closest_pair, find_name, stripped

_GIDS_END = "###END###"
_NUMBERED = re.compile(r"""\s*(\d+)\s+(?:["“](.*)["”]|(\S.*))""", re.DOTALL)


class Format(NamedTuple):
    fits: Callable[[Sample], object]
    reader: Callable[[Sample], Reader] = PairReader
    convert: Callable[[Any], Iterable[Any]] | None = None
    # How the format usually counts, beside a text and beside tokens. Unless `fixed`, the file's evidence overrules it.
    offsets: str | None = None
    token_offsets: str | None = None
    fixed: bool = False

    def converted(self, record: Any) -> list[Any]:
        try:
            return list(self.convert(usable(record))) if self.convert else [usable(record)]
        except SSLREError:
            raise
        except KeyError as error:
            raise FieldError(str(error.args[0]), "is missing") from None
        except (TypeError, ValueError, IndexError, AttributeError) as error:
            raise SSLREError(f"is not laid out like the format's other records: {brief(str(error))}") from None


def _fewrel(record: Any) -> Iterator[Any]:
    record = record.value | {"relation": record.key} if isinstance(record, Keyed) else dict(record)
    for side in "ht":
        if not _is_fewrel_entity(record.get(side)):
            raise FieldError(side, f"expected [name, id, [[token numbers]]], not {brief(record.get(side))}")
        record[side] = dict(zip(("name", "id", "indices"), record[side], strict=True))
    yield record


def _is_fewrel_entity(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 3 and isinstance(value[2], list) and bool(value[2])


def _gids(record: Any) -> Iterator[Any]:
    text = record["6"].rstrip().removesuffix(_GIDS_END).strip()
    head, tail = {"name": record["3"], "id": record["1"]}, {"name": record["4"], "id": record["2"]}
    # Underscores mark which words are the entity. Spaces take their place once that has served to find it.
    if all(found := [find_name(side["name"], text) for side in (head, tail)]):
        spans = closest_pair(*found)
        for name in sorted((text[start:end] for start, end in spans), key=len, reverse=True):
            text = text.replace(name, name.replace("_", " "))
        head["pos"], tail["pos"] = (stripped(text, *span) for span in spans)
    others = {name: value for name, value in record.items() if name not in "123456" and value != _GIDS_END}
    yield {"text": text, "head": head, "tail": tail, "relation": record["5"]} | others


def _cotype(record: Any) -> Iterator[Any]:
    """An entity's `start` is its rank in the list, not an offset."""
    yield record | {"entityMentions": [entity | {"start": None} for entity in record.get("entityMentions") or ()]}


def _triples(record: Any) -> Iterator[Any]:
    yield {"text": record.key, "triples": record.value} if isinstance(record, Keyed) else record


def _has_triples(sample: Sample) -> object:
    first = sample.records[0]
    if isinstance(first, Keyed):
        return isinstance(first.value, list) and isinstance(first.value[0], list)
    return sample.relations_column()


def _has_keys(value: Any, keys: str) -> bool:
    return isinstance(value, dict) and value.keys() >= set(keys.split())


# Tried in this order. Formats of plain text are recognised by `text_records`.
FORMATS = {
    "semeval": Format(lambda s: False, partial(PairReader, tagged=True)),
    "fewrel": Format(lambda s: _is_fewrel_entity(s.first("h")), convert=_fewrel, offsets="tokens", fixed=True),
    "gids": Format(lambda s: any(str(s.first(n)).rstrip().endswith(_GIDS_END) for n in "67"), convert=_gids),
    "cotype": Format(lambda s: s.has("relationMentions"), DocumentReader, _cotype),
    "spert": Format(lambda s: s.has("entities") and s.relations_column(), DocumentReader, token_offsets="tokens"),
    "triples": Format(_has_triples, DocumentReader, _triples),
    "tacred": Format(lambda s: s.has("token subj_start subj_end obj_start obj_end"), offsets="tokens-inclusive"),
    "sent": Format(lambda s: s.has("sentence") and _has_keys(s.first("head"), "word pos"), offsets="tokens-inclusive"),
    "opennre": Format(lambda s: isinstance(s.first("h"), dict), offsets="characters", token_offsets="tokens"),
    "deepke": Format(lambda s: s.has("sentence head head_offset tail tail_offset"), offsets="characters"),
    "table": Format(lambda s: True),
}


def choose_format(sample: Sample) -> str:
    return next(name for name, layout in FORMATS.items() if layout.fits(sample))


def text_records(source: Source, format_name: str | None) -> tuple[str | None, Records | None]:
    """The format and the records of a file in a plain-text format. For any other file, no records."""
    if format_name == "semeval" or (format_name is None and not source.is_binary and _is_semeval(source.head)):
        return "semeval", ((line, _semeval_record(block)) for line, block in _semeval_blocks(source.lines()))
    return format_name, None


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
