"""The row that every stage works on, and its checks.

    {"text": "...", "h": {"name": "...", "pos": [start, end]}, "t": {...}, "relation": "..."}

`pos` counts characters and its end is exclusive. `h` and `t` may add `id` and `type`. `relation` may be a list, or
absent. `votes` lists what each source of labels said, and `checked` marks a label that a person confirmed. Other
columns pass through.
"""

import json
import logging
import re
import reprlib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from hf_sslre.errors import SSLREError
from hf_sslre.model.spans_sslre import stripped

logger = logging.getLogger(__name__)

Row = dict[str, Any]
SIDES = ("h", "t")
DEFAULT_NEGATIVE_LABEL = "NA"
# In the form of `plain_name`. An earlier name beats a later one.
LABEL_COLUMNS = (
    "relation relations label labels rellabel rel relationtype relationlabel relationname relationship predicate "
    "property class"
)

# In the form of `plain_name`. Labels of the second group can also be real classes, so they yield to the first.
_NEGATIVE_SPELLINGS = (
    {"na", "norelation", "norel", "none", "nota", "noneoftheabove", "unrelated", "notrelated", "nil", "无关系"},
    {"other", "others", "unknown", "negative", "neg", "false", "null", "o", "无", "其他", "未知"},
)
_NEGATIVE_SUFFIX = re.compile(r"[\W_](false|none|no[\W_]?rel(ation)?)$", re.IGNORECASE)  # As in DDI-false.
_TWO_CLASSES = {("0", "1"), ("-1", "1"), ("-1", "+1"), ("-", "+"), ("no", "yes"), ("n", "y"), ("f", "t")}
# As pandas writes them, and a spreadsheet's failed lookups. NA and None are labels.
_BLANKS = {"", "nan", "NaN", "NAN", "<NA>", "NaT", "#N/A", "#REF!", "#VALUE!", "#NAME?"}
_BOOLEANS = dict.fromkeys(("true", "1", "yes", "y"), True) | dict.fromkeys(("false", "0", "no", "n"), False)
_WHOLE_FLOAT = re.compile(r"^([+−-]?\d+)(\.0+)?([Ee]\+00)?$")  # pandas writes 1.0 for 1 in a column with a blank.
# Punctuation inside a label, unless it parts two digits.
_SEPARATOR = re.compile(r"(?<=[^\W_])(?!(?<=\d)[\W_]+\d)[\s_./:\u2010-\u2015-]+(?=[^\W_])|(?<!\d)\s+|\s+(?!\d)")

MAX_TEXT_CHARACTERS = 100_000
MAX_PAIRS_IN_TEXT = 10_000
MAX_NESTING = 32
MAX_LINE_CHARACTERS = 10_000_000
# What a spreadsheet would run. In CSV such a cell gets an apostrophe in front, which reading takes off again.
FORMULA = re.compile(r"(?![+-][\d.]+$)'*[=+@\t\r-]")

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


def plain_name(name: object) -> str:
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def label_key(label: str | int) -> str:
    """The form in which spellings of one label agree: `born_in`, `BORN IN` and `born-in`, but not `-1` and `1`."""
    return _SEPARATOR.sub("", _WHOLE_FLOAT.sub(r"\1", unicodedata.normalize("NFKC", str(label)).strip().casefold()))


def find_negative_label(labels: Iterable[str], named: str | int | None = None) -> str | None:
    """The label that means "no relation": the one named, else the one with a usual spelling, else None."""
    known = sorted(set(labels))
    if named is not None:
        if (found := match_labels([str(named)], known, None)[str(named)]) not in known:
            raise SSLREError(f"the negative label {brief(named)} is not among the labels {brief(known)}")
        return found
    usual = _usual_negatives(known)
    if len(usual) > 1:
        raise SSLREError(f"any of {brief(usual)} may mean 'no relation': merge them, or give --negative-label")
    return usual[0] if usual else None


def match_labels(labels: Iterable[str], known: Iterable[str], negative_label: str | None) -> dict[str, str]:
    """From each of a file's labels to a model's spelling of it. One that the model lacks maps to itself."""
    known = list(known)
    by_key = {label_key(label): label for label in reversed(known)}
    matched = {label: label if label in known else by_key.get(label_key(label), label) for label in labels}
    if negative_label is not None:
        # Beside the model's own negative label, "Other" is a class that the model lacks.
        has_own = negative_label in matched.values()
        for label in _usual_negatives(list(matched)):
            if matched[label] not in known and (not has_own or plain_name(label) in _NEGATIVE_SPELLINGS[0]):
                matched[label] = negative_label
    return matched


