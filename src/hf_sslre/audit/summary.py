"""What an audit found: a verdict on each row, and a summary counted from the same flags."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hf_sslre.data.rows import Row, labels_of
from hf_sslre.data.summary import summarize
from hf_sslre.metrics.tables import format_table
from hf_sslre.review.decisions import fingerprint
from hf_sslre.review.estimate import estimate_noise
from hf_sslre.review.labels import relation_from
from hf_sslre.selection.evidence import Evidence

COLUMNS = ("noise_score", "flagged", "suggested")
NO_LABEL = ""  # What an unlabelled row has in a label-free audit. No real label is empty.
VOTERS_PRINTED = 10


def scored_rows(rows: Sequence[Row], evidence: Evidence) -> Iterator[Row]:
    """A row has its worst label's score, or none if it was not judged. The user's own columns are kept."""
    starts = np.searchsorted(evidence.row, np.arange(len(rows) + 1)).tolist()
    scores, flags = evidence.noise_score.tolist(), evidence.flagged.tolist()
    given, suggestions = ([evidence.labels[label] for label in ids] for ids in (evidence.given, evidence.suggested))
    for row, start, end in zip(rows, starts, starts[1:], strict=False):
        if not labels_of(row) and (majority_vote := relation_from(given[start:end], None)):
            row = row | {"relation": majority_vote}
        flagged = any(flags[start:end])
        suggested = relation_from(suggestions[start:end], evidence.negative_label) if flagged else row.get("relation")
        if not all(name in row for name in COLUMNS):  # With all three, they are an earlier audit's.
            row = {f"original_{name}" if name in COLUMNS else name: value for name, value in row.items()}
        yield row | {"noise_score": max(scores[start:end], default=None), "flagged": flagged, "suggested": suggested}


def summarize_audit(rows: Sequence[Row], evidence: Evidence, label_free: bool) -> dict[str, Any]:
    labels, flagged = np.array(evidence.labels, dtype=object), evidence.flagged
    given, suggested = labels[evidence.given], labels[evidence.suggested]
    sizes, flags = Counter(given), Counter(given[flagged])
    too_small = [label for label in evidence.too_small if label in sizes]
    judged_rows, flagged_rows = (len(set(evidence.row[entries])) for entries in (~np.isin(given, too_small), flagged))
    confusions = Counter(pair for pair in zip(given[flagged], suggested[flagged], strict=True) if pair[0] != pair[1])
    # A trained model's negative label need not occur in these rows.
    in_use = any(evidence.negative_label in labels_of(row) for row in rows)
    counts = summarize(rows, evidence.negative_label if in_use else None)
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
        **estimate_noise(rows),
        "unlabelled_rows": counts.unlabelled_rows,
        "duplicate_rows": counts.duplicate_rows,
        "conflicts": counts.pairs_with_several_labels,
        "too_small": too_small,
        "per_relation": per_relation,
        "confusions": [{"given": old, "suggested": new, "rows": n} for (old, new), n in confusions.most_common()],
        "weights": {name: float(weight) for name, weight in evidence.weights.items()},
        "voters": dict(sorted(evidence.voters.items(), key=lambda item: -item[1]["votes"])),
    }


def format_summary(summary: dict[str, Any]) -> str:
    relations = [
        [label, f"{entry['rows']:,}", f"{entry['flagged']:,}", f"{entry['noise_rate']:.1%}"]
        for label, entry in summary["per_relation"].items()
        if entry["noise_rate"] is not None and label != NO_LABEL
    ]
    voters = [[name, f"{it['votes']:,}", f"{it['accuracy']:.0%}"] for name, it in summary["voters"].items()]
    lines = [
        *_table(["relation", "rows", "flagged", "share"], relations, summary["estimated_noise_by_relation"]),
        *_table(["source", "votes", "reliability"], voters[:VOTERS_PRINTED], summary["estimated_noise_by_source"]),
    ]
    if len(voters) > VOTERS_PRINTED:
        lines.append(f"Smaller sources of votes, listed in summary.json: {len(voters) - VOTERS_PRINTED:,}.")
    if summary["weights"]:
        lines.append(
            "Weights of the evidence: " + ", ".join(f"{n} {w:.2f}" for n, w in summary["weights"].items()) + "."
        )
    lines.append(
        f"Duplicate rows: {summary['duplicate_rows']:,}. Pairs with conflicting labels: {summary['conflicts']:,}. "
        f"Rows without a label: {summary['unlabelled_rows']:,}."
    )
    if summary["too_small"]:
        lines.append(f"Too small to judge: {', '.join(summary['too_small'])}")
    return "\n".join([*lines, *_headline(summary)])


def _headline(summary: dict[str, Any]) -> Iterator[str]:
    flagged = f"{summary['flagged_rows']:,} of {summary['judged_rows']:,} rows"
    if summary["label_free"]:
        yield f"Flagged the most unusual {flagged}. That share was chosen, and is no estimate of the noise."
    else:
        yield f"Flagged {flagged}." if summary["judged_rows"] else "No relation has enough rows to be judged."
    if estimate := summary["estimated_noise"]:
        yield (
            f"An estimated {estimate['rate']:.1%} of the rows were mislabelled (95% interval "
            f"{estimate['low']:.1%} to {estimate['high']:.1%}, from a checked sample of {summary['sampled_rows']:,})."
        )
    elif not summary["label_free"]:
        if summary["checked_rows"]:
            yield "The checked rows have no sampling_probability, so they are no sample of the file."
        yield (
            "Flags miss consistent mistakes, so they do not tell how many labels are wrong. To find out, check a "
            "sample (the report's queue, or --review 100) and give the answers to --checked."
        )


def _table(header: list[str], lines: list[list[str]], estimates: dict[str, dict[str, float]]) -> list[str]:
    if estimates:
        shown = {name: f"{it['rate']:.0%} ({it['low']:.0%} to {it['high']:.0%})" for name, it in estimates.items()}
        header, lines = [*header, "wrong before checking"], [[*line, shown.get(line[0], "")] for line in lines]
    return [format_table([header, *lines]), ""] if lines else []
