"""Read a field's value, whether it is typed, as in JSON, or spelled out in a cell of a table."""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from hf_sslre.data.names import has_unspaced_script
from hf_sslre.data.reading.containers.record import is_too_deep
from hf_sslre.data.reading.formats.columns import entity_parts
from hf_sslre.data.reading.passage import Mention
from hf_sslre.data.rows import MAX_TEXT_CHARACTERS, FieldError, brief, checked_relation, checked_text

_DECIMAL_COMMA = re.compile(r",00?\s*$")
_SPAN = re.compile(r"[\s\[(]*(\d{1,9})[\s,:;-]+(\d{1,9})[\s\])]*")
_LITERAL = re.compile(r"""\s*(\[\s*[\[{('"\]\d]|\{\s*['"])""")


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
    if not isinstance(value, list | tuple):
        raise FieldError(column, "is missing" if value is None else f"expected a list, not {brief(value)}")
    return list(value)


def tokens_in(value: Any, column: str) -> list[str]:
    tokens = list_in(value, column)
    if not set(map(type, tokens)) <= {str}:
        raise FieldError(column, f"expected a list of strings, not {brief(tokens)}")
    return tokens


def text_in(value: Any, column: str) -> tuple[str, list[str] | None]:
    """A text, and its tokens if it came as a list."""
    value = structure(value)
    if not isinstance(value, list | tuple):
        return checked_text(value, column), None
    tokens = tokens_in(value, column)
    by_character = all(len(token) <= 1 for token in tokens) and has_unspaced_script("".join(tokens))
    return checked_text(("" if by_character else " ").join(tokens), column), tokens


def relation_in(value: Any, column: str) -> str | list[str] | None:
    return checked_relation(structure(value), column)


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
    """An entity given as a name, as [start, end], or as an object with any of name, offsets, id and type."""
    if isinstance(value, str) and value[:1].isalnum():
        return Mention(column, value)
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


@lru_cache(maxsize=256)
def _parts(keys: tuple[str, ...], column: str) -> list[tuple[str, str | None, str]]:
    part_of = {key: part for part, key in entity_parts(keys).items()}
    return [(key, part_of.get(key), f"{column}.{key}") for key in keys]


def set_part(mention: Mention, part: str, value: Any, column: str) -> None:
    if part == "name":
        mention.name = name_in(value, column)
    elif is_blank(value):
        return
    elif part == "pos":
        mention.column, (mention.start, mention.end) = column, span_in(value, column)
    elif part == "start":
        mention.column, mention.start = column, offset_in(value, column)
    elif part == "end":
        mention.end = offset_in(value, column)
    else:
        mention.details[part] = value.strip() if isinstance(value, str) else value
