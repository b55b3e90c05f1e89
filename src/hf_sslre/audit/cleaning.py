"""Apply an audit's flags, or a person's decisions, to its rows."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hf_sslre.audit.folder import FORMAT_VERSION, SCORES, SUMMARY
from hf_sslre.audit.summary import COLUMNS
from hf_sslre.data.reading import read_rows
from hf_sslre.data.rows import FieldError, Row, brief, checked_relation, labels_of, match_labels
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath
from hf_sslre.review.checked import Answers
from hf_sslre.review.decisions import fingerprint, load_versioned
from hf_sslre.review.labels import answered, relabelled, relation_from

logger = logging.getLogger(__name__)


def clean_rows(audit: StrPath, decisions: Sequence[StrPath] = (), flagged: str | None = None) -> list[Row]:
    """The audit's rows, corrected. `flagged` is the action for flagged rows that have no decision."""
    if not Path(audit, SUMMARY).is_file():
        raise SSLREError(f"{audit} is not a finished audit: name the folder that `hf-sslre audit --output` wrote")
    negative_label = load_versioned(Path(audit, SUMMARY), FORMAT_VERSION).get("negative_label")
    scores = Path(audit, SCORES)
    rows = list(read_rows(scores))
    answers = Answers(rows, decisions, negative_label, _stored_fingerprint(scores)) if decisions else None
    if answers and len(answers.rows) > len(rows):
        raise SSLREError(f"{answers.by_index[len(rows)].origin} was made for other rows than this audit's")
    # Suggestions are often wrong where the noise is systematic, so none is taken unasked.
    action = flagged or ("keep" if decisions else "unlabel")
    cleaned = []
    outcomes: Counter[str] = Counter()
    for index, row in enumerate(rows):
        if answers and (answer := answers.by_index.get(index)):
            result = None if answer.drop else answered(row, answer, negative_label)
        else:
            try:
                result = None if row.get("checked") and row.get("dropped") else _automatic(row, action, negative_label)
            except SSLREError as error:
                raise SSLREError(f"{scores}: row {index + 1}: {error}") from None
        outcomes[_outcome(row, result)] += 1
        if result is not None:
            own = {name: result.pop(f"original_{name}") for name in COLUMNS if f"original_{name}" in result}
            cleaned.append({name: value for name, value in result.items() if name not in COLUMNS} | own)
    counts = (f"{outcomes[name]:,} {name}" for name in ("unchanged", "relabelled", "left without a label", "dropped"))
    logger.info("%s rows: %s", f"{len(rows):,}", ", ".join(counts))
    return cleaned


def _automatic(row: Row, action: str, negative_label: str | None) -> Row | None:
    """A row with several labels loses only the flagged ones, and "drop" takes it only if none is left."""
    if not isinstance(row.get("flagged"), bool):
        raise FieldError("flagged", f"expected true or false, not {brief(row.get('flagged'))}")
    if not row["flagged"] or action == "keep":
        return row
    given = labels_of(row)
    listed = labels_of({"relation": checked_relation(row.get("suggested"), "suggested")})
    suggested = list(match_labels(listed, given, None).values())
    labels = [label for label in suggested if label in given or action == "relabel"]
    if set(given) <= set(suggested):  # Flagged with nothing better to suggest, as in a label-free audit.
        labels = []
    if not labels and action == "drop":
        return None
    return relabelled(row, relation_from(labels, negative_label)) if given else row


def _outcome(row: Row, result: Row | None) -> str:
    if result is None:
        return "dropped"
    if labels_of(result) == labels_of(row):
        return "unchanged"
    return "relabelled" if labels_of(result) else "left without a label"


def _stored_fingerprint(scores: Path) -> str | None:
    """Of the labels as they were written. Reading merges spellings that version 0.3.0 kept apart."""
    with suppress(ValueError, KeyError, TypeError), scores.open("rb") as lines:
        return fingerprint(map(json.loads, lines))
    return None
