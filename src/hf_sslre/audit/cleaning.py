"""Apply an audit's flags, or a person's decisions, to its rows."""

import logging
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hf_sslre.audit.folder import SCORES, SUMMARY, load_versioned
from hf_sslre.audit.summary import COLUMNS, NO_LABEL, fingerprint, relation_from
from hf_sslre.data.reading import read_rows
from hf_sslre.data.rows import FieldError, Row, brief, checked_relation, labels_of
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath

logger = logging.getLogger(__name__)

ACTIONS = ("relabel", "unlabel", "drop", "keep")
Decision = tuple[str, ...]  # An action, followed by the new labels for "relabel".


def clean_rows(audit: StrPath, decisions: Iterable[StrPath] = (), flagged: str | None = None) -> list[Row]:
    """The audit's rows, corrected. `flagged` is the action for flagged labels that have no decision."""
    if not Path(audit, SUMMARY).is_file():
        raise SSLREError(f"{audit} is not a finished audit: name the folder that `hf-sslre audit --output` wrote")
    negative_label = load_versioned(Path(audit, SUMMARY)).get("negative_label")
    rows = list(read_rows(Path(audit, SCORES)))
    decided = load_decisions(decisions, rows)
    # Suggestions are often wrong where the noise is systematic, so none is taken unasked.
    action = flagged or ("keep" if decisions else "unlabel")
    cleaned = []
    outcomes: Counter[str] = Counter()
    for index, row in enumerate(rows):
        try:
            outcome, result = _apply(row, _automatic(row, action) | decided.get(index, {}), negative_label)
        except SSLREError as error:
            raise SSLREError(f"{Path(audit, SCORES)}: row {index + 1}: {error}") from None
        outcomes[outcome] += 1
        if outcome != "dropped":
            own = {name: result.pop(f"original_{name}") for name in COLUMNS if f"original_{name}" in result}
            cleaned.append({name: value for name, value in result.items() if name not in COLUMNS} | own)
    counts = (f"{outcomes[name]:,} {name}" for name in ("unchanged", "relabelled", "left without a label", "dropped"))
    logger.info("%s rows: %s", f"{len(rows):,}", ", ".join(counts))
    return cleaned


def load_decisions(paths: Iterable[StrPath], rows: list[Row]) -> dict[int, dict[str, Decision]]:
    """The files' decisions merged: by row index, then by the label decided on."""
    decisions: dict[int, dict[str, Decision]] = {}
    origins: dict[tuple[int, str], StrPath] = {}
    for path in paths:
        stored = load_versioned(path)
        if not isinstance(stored.get("decisions"), list):
            raise SSLREError(f"{path}: field 'decisions' is missing: give the file that the report's button downloads")
        if stored.get("fingerprint") != fingerprint(rows):
            raise SSLREError(f"{path} was made for other rows than this audit's, or the rows were edited or reordered")
        for number, given in enumerate(stored["decisions"], 1):
            try:
                index, label, decision = _parse_decision(given, rows)
                origin = origins.setdefault((index, label), path)
                if decisions.setdefault(index, {}).setdefault(label, decision) != decision:
                    raise FieldError("row", f"{index + 1} already has another decision, in {origin}")
            except SSLREError as error:
                raise SSLREError(f"{path}: decision {number}: {error}") from None
    return decisions


def _parse_decision(given: Any, rows: list[Row]) -> tuple[int, str, Decision]:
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
        return number - 1, label, (action,)
    if not isinstance(relation, str) or not relation.strip():
        raise FieldError("relation", f"expected the new label, not {brief(relation)}")
    return number - 1, label, (action, relation.strip())


def _automatic(row: Row, action: str) -> dict[str, Decision]:
    if not isinstance(row.get("flagged"), bool):
        raise FieldError("flagged", f"expected true or false, not {brief(row.get('flagged'))}")
    given = labels_of(row) or [NO_LABEL]
    suggested = labels_of({"relation": checked_relation(row.get("suggested"), "suggested")})
    wrong = [label for label in given if label not in suggested] or given  # A label-free audit suggests nothing.
    new = [label for label in suggested if label not in given and action == "relabel"]
    return dict.fromkeys(wrong, (action, *new)) if row["flagged"] else {}


def _apply(row: Row, decisions: dict[str, Decision], negative_label: str | None) -> tuple[str, Row]:
    """A row with several labels loses only those decided against, and goes when none is left."""
    given = labels_of(row) or [NO_LABEL]
    labels: list[str] = []
    for label in given:
        action, *new = decisions.get(label, ("keep",))
        labels += [label] if action == "keep" else new
    if not labels and ("drop",) in decisions.values():
        return "dropped", row
    if (labels or [NO_LABEL]) == given:
        return "unchanged", row
    original = row.get("original_relation") or row.get("relation")
    changed = row | {"relation": relation_from(labels, negative_label), "original_relation": original}
    return "relabelled" if labels else "left without a label", changed
