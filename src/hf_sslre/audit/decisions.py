"""The decisions that a person downloads from the report."""

from dataclasses import dataclass
from typing import Any

from hf_sslre.audit.folder import load_versioned
from hf_sslre.audit.summary import fingerprint
from hf_sslre.audit.verdicts import NO_LABEL
from hf_sslre.data.rows import FieldError, Row, brief, labels_of
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath

ACTIONS = ("relabel", "unlabel", "drop", "keep")


@dataclass(frozen=True)
class Decision:
    action: str
    labels: tuple[str, ...] = ()  # the new ones, for "relabel"


def load_decisions(path: StrPath, rows: list[Row]) -> dict[int, dict[str, Decision]]:
    """By row index, then by the label decided on."""
    stored = load_versioned(path)
    if not isinstance(stored.get("decisions"), list):
        raise SSLREError(f"{path}: field 'decisions' is missing: give the file that the report's button downloads")
    if stored.get("fingerprint") != fingerprint(rows):
        raise SSLREError(f"{path} was made for other rows than this audit's, or the rows were edited or reordered")
    decisions: dict[int, dict[str, Decision]] = {}
    for number, given in enumerate(stored["decisions"], 1):
        try:
            index, label, decision = _checked(given, rows)
            if decisions.setdefault(index, {}).setdefault(label, decision) != decision:
                raise FieldError("row", f"{index + 1} already has another decision")
        except SSLREError as error:
            raise SSLREError(f"{path}: decision {number}: {error}") from None
    return decisions


def _checked(given: Any, rows: list[Row]) -> tuple[int, str, Decision]:
    if not isinstance(given, dict):
        raise SSLREError(f"expected an object with row, label and action, not {brief(given)}")
    number, action, relation = given.get("row"), given.get("action"), given.get("relation")
    if type(number) is not int or not 1 <= number <= len(rows):
        raise FieldError("row", f"expected a number from 1 to {len(rows)}, not {brief(number)}")
    label = given.get("label") or NO_LABEL
    if label not in (labels_of(rows[number - 1]) or [NO_LABEL]):
        raise FieldError("label", f"row {number} has {brief(labels_of(rows[number - 1]))}, not {brief(label)}")
    if action not in ACTIONS:
        raise FieldError("action", f"expected one of {', '.join(ACTIONS)}, not {brief(action)}")
    if action != "relabel":
        return number - 1, label, Decision(action)
    if not isinstance(relation, str) or not relation.strip():
        raise FieldError("relation", f"expected the new label, not {brief(relation)}")
    return number - 1, label, Decision(action, (relation.strip(),))