def _usual_negatives(labels: list[str]) -> list[str]:
    for spellings in _NEGATIVE_SPELLINGS:
        if found := [label for label in labels if plain_name(label) in spellings]:
            return found
    if len(labels) == 2:
        for negative, positive in (labels, labels[::-1]):
            no, yes = label_key(negative), label_key(positive)
            if (no, yes) in _TWO_CLASSES or no in (f"no{yes}", f"not{yes}", f"non{yes}"):
                return [negative]
    found = [label for label in labels if _NEGATIVE_SUFFIX.search(label)]
    return found if len(found) == 1 else []


class LabelOrder(str):
    """Class names as JSON. As the `id` of a column of strings, they survive `map`, `filter` and Parquet."""

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return True  # Or `concatenate_datasets` would refuse a column that declares no order.


def declared_labels(dataset: Any) -> list[str] | None:
    """The class names that a `Dataset` declares for its label column, in their own order."""
    features = getattr(dataset, "features", None)
    kind = features.get(_label_column(tuple(features))) if isinstance(features, Mapping) else None
    kind = getattr(kind, "feature", kind)
    if hasattr(kind, "int2str"):
        return [name.strip() for name in kind.names]  # type: ignore[union-attr]
    with suppress(AttributeError, TypeError, ValueError):
        return [*json.loads(kind.id)]  # type: ignore[union-attr]
    return None


@lru_cache(maxsize=64)
def _label_column(names: tuple[str, ...]) -> str | None:
    known = {plain_name(name): name for name in sorted(names, key=lambda name: name == plain_name(name))}
    return next((known[name] for name in LABEL_COLUMNS.split() if name in known), None)


class LabelChecker:
    """Checks the label columns of one file's rows, and gives each label the spelling that it first had."""

    def __init__(self, declared: Iterable[str] | None = None) -> None:
        self._spelling = {label: label for label in declared or ()}
        self._first = {label_key(label): label for label in self._spelling}

    def check(self, row: Row) -> Row:
        if "relation" in row:
            row["relation"] = self._relation(row["relation"], "relation")
        if "votes" in row:
            row["votes"] = self._votes(row["votes"])
        if "checked" in row:
            given = _checked_label(row["checked"], "checked") or "false"
            if given.lower() not in _BOOLEANS:
                raise FieldError("checked", f"expected true or false, not {brief(given)}; rename any other column")
            row["checked"] = _BOOLEANS[given.lower()]
        if "original_relation" in row:
            with suppress(FieldError):  # Any column that was in the way of `relation` gets this name.
                row["original_relation"] = self._relation(row["original_relation"], "original_relation")
        return row

    def _relation(self, value: Any, field: str) -> str | list[str] | None:
        if type(value) is str and value in self._spelling:
            return self._spelling[value]
        labels = checked_relation(value, field)
        if isinstance(labels, list):
            return list(dict.fromkeys(map(self._spelled, labels)))
        return labels and self._spelled(labels)

    def _spelled(self, label: str) -> str:
        if label not in self._spelling:
            self._spelling[label] = self._first.setdefault(label_key(label), label)
            if self._spelling[label] != label:
                logger.info("The label %s is read as %s", brief(label), brief(self._spelling[label]))
        return self._spelling[label]

    def _votes(self, value: Any) -> list[dict[str, Any]]:
        value = _plain(value)
        if isinstance(value, str) and value.lstrip().startswith("["):
            with suppress(ValueError, RecursionError):
                value = json.loads(value)
        if isinstance(value, Mapping) and all(isinstance(column, list) for column in value.values()):
            value = [dict(zip(value, cells, strict=False)) for cells in zip(*value.values(), strict=False)]
        if not isinstance(value, list | tuple):
            if value is None or str(value).strip() in _BLANKS:
                return []
            raise FieldError("votes", f"expected a list of votes, not {brief(value)}; rename any other column")
        votes = (self._vote(vote, f"votes[{index}]") for index, vote in enumerate(value))
        return [vote for vote in votes if vote["label"] is not None]

    def _vote(self, vote: Any, field: str) -> dict[str, Any]:
        if not isinstance(vote, Mapping) or "label" not in vote or vote.get("source") in (None, ""):
            raise FieldError(field, f"expected a source and a label, not {brief(vote)}")
        label = _checked_label(vote["label"], f"{field}.label")
        checked = {key: value for key, value in vote.items() if value is not None}
        if "score" in checked:
            if not isinstance(score := _plain(vote["score"]), int | float) or not 0 <= score <= 1:
                raise FieldError(f"{field}.score", f"expected a number from 0 to 1, not {brief(score)}")
            checked["score"] = float(score)
        return checked | {"source": str(vote["source"]), "label": label and self._spelled(label)}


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
    labels = LabelChecker(declared_labels(rows))
    for number, given in enumerate(python_records(rows), start=1):
        try:
            if not isinstance(given, Mapping):
                raise SSLREError(f"expected a dict with text, h and t, not {brief(given)}")
            row = dict(given)
            text = checked_text(row.get("text"), "text")
            for side in SIDES:
                row[side] = _checked_entity(row.get(side), side, text)
            if "relation" not in row and (column := _label_column(tuple(row))):
                row["relation"] = checked_relation(row.pop(column), column)
            labels.check(row)
        except SSLREError as error:
            raise SSLREError(f"row {number}: {error}") from None
        yield row


