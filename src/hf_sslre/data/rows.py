"""The row that every stage works on, and its checks.

    {"text": "...", "h": {"name": "...", "pos": [start, end]}, "t": {...}, "relation": "..."}

`pos` counts characters and its end is exclusive. `h` and `t` may add `id` and `type`. `relation` may be a list, or
absent. Other columns pass through.
"""

import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hf_sslre.errors import SSLREError

Row = dict[str, Any]
SIDES = ("h", "t")

# Without case and punctuation. Labels of the second group can also be real classes, so they yield to the first.
_NEGATIVE_SPELLINGS = (
    {"na", "norelation", "norel", "none", "nota", "noneoftheabove", "unrelated", "notrelated", "nil", "无关系"},
    {"other", "others", "unknown", "negative", "neg", "false", "null", "o", "无", "其他", "未知"},
)

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 70


class FieldError(SSLREError):
    """A fault in one field of a row. Whoever knows the file and the row adds them to the message."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"field {brief(field)}: {problem}")


def brief(value: Any) -> str:
    """A user's value as it appears in a message: quoted, short and on one line."""
    return _brief.repr(value)


def labels_of(row: Mapping[str, Any]) -> list[str]:
    """The row's labels; none if it is unlabelled."""
    relation = row.get("relation")
    if relation is None:
        return []
    return [relation] if isinstance(relation, str) else list(relation)


def find_negative_label(labels: Iterable[str], named: str | None = None) -> str | None:
    """The label that means "no relation": the one named, else the one with a usual spelling, else None."""
    known = sorted(set(labels))
    if named is not None:
        if named not in known:
            raise SSLREError(f"the negative label {brief(named)} is not among the labels {brief(known)}")
        return named
    for spellings in _NEGATIVE_SPELLINGS:
        found = [label for label in known if re.sub(r"[\W_]", "", label).casefold() in spellings]
        if len(found) > 1:
            raise SSLREError(f"any of {brief(found)} may mean 'no relation': merge them, or give --negative-label")
        if found:
            return found[0]
    return None


def pair_key(row: Mapping[str, Any]) -> tuple[str, str]:
    """What the rows of one bag share: each entity's id, or its name if it has no id."""
    head, tail = row["h"], row["t"]
    return (
        head["name"] if head.get("id") is None else str(head["id"]),
        tail["name"] if tail.get("id") is None else str(tail["id"]),
    )


def mention_key(row: Mapping[str, Any]) -> tuple[str, int, int, int, int]:
    """What rows share if they ask the same question: the text and both spans."""
    (head_start, head_end), (tail_start, tail_end) = row["h"]["pos"], row["t"]["pos"]
    return row["text"], head_start, head_end, tail_start, tail_end


def checked_rows(rows: Iterable[Mapping[str, Any]]) -> Iterator[Row]:
    """Check rows that arrive from Python, such as a list or a `Dataset`. The caller's rows are left as they are."""
    for number, given in enumerate(python_records(rows), start=1):
        try:
            if not isinstance(given, Mapping):
                raise SSLREError(f"expected a dict with text, h and t, not {brief(given)}")
            row = dict(given)
            text = checked_text(row.get("text"), "text")
            for side in SIDES:
                row[side] = _checked_entity(row.get(side), side, text)
            if "relation" in row:
                row["relation"] = checked_relation(row["relation"], "relation")
        except SSLREError as error:
            raise SSLREError(f"row {number}: {error}") from None
        yield row


def python_records(rows: Iterable[Any], features: Mapping[str, Any] | None = None) -> Iterator[Any]:
    """The items of a list, `Dataset` or `DataFrame`, with a `Dataset`'s class numbers turned into their names."""
    if isinstance(rows, Mapping):
        raise SSLREError(f"expected rows, not a dict of {brief(list(rows))}: pick one split, or put a row in a list")
    if hasattr(rows, "iterrows"):
        rows = rows.to_dict("records")  # type: ignore[attr-defined]
    features = features or getattr(rows, "features", None) or {}
    if hasattr(rows, "with_format"):  # A Dataset decodes batches several times faster than single rows.
        batches = rows.with_format(None).iter(1_000)
        rows = (
            dict(zip(batch, cells, strict=True)) for batch in batches for cells in zip(*batch.values(), strict=True)
        )
    kinds = {name: getattr(kind, "feature", kind) for name, kind in features.items()}
    classes = {name: kind.names for name, kind in kinds.items() if hasattr(kind, "int2str")}
    for row in rows:
        yield row | {name: _class_name(row[name], names) for name, names in classes.items()} if classes else row


def checked_text(text: Any, field: str) -> str:
    if not isinstance(text, str) or not text or text.isspace():
        raise FieldError(field, "is missing" if text is None else f"expected a sentence, not {brief(text)}")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise FieldError(
            field, f"has {len(text):,} characters and the limit is {MAX_TEXT_CHARACTERS:,}: split it into sentences"
        )
    return text


def checked_relation(value: Any, field: str) -> str | list[str] | None:
    """A label, several labels, or None for a blank. Class numbers become strings."""
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, list | tuple):
        labels = (_checked_label(item, field) for item in value)
        return list(dict.fromkeys(label for label in labels if label)) or None
    return _checked_label(value, field)


def _checked_label(value: Any, field: str) -> str | None:
    if value is None or value != value:  # NaN is pandas' blank.
        return None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int):
        raise FieldError(field, f"expected a label or a list of labels, not {brief(value)}")
    return str(value).strip() or None


def _class_name(number: Any, names: list[str]) -> Any:
    if isinstance(number, list):
        return [_class_name(item, names) for item in number]
    return None if number is None or number < 0 else names[number]


def _checked_entity(entity: Any, side: str, text: str) -> dict[str, Any]:
    if not isinstance(entity, Mapping):
        raise FieldError(side, f"expected a name and pos, not {brief(entity)}; load_relations reads other layouts")
    try:
        start, end = (offset.__index__() for offset in entity["pos"])
    except (KeyError, TypeError, ValueError, AttributeError):
        raise FieldError(f"{side}.pos", f"expected [start, end], not {brief(entity.get('pos'))}") from None
    if not 0 <= start < end <= len(text) or text[start:end].isspace():
        raise FieldError(f"{side}.pos", f"[{start}, {end}] covers no word of a text of {len(text)} characters")
    name = text[start:end]
    if entity.get("name") not in (None, name):
        raise FieldError(
            f"{side}.pos",
            f"characters [{start}, {end}) are {brief(name)}, not {brief(entity['name'])}; "
            "load_relations reads other ways of counting",
        )
    return {key: value for key, value in entity.items() if value is not None} | {"name": name, "pos": [start, end]}


MAX_TEXT_CHARACTERS = 100_000
MAX_PAIRS_IN_TEXT = 10_000
MAX_NESTING = 32
MAX_LINE_CHARACTERS = 10_000_000


def check_pair_count(count: int) -> None:
    if count > MAX_PAIRS_IN_TEXT:
        raise SSLREError(f"one text has {count:,} entity pairs and the limit is {MAX_PAIRS_IN_TEXT:,}: split it")
