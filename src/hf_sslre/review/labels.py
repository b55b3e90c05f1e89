"""A row's label before and after a person's answer."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from hf_sslre.data.rows import DEFAULT_NEGATIVE_LABEL, FieldError, Row, brief, labels_of

DESIGN_COLUMNS = ("sampling_probability", "checked_before")


@dataclass(frozen=True)
class Answer:
    """What a person said of a row. No labels means that the given one is wrong and the right one unknown."""

    labels: tuple[str, ...]
    drop: bool = False
    design: dict[str, Any] = field(default_factory=dict)  # How the row was drawn, if it was.
    origin: str = ""  # The file and row, for messages.

    def agrees(self, other: "Answer") -> bool:
        return (set(self.labels), self.drop) == (set(other.labels), other.drop)

    def __str__(self) -> str:
        return f"{self.origin} says {', '.join(map(brief, self.labels)) or ('drop' if self.drop else 'unlabel')}"


def given_labels(row: Row) -> list[str]:
    """The labels that the row had before anyone checked it: its own, or else its majority vote."""
    given = row.get("original_relation" if row.get("checked") else "relation")
    if isinstance(given, str | list) and given:
        return labels_of({"relation": given})
    return [label for label, _ in Counter(vote["label"] for vote in votes_of(row)).most_common(1)]


def votes_of(row: Row) -> list[dict[str, Any]]:
    """Also those that were set aside with a label that a person removed."""
    set_aside = row.get("original_votes") if row.get("checked") else None
    return row.get("votes") or (set_aside if isinstance(set_aside, list) else [])


def relation_from(labels: Iterable[str], negative_label: str | None) -> str | list[str] | None:
    """Labels as a row's `relation`. A real relation beside the negative label replaces it."""
    distinct = [label for label in dict.fromkeys(labels) if label]
    kept = [label for label in distinct if label != negative_label] or distinct
    return kept if len(kept) > 1 else next(iter(kept), None)


def label_choices(labels: Iterable[str], negative_label: str | None) -> list[str]:
    """What a reviewer may answer. "No relation" is always among it, and comes first."""
    return list(dict.fromkeys([negative_label or DEFAULT_NEGATIVE_LABEL, *filter(None, labels)]))


def relabelled(row: Row, relation: str | list[str] | None) -> Row:
    """The row with another label. `original_relation` takes the former one, and `earlier_relations` any other."""
    original, displaced = row.get("relation"), row.get("original_relation")
    if row.get("checked") and "original_relation" in row:  # Learning compares the answer with the label first given.
        original, displaced = displaced, original
    changed = row | {"relation": relation, "original_relation": original}
    if displaced not in (None, original) and not (row.get("checked") and displaced == relation):
        earlier = row.get("earlier_relations") or []
        changed["earlier_relations"] = [*(earlier if isinstance(earlier, list) else [earlier]), displaced]
    if relation is None and row.get("votes"):  # Or their majority would bring the label back.
        changed |= {"votes": [], "original_votes": row["votes"]}
    return changed


def answered(row: Row, answer: Answer, negative_label: str | None) -> Row:
    changed = relabelled(row, relation_from(answer.labels, negative_label))
    if not row.get("checked"):  # Such columns of an unchecked row come from no draw that this answer belongs to.
        changed = {name: value for name, value in changed.items() if name not in DESIGN_COLUMNS}
    return changed | {"checked": True} | answer.design


def design_of(row: Row) -> dict[str, Any]:
    """The columns that say how a row was drawn, as numbers. A spreadsheet may have made text of them."""
    probability, before = (_number(row, name) for name in DESIGN_COLUMNS)
    if probability is None:
        return {}
    if not 0 < probability <= 1:
        raise FieldError("sampling_probability", f"expected more than 0 and at most 1, not {brief(probability)}")
    return {"sampling_probability": probability, "checked_before": int(before or 0)}


def _number(row: Row, name: str) -> float | None:
    text = str(row.get(name)).strip()
    if text.lower() in ("", "none", "nan"):
        return None
    try:
        if 0 <= (number := float(text.replace(",", "."))) < float("inf"):
            return number
    except ValueError:
        pass
    raise FieldError(name, f"expected the number that the audit wrote, not {brief(row[name])}")