def python_records(rows: Iterable[Any], features: Mapping[str, Any] | None = None) -> Iterator[Any]:
    """The items of a list, `Dataset` or `DataFrame`, with a `Dataset`'s class numbers turned into their names."""
    if isinstance(rows, Mapping):
        raise SSLREError(f"expected rows, not a dict of {brief(list(rows))}: pick one split, or put a row in a list")
    if hasattr(rows, "iterrows") or getattr(getattr(rows, "info", None), "builder_name", None) == "csv":
        _refuse_lost_negatives(rows)
    if hasattr(rows, "iterrows"):
        rows = map(_without_arrays, rows.to_dict("records"))  # type: ignore[attr-defined]
    features = features or getattr(rows, "features", None) or {}
    if hasattr(rows, "with_format"):  # A Dataset decodes batches several times faster than single rows.
        batches = rows.with_format(None).iter(1_000)
        rows = (
            dict(zip(batch, cells, strict=True)) for batch in batches for cells in zip(*batch.values(), strict=True)
        )
    classes = {name: kind for name, kind in features.items() if "ClassLabel" in repr(kind)}
    for row in rows:
        yield row | {name: _class_names(row[name], kind) for name, kind in classes.items()} if classes else row


def _refuse_lost_negatives(table: Any) -> None:
    """pandas, and `datasets` through it, reads the labels NA, None and null from a CSV file as missing values."""
    column = _label_column(tuple(getattr(table, "column_names", table)))
    values = list(table[column]) if column and hasattr(table, "__len__") else []
    labels = list({value for value in values if isinstance(value, str)})
    if labels and "" not in labels and not _usual_negatives(labels) and {str(v) for v in values} & {"None", *_BLANKS}:
        raise FieldError(
            str(column),
            "has missing values and no negative label, as when pandas reads NA: pass the file itself, or read it with "
            "keep_default_na=False; mark a row that has no label with an empty string",
        )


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
    value = _plain(value)
    if isinstance(value, list | tuple):
        labels = (_checked_label(item, field) for item in value)
        return list(dict.fromkeys(label for label in labels if label)) or None
    return _checked_label(value, field)


def _checked_label(value: Any, field: str) -> str | None:
    value = _plain(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or (label := str(value).strip()) in _BLANKS:
        return None
    if not isinstance(value, str | int):
        raise FieldError(field, f"expected a label or a list of labels, not {brief(value)}")
    return number[1].replace("−", "-") if (number := _WHOLE_FLOAT.match(label)) else label


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _without_arrays(value: Any) -> Any:
    """A `DataFrame` that came from Arrow holds its lists as NumPy arrays."""
    if isinstance(value := _plain(value), dict):
        return {key: _without_arrays(item) for key, item in value.items()}
    return list(map(_without_arrays, value)) if isinstance(value, list) else value


def _class_names(value: Any, kind: Any) -> Any:
    if isinstance(value, list):
        return [_class_names(item, getattr(kind, "feature", kind)) for item in value]
    if isinstance(value, dict) and isinstance(kind, dict):
        return {key: _class_names(item, kind[key]) for key, item in value.items()}
    if value is not None and hasattr(kind, "int2str"):
        return None if value < 0 else kind.names[value]
    return value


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
    if entity.get("name") not in (None, name, name.strip()):
        raise FieldError(
            f"{side}.pos",
            f"characters [{start}, {end}) are {brief(name)}, not {brief(entity['name'])}; "
            "load_relations reads other ways of counting",
        )
    place = {"name": name.strip(), "pos": list(stripped(text, start, end))}
    return {key: value for key, value in entity.items() if value is not None} | place


def check_pair_count(count: int) -> None:
    if count > MAX_PAIRS_IN_TEXT:
        raise SSLREError(f"one text has {count:,} entity pairs and the limit is {MAX_PAIRS_IN_TEXT:,}: split it")
