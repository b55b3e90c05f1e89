"""Apply an audit's flags, or a person's decisions, to its rows."""

import logging
from collections import Counter

from hf_sslre.audit.decisions import Decision, load_decisions
from hf_sslre.audit.folder import read_audit
from hf_sslre.audit.verdicts import COLUMNS, NO_LABEL, relation_from
from hf_sslre.data.rows import Row, labels_of
from hf_sslre.files import StrPath

logger = logging.getLogger(__name__)

_KEEP = Decision("keep")


def clean_rows(audit: StrPath, decisions: StrPath | None = None, flagged: str | None = None) -> list[Row]:
    """The audit's rows, corrected. A changed row keeps its former label in `original_relation`.

    `flagged` is the action for flagged labels without a decision: by default "keep" if there are decisions, and
    otherwise "relabel".
    """
    rows, summary = read_audit(audit)
    decided = {} if decisions is None else load_decisions(decisions, rows)
    action = flagged or ("relabel" if decisions is None else "keep")
    cleaned = []
    outcomes: Counter[str] = Counter()
    for index, row in enumerate(rows):
        outcome, result = _apply(row, _automatic(row, action) | decided.get(index, {}), summary.get("negative_label"))
        outcomes[outcome] += 1
        if outcome != "dropped":
            cleaned.append({name: value for name, value in result.items() if name not in COLUMNS})
    told = (f"{outcomes[name]:,} {name}" for name in ("unchanged", "relabelled", "left without a label", "dropped"))
    logger.info("%s rows: %s", f"{len(rows):,}", ", ".join(told))
    return cleaned


def _automatic(row: Row, action: str) -> dict[str, Decision]:
    if not row["flagged"]:
        return {}
    given, suggested = labels_of(row) or [NO_LABEL], labels_of({"relation": row["suggested"]})
    wrong = [label for label in given if label not in suggested]
    if not wrong:  # flagged with nothing better to suggest, as in a label-free audit
        return dict.fromkeys(given, Decision("unlabel" if action == "relabel" else action))
    return dict.fromkeys(wrong, Decision(action, tuple(label for label in suggested if label not in given)))


def _apply(row: Row, decisions: dict[str, Decision], negative_label: str | None) -> tuple[str, Row]:
    """A row with several labels loses only those decided against, and goes when none is left."""
    given = labels_of(row) or [NO_LABEL]
    labels: list[str] = []
    for label in given:
        decision = decisions.get(label, _KEEP)
        labels += {"keep": (label,), "relabel": decision.labels}.get(decision.action, ())
    if not labels and any(decision.action == "drop" for decision in decisions.values()):
        return "dropped", row
    if (labels or [NO_LABEL]) == given:
        return "unchanged", row
    original = row.get("original_relation") or row.get("relation")
    changed = row | {"relation": relation_from(labels, negative_label), "original_relation": original}
    return "relabelled" if labels else "left without a label", changed
