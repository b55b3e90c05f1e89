"""A study's results as Markdown tables and a ROC plot."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import auc, roc_curve

from hf_sslre.errors import import_extra

_HEADER = ("name", "mean", "deviation", "runs")


def format_study(study: dict[str, Any]) -> str:
    blocks = [
        "# Anomaly study",
        f"ROC-AUC. Fitted on {study['fitted_rows']:,} rows; scored on {study['scored_rows']:,}, "
        f"of which {study['outliers']:,} are outliers. The deviation is over seeds, not over samples of rows.",
        "## The best pairs",
        *_comparison(study["best_pairs"]),
    ]
    if inputs := study["inputs"]:
        means, test = inputs["means"], inputs["friedman"]
        wins = sum(mean["improved"] > mean["original"] for mean in means.values())
        lines = ([name, f"{mean['original']:.3f}", f"{mean['improved']:.3f}"] for name, mean in means.items())
        friedman = f"Friedman: χ² = {test['chi_square']:.1f}, p = {test['p']:.2g}" if test else "No test applies"
        verdict = f"The improved input wins in {wins} of {len(means)}. {friedman}."
        blocks += ["## Original and improved input", _table(["pair", "original", "improved"], lines), verdict]
    if study["real_rows"]:
        blocks += ["## Ways to choose real rows", *_comparison(study["real_rows"])]
    return "\n\n".join([*blocks, "## All pairs", _table(_HEADER, map(_group_line, study["all_pairs"]))])


def plot_roc(scores: Mapping[str, np.ndarray], outliers: np.ndarray, path: Path) -> None:
    figure = import_extra("matplotlib.figure", "anomaly").Figure(figsize=(5, 5))
    axes = figure.subplots()
    for name, values in scores.items():
        false_rate, true_rate, _ = roc_curve(outliers, values)
        axes.plot(false_rate, true_rate, linewidth=1.2, label=f"{auc(false_rate, true_rate):.3f}  {name}")
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
    axes.set(xlabel="ordinary rows flagged", ylabel="outliers flagged", xlim=(0, 1), ylim=(0, 1))
    legend = axes.legend(title="ROC-AUC, first replication", loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False)
    for text in legend.get_texts():
        text.set(parse_math=False, fontsize=9)
    figure.savefig(path, dpi=100, bbox_inches="tight")


def _comparison(result: dict[str, Any]) -> list[str]:
    lines = list(map(_group_line, result["groups"]))
    if not (anova := result["anova"]):
        return [_table(_HEADER, lines), "No test applies: there is one group, or nothing varies between runs."]
    p_of = {frozenset([test["first"], test["second"]]): f"{test['p']:.2g}" for test in anova["t_tests"]}
    lines = [[*line, p_of.get(frozenset([line[0], lines[0][0]]), "")] for line in lines]
    differing = sum(test["differs"] for test in anova["t_tests"])
    return [
        _table([*_HEADER, "p against the first"], lines),
        f"ANOVA: F = {anova['f']:.1f}, p = {anova['p']:.2g}. "
        f"{differing} of {len(p_of)} t-tests find a difference at 5%, after Holm's correction.",
    ]


def _group_line(group: dict[str, Any]) -> list[str]:
    spread = [f"{group['sd']:.3f}", str(len(group["aucs"]))] if group["sd"] else ["none", "all alike"]
    return [group["name"], f"{group['mean']:.3f}", *spread]


def _table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines])
