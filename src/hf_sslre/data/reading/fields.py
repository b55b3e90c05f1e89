"""What a record's fields hold: their role, from their name, and their value, whether typed or spelled in a cell."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from hf_sslre.data.reading.placing import Mention
from hf_sslre.data.reading.sources import is_too_deep
from hf_sslre.data.rows import (
    LABEL_COLUMNS,
    MAX_TEXT_CHARACTERS,
    FieldError,
    brief,
    checked_relation,
    checked_text,
    plain_name,
)
from hf_sslre.errors import SSLREError
from hf_sslre.model.spans_sslre import UNSPACED

# Names are compared without case and punctuation. Within each list, an earlier name beats a later one.
_ROW_COLUMNS = {
    "text": "text sentence senttext sent sentences context sentencetext passage content",
    "tokens": "token tokens words tokenizedtext",
    "relation": LABEL_COLUMNS,
    "votes": "votes",
    "checked": "checked",
}
_SIDE_PREFIXES = (
    "h/t head/tail headentity/tailentity subj/obj subject/object subjectentity/objectentity sub/obj e1/e2 "
    "entity1/entity2 ent1/ent2 entitya/entityb arg1/arg2 em1/em2 term1/term2 source/target"
)
SIDE_NAMES = [tuple(pair.split("/")) for pair in _SIDE_PREFIXES.split()]
ENTITY_PARTS = {
    "name": "name text word mention entity surfaceform value",
    "pos": "pos span position offsets charspan tokspan tokenspan boundaries charoffset",
    "start": "start begin offset startchar charstart startidx startindex startpos startoffset startposition starttoken",
    "end": "end endchar charend endidx endindex endpos endoffset endposition endtoken",
    "id": "id qid mid uri",
    "type": "type label ner entitytype",
    "aliases": "aliases alias",
    "indices": "indices",
    "mentions": "mentions",
}
ROLES = (
    *_ROW_COLUMNS,
    *(side + part for side in ("head", "tail") for part in ("", "_pos", "_start", "_end", "_id", "_type", "_aliases")),
)
_DECIMAL_COMMA = re.compile(r",00?\s*$")
_SPAN = re.compile(r"[\s\[(]*(\d{1,9})[\s,:;-]+(\d{1,9})[\s\])]*")
_PIECES = re.compile(r"\s*\d{1,9}[ :-]\d{1,9}(\s*[,;]\s*\d{1,9}[ :-]\d{1,9})+\s*")
_NUMBERS = re.compile(r"\s*\[[\d\s.,e+-]+\]\s*")
_LITERAL = re.compile(r"""\s*(\[\s*[\[{('"\]\d]|\{\s*['"])""")

# From a role, such as "text" or "head_start", to the column that holds it.
Columns = dict[str, str]


def find_column(names: Iterable[str], spellings: str) -> str | None:
    return _first(_by_plain_name(names), spellings)


def find_columns(names: Iterable[str], chosen: Mapping[str, str], sides: Iterable[tuple[str, ...]] = ()) -> Columns:
    """The user's `chosen` columns that exist, and usual names for the other roles. Choosing "" leaves a role empty."""
    names = list(names)
    known = _by_plain_name(names)
    picked = {role: name if name in names else known.get(plain_name(name)) for role, name in chosen.items() if name}
    free = {plain: name for plain, name in known.items() if name not in picked.values()}
    found = {role: _first(free, spellings) for role, spellings in _ROW_COLUMNS.items()}
    found |= _entity_columns(free, chosen, [*SIDE_NAMES, *sides])
    return {role: name for role, name in (found | dict.fromkeys(chosen) | picked).items() if name is not None}


@lru_cache(maxsize=64)
def text_column_among(names: tuple[str, ...], chosen: str | None = None) -> str | None:
    return find_columns(names, {"text": chosen} if chosen else {}).get("text")


def check_chosen_columns(names: Iterable[str], chosen: Mapping[str, str]) -> None:
    names = list(names)
    found = find_columns(names, chosen)
    for role, name in chosen.items():
        if role not in ROLES:
            raise SSLREError(f"{brief(role)} is not a column's role; choose from {', '.join(ROLES)}")
        if name and role not in found:
            raise SSLREError(f"has no column {brief(name)}, only {listed(names)}")


def locates(columns: Columns, side: str) -> bool:
    return any(side + part in columns for part in ("", "_pos", "_start"))


def is_header(names: Iterable[str], chosen: Mapping[str, str]) -> bool:
    """Whether a row of a table, or an object's keys, name the columns of relation data."""
    columns = {} if any(map(str.isdigit, chosen.values())) else find_columns(names, chosen)
    return "text" in columns or "tokens" in columns or (locates(columns, "head") and locates(columns, "tail"))


def listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(map(brief, names[:20])) + ", ..." * (len(names) > 20)


def entity_parts(keys: Iterable[str]) -> dict[str, str]:
    """From part to key, for an entity that is an object of its own."""
    known = _by_plain_name(keys)
    return {part: key for part, spellings in ENTITY_PARTS.items() if (key := _first(known, spellings))}


def _entity_columns(known: dict[str, str], chosen: Mapping[str, str], prefixes: list[tuple[str, ...]]) -> Columns:
    """Those of the first pair of prefixes that locates both entities, so that a stray "source" is not a head."""
    with_starts = tuple(name for name in known if _first(known, ENTITY_PARTS["start"], name) and name)
    candidates = (
        _side_columns(known, "head", head) | _side_columns(known, "tail", tail)
        for head, tail in (*prefixes, *[with_starts] * (len(with_starts) == 2))
    )
    found = max(candidates, key=lambda found: _rank(found | dict(chosen)))
    for side in ("head", "tail"):  # A chosen column, such as GENE, brings its own, such as GENE_START.
        prefix = re.sub("(?<=.)(name|text|mention)$", "", plain_name(chosen.get(side, "")))
        if prefix and (own := _side_columns(known, side, prefix)):
            found = {role: name for role, name in found.items() if not role.startswith(side)} | own
    return found


def _rank(columns: Columns) -> tuple[int, int]:
    located = sum(locates(columns, side) for side in ("head", "tail"))
    return located, not located and "head_id" in columns and "tail_id" in columns


def _side_columns(known: dict[str, str], side: str, prefix: str) -> Columns:
    found = {f"{side}_{part}": _first(known, spellings, prefix) for part, spellings in ENTITY_PARTS.items()}
    found[side] = found.pop(f"{side}_name") or known.get(prefix)
    return {role: name for role, name in found.items() if name is not None}


def _by_plain_name(names: Iterable[str]) -> dict[str, str]:
    # Of "Text" and "text" the one already in plain form wins.
    return {plain_name(name): name for name in sorted(names, key=lambda name: name == plain_name(name))}


def _first(known: dict[str, str], spellings: str, prefix: str = "") -> str | None:
    return next((known[prefix + name] for name in spellings.split() if prefix + name in known), None)


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or (isinstance(value, float) and value != value)


def structure(value: Any) -> Any:
    """The list or object that a cell spells in JSON or, as pandas writes it, in Python; else the value itself."""
    if not isinstance(value, str):
        return value.tolist() if hasattr(value, "tolist") else value
    if not _LITERAL.match(value) or len(value) > 4 * MAX_TEXT_CHARACTERS:
        return value
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                parsed = json.loads(json.dumps(parse(value), ensure_ascii=False).encode().decode())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, OverflowError):
            continue
        return value if is_too_deep(parsed) else parsed
    return value


def object_in(value: Any, column: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise FieldError(column, f"expected an object, not {brief(value)}")
    return value


def list_in(value: Any, column: str) -> list[Any]:
    value = structure(value)
    if isinstance(value, dict) and all(isinstance(cells, list) for cells in value.values()):
        # `datasets` stores a sequence of objects as an object of lists.
        return [dict(zip(value, cells, strict=True)) for cells in zip_longest(*value.values())]
    if not isinstance(value, list | tuple):
        raise FieldError(column, "is missing" if value is None else f"expected a list, not {brief(value)}")
    return list(value)


def text_in(value: Any, column: str) -> tuple[str, list[str] | None]:
    """A text, and its tokens if it came as a list."""
    value = structure(value)
    if not isinstance(value, list | tuple):
        return checked_text(value, column), None
    if not set(map(type, tokens := list(value))) <= {str}:
        raise FieldError(column, f"expected a list of strings, not {brief(tokens)}")
    by_character = all(len(token) <= 1 for token in tokens) and UNSPACED.search("".join(tokens))
    return checked_text(("" if by_character else " ").join(tokens), column), tokens


def relation_in(value: Any, column: str) -> str | list[str] | None:
    return checked_relation(structure(value), column)


def vector_in(value: Any) -> list[float] | None:
    """Numbers from 0 to 1, one for each class. In a cell they may lack commas, as NumPy prints them."""
    if isinstance(value, str) and _NUMBERS.fullmatch(value):
        with suppress(ValueError):
            value = [float(number) for number in re.findall(r"[^\s,\[\]]+", value)]
    value = value.tolist() if hasattr(value, "tolist") else value
    is_vector = isinstance(value, list) and len(value) > 1 and all(type(x) in (int, float, bool) for x in value)
    return value if is_vector and min(value) >= 0 and max(value) <= 1 else None


def name_in(value: Any, column: str) -> str | None:
    if isinstance(value, str):
        return value if value.strip() else None
    if is_blank(value):
        return None
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise FieldError(column, f"expected a name, not {brief(value)}")
    return str(value).removesuffix(".0")


def offset_in(value: Any, column: str) -> int | None:
    if type(value) is int:
        return value
    if is_blank(value):
        return None
    with suppress(ValueError):
        if (number := float(_DECIMAL_COMMA.sub("", str(value)))).is_integer():
            return int(number)
    raise FieldError(column, f"expected a whole number, not {brief(value)}")


def span_in(value: Any, column: str) -> tuple[int | None, int | None]:
    if type(value) is list and len(value) == 2 and type(value[0]) is type(value[1]) is int:
        return value[0], value[1]
    if isinstance(value, str) and (span := _SPAN.fullmatch(value)):
        return int(span[1]), int(span[2])
    value = structure(value)
    if not isinstance(value, list | tuple):
        return offset_in(value, column), None
    if len(value) != 2 or None in value:
        raise FieldError(column, f"expected [start, end], not {brief(value)}")
    return offset_in(value[0], column), offset_in(value[1], column)


def entity_in(value: Any, column: str) -> Mention:
    """An entity given as a name, as [start, end], as [start, end, type], or as an object with any of the parts."""
    if isinstance(value, str) and value[:1].isalnum():
        return Mention(column, value)
    if isinstance(value, list) and len(value) > 2 and type(value[0]) is type(value[1]) is int is not type(value[2]):
        return Mention(column, None, value[0], value[1], {"type": value[2]})
    if not isinstance(value, dict):
        parsed = structure(value)
        if isinstance(parsed, list | tuple) and (not isinstance(value, str) or len(parsed) == 2):
            return Mention(column, None, *span_in(parsed, column))
        if not isinstance(parsed, Mapping):
            return Mention(column, name_in(value, column))
        value = parsed
    mention = Mention(column)
    for key, part, field in _parts(tuple(value), column):
        if part is not None:
            set_part(mention, part, value[key], field)
        elif value[key] is not None:
            mention.details[key] = value[key]
    return mention


@lru_cache(maxsize=4_096)
def _parts(keys: tuple[str, ...], column: str) -> list[tuple[str, str | None, str]]:
    part_of = {key: part for part, key in entity_parts(keys).items()}
    in_order = sorted(keys, key=lambda key: part_of.get(key) != "name")  # The name is handed on to the mentions.
    return [(key, part_of.get(key), f"{column}.{key}") for key in in_order]


def set_part(mention: Mention, part: str, value: Any, column: str) -> None:
    if part == "name":
        mention.name = name_in(value, column)
    elif is_blank(value):
        return
    elif part == "pos":
        mention.column = column
        if type(value) is list and len(value) == 2 and type(value[0]) is type(value[1]) is int:
            mention.start, mention.end = value
            return
        if isinstance(value, str):
            value = re.split("[,;]", value) if _PIECES.fullmatch(value) else structure(value)
        is_nested = isinstance(value, list) and value and all(type(x) is list or _SPAN.fullmatch(str(x)) for x in value)
        pieces = [span_in(piece, column) for piece in (value if is_nested else [value])]
        mention.start, mention.end, mention.has_gaps = pieces[0][0], pieces[-1][1], len(pieces) > 1
    elif part == "start":
        mention.column, mention.start = column, offset_in(value, column)
    elif part == "indices":  # The token numbers of each mention.
        for numbers in list_in(value, column):
            if not (found := [n for item in list_in(numbers, column) if (n := offset_in(item, column)) is not None]):
                raise FieldError(column, "a mention has no token numbers")
            mention.mentions = (*mention.mentions, Mention(column, mention.name, min(found), max(found) + 1))
    elif part == "mentions":
        mention.mentions = [entity_in(each, column) for each in value] if isinstance(value, list) else ()
    elif part == "end":
        mention.end = offset_in(value, column)
    else:
        value = value.get("@value", value) if isinstance(value, dict) else value
        mention.details[part] = value.strip() if isinstance(value, str) else value


class EntityColumns:
    """The columns that describe the head, or the tail."""

    def __init__(self, columns: Columns, side: str) -> None:
        self._side, self._whole = side, columns.get(side)
        self._parts = {role.removeprefix(f"{side}_"): name for role, name in columns.items() if f"{side}_" in role}

    def read(self, record: Mapping[str, Any]) -> Mention:
        mention = entity_in(record.get(self._whole), self._whole) if self._whole else Mention(self._side)
        for part, column in self._parts.items():
            set_part(mention, part, record.get(column), column)
        return mention

    def pointer(self, record: Mapping[str, Any]) -> Any:
        """The value that may be the index or the id of a listed entity."""
        return record.get(self._whole or self._parts.get("id", ""))
