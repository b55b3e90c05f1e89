"""What an audit found: a verdict on each row, and a summary counted from the same flags."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from hf_sslre.data.rows import Row, labels_of, mention_key
from hf_sslre.data.summary import summarize
from hf_sslre.metrics.tables import format_table
from hf_sslre.selection.evidence import Evidence

COLUMNS = ("noise_score", "flagged", "suggested")
NO_LABEL = ""  # What an unlabelled row has in a label-free audit. No real label is empty.


def fingerprint(rows: Iterable[Row]) -> str:
    """A hash of the rows in their order. Decisions carry it, so that they cannot land on other rows."""
    digest = hashlib.sha256()
    for row in rows:
        digest.update(json.dumps([mention_key(row), labels_of(row)]).encode())
    return digest.hexdigest()[:16]


def summarize_audit(rows: Sequence[Row], evidence: Evidence, label_free: bool) -> dict[str, Any]:
    labels, flagged = np.array(evidence.labels, dtype=object), evidence.flagged
    given, suggested = labels[evidence.given], labels[evidence.suggested]
    sizes, flags = Counter(given), Counter(given[flagged])
    too_small = [label for label in evidence.too_small if label in sizes]
    judged_rows, flagged_rows = (len(set(evidence.row[entries])) for entries in (~np.isin(given, too_small), flagged))
    confusions = Counter(pair for pair in zip(given[flagged], suggested[flagged], strict=True) if pair[0] != pair[1])
    # A trained model's negative label need not occur in these rows.
    counts = summarize(rows, evidence.negative_label if evidence.negative_label in sizes else None)
    per_relation = {
        label: {"rows": n, "flagged": flags[label], "noise_rate": None if label in too_small else flags[label] / n}
        for label, n in sorted(sizes.items(), key=lambda item: (-flags[item[0]] / item[1], item[0]))
    }
    return {
        "fingerprint": fingerprint(rows),
        "label_free": label_free,
        "negative_label": evidence.negative_label,
        "rows": len(rows),
        "judged_rows": judged_rows,
        "flagged_rows": flagged_rows,
        "noise_rate": flagged_rows / judged_rows if judged_rows and not label_free else None,
        "unlabelled_rows": counts.unlabelled_rows,
        "duplicate_rows": counts.duplicate_rows,
        "conflicts": counts.pairs_with_several_labels,
        "too_small": too_small,
        "per_relation": per_relation,
        "confusions": [{"given": old, "suggested": new, "rows": n} for (old, new), n in confusions.most_common()],
    }


def format_summary(summary: dict[str, Any]) -> str:
    table = [["relation", "rows", "flagged", "share"]]
    for label, entry in summary["per_relation"].items():
        if entry["noise_rate"] is not None and label != NO_LABEL:
            table.append([label, f"{entry['rows']:,}", f"{entry['flagged']:,}", f"{entry['noise_rate']:.1%}"])
    lines = [format_table(table), ""] if len(table) > 1 else []
    flagged = f"{summary['flagged_rows']:,} of {summary['judged_rows']:,} rows"
    if summary["label_free"]:
        lines.append(f"Flagged the most unusual {flagged}. That share was chosen, and is no estimate of the noise.")
    elif summary["noise_rate"] is None:
        lines.append("No relation has enough rows to be judged.")
    else:
        lines.append(f"Flagged {flagged}: an estimated {summary['noise_rate']:.1%} of the labels are wrong.")
    lines.append(
        f"Duplicate rows: {summary['duplicate_rows']:,}. Pairs with conflicting labels: {summary['conflicts']:,}. "
        f"Rows without a label: {summary['unlabelled_rows']:,}."
    )
    if summary["too_small"]:
        lines.append(f"Too small to judge: {', '.join(summary['too_small'])}")
    return "\n".join(lines)


def relation_from(labels: Iterable[str], negative_label: str | None) -> str | list[str] | None:
    """Corrected labels as a row's `relation`. A real relation beside the negative label replaces it."""
    distinct = [label for label in dict.fromkeys(labels) if label != NO_LABEL]
    kept = [label for label in distinct if label != negative_label] or distinct
    return kept if len(kept) > 1 else next(iter(kept), None)


def scored_rows(rows: Sequence[Row], evidence: Evidence) -> Iterator[Row]:
    """A row has its worst label's score, or none if it was not judged. The user's own columns are kept."""
    starts = np.searchsorted(evidence.row, np.arange(len(rows) + 1)).tolist()
    scores, flags = evidence.noise_score.tolist(), evidence.flagged.tolist()
    suggestions = [evidence.labels[label] for label in evidence.suggested]
    for row, start, end in zip(rows, starts, starts[1:], strict=False):
        flagged = any(flags[start:end])
        suggested = relation_from(suggestions[start:end], evidence.negative_label) if flagged else row.get("relation")
        if not all(name in row for name in COLUMNS):  # With all three, they are an earlier audit's.
            row = {f"original_{name}" if name in COLUMNS else name: value for name, value in row.items()}
        yield row | {"noise_score": max(scores[start:end], default=None), "flagged": flagged, "suggested": suggested}
