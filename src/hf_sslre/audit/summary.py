"""What an audit found, counted from its flags alone, so that no two figures can disagree."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hf_sslre.audit.verdicts import NO_LABEL
from hf_sslre.data.rows import Row, labels_of, mention_key
from hf_sslre.data.summary import summarize
from hf_sslre.metrics.tables import format_table

if TYPE_CHECKING:
    from hf_sslre.selection.evidence import Evidence


def fingerprint(rows: Iterable[Row]) -> str:
    """Names these rows in this order. Decisions carry it, so that they cannot land on other rows."""
    digest = hashlib.sha256()
    for row in rows:
        digest.update(json.dumps([mention_key(row), labels_of(row)]).encode())
    return digest.hexdigest()[:16]


def summarize_audit(rows: Sequence[Row], evidence: "Evidence", label_free: bool) -> dict[str, Any]:
    labels, flagged = evidence.labels, evidence.flagged
    sizes = np.bincount(evidence.given, minlength=len(labels)).tolist()
    flags = np.bincount(evidence.given[flagged], minlength=len(labels)).tolist()
    too_small = [label for label, size in zip(labels, sizes, strict=True) if size and label in evidence.too_small]
    judged = ~np.isin(evidence.given, [labels.index(label) for label in too_small])
    judged_rows, flagged_rows = (len(np.unique(evidence.row[entries])) for entries in (judged, flagged))
    moved = flagged & (evidence.suggested != evidence.given)
    confusions = Counter(zip(evidence.given[moved].tolist(), evidence.suggested[moved].tolist(), strict=True))
    # A trained model's negative label need not occur in these rows.
    in_use = any(size and label == evidence.negative_label for label, size in zip(labels, sizes, strict=True))
    counts = summarize(rows, evidence.negative_label if in_use else None)
    per_relation = {
        label: {"rows": size, "flagged": count, "noise_rate": None if label in too_small else count / size}
        for label, size, count in sorted(zip(labels, sizes, flags, strict=True), key=lambda it: -it[2] / max(it[1], 1))
        if size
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
        "confusions": [
            {"given": labels[given], "suggested": labels[suggested], "rows": count}
            for (given, suggested), count in confusions.most_common()
        ],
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
