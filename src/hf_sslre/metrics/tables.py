"""Scores as plain text."""

from collections.abc import Sequence
from typing import Any

from hf_sslre.metrics.bags import CUTOFFS, THRESHOLD


def format_table(lines: Sequence[Sequence[str]]) -> str:
    """Align the first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) for line in lines)


def format_scores(scores: dict[str, Any]) -> str:
    """Render the result of `score_rows`, in percent."""
    table = [["relation", "precision", "recall", "F1", "support"]]
    for name, entry in scores["per_relation"].items():
        table.append(
            [name, *(f"{100 * entry[key]:.1f}" for key in ("precision", "recall", "f1")), str(entry["support"])]
        )
    left_out = f", without {scores['negative_label']}" if scores["negative_label"] is not None else ""
    lines = [format_table(table), "", f"Sentences ({scores['rows']:,} rows{left_out})", *_sentence_lines(scores)]
    if merged := scores["multi_label"]:
        several = merged["mentions_with_several_labels"]
        lines += [f"With repeated rows merged ({several:,} mentions have several labels)", *_sentence_lines(merged)]
    bag = scores["bag"]
    lines += [
        f"Bags ({bag['bags']:,} entity pairs, {bag['facts']:,} facts, {bag['pooling'].upper()} pooling)",
        _figures(bag, {"auc": "AUC", **{f"p@{n}": f"P@{n}" for n in CUTOFFS}}),
        _figures(bag, {"micro_f1": "micro F1", "macro_f1": "macro F1"}) + f"  at threshold {THRESHOLD}",
        _figures(bag, {"max_micro_f1": "micro F1", "max_macro_f1": "macro F1"})
        + f"  at the best threshold, {bag['best_threshold']:.3f}",
    ]
    if scores["unseen_labels"]:
        lines.append(f"Labels that the model has never seen, counted as misses: {', '.join(scores['unseen_labels'])}")
    return "\n".join(lines)


def _sentence_lines(scores: dict[str, Any]) -> list[str]:
    return [
        _figures(scores, {"micro_f1": "micro F1", "micro_precision": "precision", "micro_recall": "recall"}),
        _figures(scores, {"macro_f1": "macro F1", "accuracy": "accuracy", "semeval_macro_f1": "SemEval macro F1"}),
    ]


def _figures(scores: dict[str, Any], names: dict[str, str]) -> str:
    return "".join(f"  {name} {100 * scores[key]:.1f}" for key, name in names.items() if scores.get(key) is not None)
