"""Rules: a pattern of words around the pair, entity types and a label; or any function of a row."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from unicodedata import normalize

import regex

from hf_sslre.data.descriptions import Relation, Schema
from hf_sslre.data.reading.fields import is_blank, name_in, object_in
from hf_sslre.data.reading.records import Input, open_input, read_records
from hf_sslre.data.reading.sources import Keyed, place, usable
from hf_sslre.data.rows import FieldError, Row, brief, match_labels, plain_name
from hf_sslre.errors import SSLREError
from hf_sslre.labelling.voters import Ballot

logger = logging.getLogger(__name__)

Rules = Input | Callable[[Row], Any]

_FIELDS = {"label": "label", "relation": "label", "pattern": "pattern", "name": "name", "head": "head", "tail": "tail"}
_FIELDS |= {"headtype": "head", "tailtype": "tail"}
# Words are compared in lower case, so no text can pass for an entity.
_SLOTS = {"{head}": "HEAD ", "{tail}": "TAIL "}
_GAPS = {"*": r"(?:\S+ ){0,5}?", "...": r"(?:\S+ )*?"}
_PARTS = re.compile(r"(\{head\}|\{tail\}|\.\.\.)|\s+")
# In scripts without spaces, each character is a word.
_WORD = regex.compile(r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+|\S", regex.V1)
_ALTERNATIVE = re.compile(r"\s*\|\s*")


@dataclass(frozen=True)
class Pattern:
    label: str
    words: re.Pattern[str] | None
    types: Relation
    symmetric: bool

    def __call__(self, row: Row) -> str | None:
        orders = [(row["h"], row["t"]), (row["t"], row["h"])][: 1 + self.symmetric]
        for head, tail in orders:
            if self.types.allows(head.get("type", ""), tail.get("type", "")) and (
                self.words is None or self.words.search(_marked(row["text"], *head["pos"], *tail["pos"]))
            ):
                return self.label
        return None


def load_rules(rules: Rules, schema: Schema, negative_label: str, encoding: str | None) -> dict[str, Callable]:
    """By name. `rules` is a table or JSON file, or a list of dicts and functions."""
    loaded: dict[str, Callable] = {}
    given: Any = [rules] if callable(rules) or isinstance(rules, Mapping) else rules
    with open_input(given, encoding, lambda source: read_records(source, _is_header)) as records:
        for number, (line, record) in enumerate(records, start=1):
            try:
                name, rule = _rule(usable(record), schema, negative_label)
                if loaded.setdefault(name or f"rule-{number}", rule) is not rule:
                    raise FieldError("name", f"an earlier rule is called {brief(name)} too")
            except SSLREError as error:
                where = place(number, line) if isinstance(given, str | os.PathLike) else f"rule {number}"
                raise SSLREError(f"{where}: {error}") from None
        if not loaded:
            raise SSLREError("holds no rules")
    return loaded


def warn_of_absent_types(rules: Mapping[str, Callable], found: set[str]) -> None:
    for name, rule in rules.items():
        wanted = rule.types.head + rule.types.tail if isinstance(rule, Pattern) else ()
        if absent := [kind for kind in wanted if kind.casefold() not in found]:
            logger.warning("The rule %s asks for the type %s, which no entity has.", name, brief(absent[0]))


def rule_ballots(rules: Mapping[str, Callable], row: Row, schema: Schema, negative_label: str) -> dict[str, Ballot]:
    """Of the rules that apply to the row. Each gives a label, or None; the schema's types overrule it."""
    ballots: dict[str, Ballot] = {}
    for name, rule in rules.items():
        if (answer := rule(row)) is not None:
            label = _label(str(answer), f"the rule {name}", schema, negative_label)
            if label == negative_label or schema[label].fits(row):
                ballots[name] = {label: None}
    return ballots


def _is_header(names: Iterable[str]) -> bool:
    fields = {_FIELDS.get(plain_name(name)) for name in names}
    return "label" in fields and bool(fields & {"pattern", "head", "tail"})


def _rule(record: Any, schema: Schema, negative_label: str) -> tuple[str | None, Callable]:
    if callable(record):
        name = getattr(record, "__name__", "")
        return name if name.isidentifier() else None, record
    if isinstance(record, Keyed) or not _is_header(object_in(record, "rule")):
        raise SSLREError("expected a table or a list of objects, with the columns label and pattern")
    fields = {_FIELDS.get(plain_name(key)): value for key, value in record.items() if not is_blank(value)}
    if (given := name_in(fields.get("label"), "label")) is None:
        raise FieldError("label", "is missing")
    label = _label(given.strip(), "field 'label'", schema, negative_label)
    types = Relation((), _types(fields.get("head"), "head"), _types(fields.get("tail"), "tail"))
    pattern = name_in(fields.get("pattern"), "pattern")
    # A misspelt column must not leave a rule that matches on its types alone.
    if not pattern and (not (types.head or types.tail) or "{head}" in str(record).lower()):
        raise FieldError("pattern", "is missing")
    symmetric = label in schema and schema[label].symmetric
    name = name_in(fields.get("name"), "name")
    return name and name.strip(), Pattern(label, _compiled(pattern) if pattern else None, types, symmetric)


def _label(given: str, where: str, schema: Schema, negative_label: str) -> str:
    labels = [*schema, negative_label]
    if given in labels:
        return given
    if (label := match_labels([given], labels, negative_label)[given]) not in labels:
        raise SSLREError(f"{where}: {brief(given)} is not among the schema's labels, {brief(labels)}")
    return label


def _types(value: Any, field: str) -> tuple[str, ...]:
    names = value if isinstance(value, list | tuple) else re.split(r"[|,;]", name_in(value, field) or "")
    return tuple(name.strip() for one in names if (name := name_in(one, field)))


def _compiled(pattern: str) -> re.Pattern[str]:
    parts = [part for part in _PARTS.split(_ALTERNATIVE.sub("|", _folded(pattern))) if part]
    if any(parts.count(slot) != 1 for slot in _SLOTS):
        raise FieldError("pattern", f"expected {{head}} and {{tail}}, once each, not {brief(pattern)}")
    if re.search(r"\\|\.[*+]|\([^ ]*\|", pattern):
        raise FieldError("pattern", f"{brief(pattern)} looks like a regular expression: use words, a|b, * and ...")

    def choice(words: str) -> str:
        ending = r"\S* " if words.endswith("*") else " "
        return " ".join(map(re.escape, _WORD.findall(words.removesuffix("*")))) + ending if words else ""

    special = _SLOTS | _GAPS
    return re.compile(
        "(?<![^ ])" + "".join(special.get(part) or f"(?:{'|'.join(map(choice, part.split('|')))})" for part in parts)
    )


def _folded(text: str) -> str:
    """NFKC also undoes a word processor's ellipsis."""
    return normalize("NFKC", text).casefold().replace("’", "'").replace("“", '"').replace("”", '"')


@lru_cache(maxsize=8)
def _marked(text: str, head_start: int, head_end: int, tail_start: int, tail_end: int) -> str:
    """The words, each followed by a space, with one word for each entity."""
    first, second = sorted([(head_start, head_end, "HEAD"), (tail_start, tail_end, "TAIL")])
    pieces = text[: first[0]], text[first[1] : second[0]], text[max(first[1], second[1]) :]
    before, between, after = (_WORD.findall(_folded(piece)) for piece in pieces)
    return " ".join([*before, first[2], *between, second[2], *after, ""])
