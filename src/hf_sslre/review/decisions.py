"""The decisions that a person downloads from the report."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from hf_sslre.data.reading.sources import load_object
from hf_sslre.data.rows import FieldError, Row, brief, checked_relation, checked_rows, label_key, labels_of, mention_key
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath
from hf_sslre.review.labels import Answer, design_of

FORMAT_VERSION = 2
ACTIONS = ("relabel", "unlabel", "drop", "keep")


class Decision(NamedTuple):
    row: Row  # Text, entities and the labels that the person saw.
    place: int  # Its index in the audit.
    answer: Answer


def fingerprint(rows: Iterable[Row]) -> str:
    """A hash of the rows and their labels, in order."""
    digest = hashlib.sha256()
    for row in rows:
        digest.update(json.dumps([mention_key(row), labels_of(row)]).encode())
    return digest.hexdigest()[:16]


def load_versioned(path: StrPath, newest: int) -> dict[str, Any]:
    stored = load_object(path)
    version = stored.get("format_version")
    if not isinstance(version, int):
        raise SSLREError(f"{path}: field 'format_version' is missing, so this file did not come from an audit")
    if version > newest:
        raise SSLREError(f"{path} has format version {version} and this hf_sslre reads {newest}: upgrade it")
    return stored


def load_decisions(path: StrPath, rows: Sequence[Row], known_fingerprint: str | None = None) -> list[Decision]:
    """Decisions that hold no text fit only `rows` as they were audited, which the fingerprint tells."""
    stored = load_versioned(path, FORMAT_VERSION)
    if not isinstance(listed := stored.get("decisions"), list):
        raise SSLREError(f"{path}: field 'decisions' is missing: give the file that the report's button downloads")
    by_number = any(isinstance(given, dict) and "text" not in given for given in listed)
    if by_number and stored.get("fingerprint") != (known_fingerprint or fingerprint(rows)):
        raise SSLREError(f"{path} was made for other rows than these, or the rows were edited or reordered")
    decisions: list[Decision] = []
    on_labels: dict[int, dict[str, Answer]] = {}
    for number, given in enumerate(listed, 1):
        origin = f"{path}: decision {number}"
        try:
            decision = _parse(given, rows, origin)
            if "label" not in given and "text" in given:
                decisions.append(decision)
                continue
            label, known = given.get("label") or "", labels_of(decision.row)
            if label_key(label) not in map(label_key, known or [""]):
                raise FieldError("label", f"row {decision.place + 1} has {brief(known)}, not {brief(label)}")
            answer = decision.answer if given["action"] != "keep" else Answer((label,) * bool(label), origin=origin)
            if not on_labels.setdefault(decision.place, {}).setdefault(label_key(label), answer).agrees(answer):
                raise FieldError("row", f"{decision.place + 1} already has another decision")
        except SSLREError as error:
            raise SSLREError(f"{origin}: {error}") from None
    return decisions + [_from_format_1(rows[place], place, answers) for place, answers in on_labels.items()]


def _parse(given: Any, rows: Sequence[Row], origin: str) -> Decision:
    if not isinstance(given, dict):
        raise SSLREError(f"expected an object with row and action, not {brief(given)}")
    number, action = given.get("row"), given.get("action")
    has_text = "text" in given and "label" not in given
    if type(number) is not int or number < 1 or (number > len(rows) and not has_text):
        raise FieldError("row", f"expected a number from 1 to {len(rows)}, not {brief(number)}")
    if action not in ACTIONS:
        raise FieldError("action", f"expected one of {', '.join(ACTIONS)}, not {brief(action)}")
    if has_text:
        shown = {name: given.get(name) for name in ("text", "h", "t")} | {"relation": given.get("given")}
        row = next(checked_rows([shown]))
    else:
        row = rows[number - 1]
    labels = labels_of(row) if action == "keep" else []
    if action == "relabel" and not (
        labels := labels_of({"relation": checked_relation(given.get("relation"), "relation")})
    ):
        raise FieldError("relation", f"expected the new label, not {brief(given.get('relation'))}")
    return Decision(row, number - 1, Answer(tuple(labels), action == "drop", design_of(given), origin))


def _from_format_1(row: Row, place: int, answers: dict[str, Answer]) -> Decision:
    """Format 1 decided on each label of a row alone. The row kept the others, and was dropped if none was left."""
    labels: list[str] = []
    for label in labels_of(row) or [""]:
        labels += answers[label_key(label)].labels if label_key(label) in answers else [label]
    drop = not labels and any(answer.drop for answer in answers.values())
    return Decision(row, place, Answer(tuple(labels), drop, origin=next(iter(answers.values())).origin))
