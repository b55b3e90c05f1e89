"""The schema: for each label, sentences that state the relation between {head} and {tail}, and its entity types."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hf_sslre.data.reading.sources import load_object
from hf_sslre.data.rows import DEFAULT_NEGATIVE_LABEL, Row, brief, find_negative_label, label_key, match_labels
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath

_SHIPPED = Path(__file__).with_name("shipped_descriptions")
SHIPPED_NAMES = ("nyt10m", "semeval")
_SLOT = re.compile(r"\{(head|tail)\}")


class Relation(NamedTuple):
    descriptions: tuple[str, ...]  # The relation holds if any of them does.
    head: tuple[str, ...] = ()  # The entity types that it takes; none for any.
    tail: tuple[str, ...] = ()
    symmetric: bool = False

    def allows(self, head_type: Any, tail_type: Any) -> bool:
        """Types match in any letter case, and an entity without one fits."""

        def fits(kind: Any, allowed: tuple[str, ...]) -> bool:
            return kind is None or not allowed or str(kind).casefold() in map(str.casefold, allowed)

        forward = fits(head_type, self.head) and fits(tail_type, self.tail)
        return forward or (self.symmetric and fits(tail_type, self.head) and fits(head_type, self.tail))

    def fits(self, row: Row) -> bool:
        return self.allows(row["h"].get("type"), row["t"].get("type"))


Schema = dict[str, Relation]


def load_schema(source: StrPath | Mapping[str, Any]) -> Schema:
    """Check a schema from a JSON file or a mapping, or load a shipped one: "nyt10m" or "semeval"."""
    if isinstance(source, Mapping):
        given, origin = source, "descriptions"
    else:
        shipped = source in SHIPPED_NAMES and not Path(source).is_file()
        given, origin = load_object(_SHIPPED / f"{source}.json" if shipped else source), str(source)
    if not given:
        raise SSLREError(f'{origin}: expected an object such as {{"born_in": "{{head}} was born in {{tail}}."}}')
    return {str(label).strip(): _relation(value, f"{origin}: field {brief(label)}") for label, value in given.items()}


def schema_for_labels(schema: Schema, labels: Sequence[str], negative_label: str | None) -> Schema:
    """Under a model's own spellings, and without the labels that it lacks."""
    matched = match_labels(schema, labels, negative_label)
    return {matched[label]: relation for label, relation in schema.items() if matched[label] in labels}


def without_negative(schema: Schema, negative_label: str | None) -> tuple[Schema, str]:
    """The relations, and the label of unrelated pairs. A schema may describe that too, as "Other" for one."""
    negative = negative_label or find_negative_label(schema) or DEFAULT_NEGATIVE_LABEL
    relations = {label: relation for label, relation in schema.items() if label_key(label) != label_key(negative)}
    if not relations:
        raise SSLREError(f"the schema has no relation but {brief(negative)}, which is the label of unrelated pairs")
    return relations, negative


def fill_description(description: str, head: str, tail: str) -> str:
    """Put the names in. Braces anywhere else, in the names too, stay text."""
    return _SLOT.sub(lambda slot: head if slot[1] == "head" else tail, description)


def _relation(value: Any, place: str) -> Relation:
    if isinstance(value, Relation):
        return value
    fields = dict(value) if isinstance(value, Mapping) else {"description": value}
    if unknown := fields.keys() - {"description", "head", "tail", "symmetric"}:
        raise SSLREError(f"{place}: {brief(min(unknown))} is none of description, head, tail and symmetric")
    sentences, head, tail = (_strings(fields.get(name), f"{place}: {name}") for name in ("description", "head", "tail"))
    for sentence in sentences or ("",):
        if set(_SLOT.findall(sentence)) != {"head", "tail"}:
            raise SSLREError(f"{place}: expected a sentence with {{head}} and {{tail}}, not {brief(sentence)}")
    if not isinstance(symmetric := fields.get("symmetric", False), bool):
        raise SSLREError(f"{place}: symmetric: expected true or false, not {brief(symmetric)}")
    return Relation(sentences, head, tail, symmetric)


def _strings(value: Any, place: str) -> tuple[str, ...]:
    values = () if value is None else value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(one, str) for one in values):
        raise SSLREError(f"{place}: expected text or a list of texts, not {brief(value)}")
    return tuple(one.strip() for one in values)
