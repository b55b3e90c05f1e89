"""The paper's three experiments. Each result is ready for JSON."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, stdev
from typing import Any

from hf_sslre.audit.anomaly.choices import ADVERSARIAL, INPUTS
from hf_sslre.audit.anomaly.runs import Pair, Runs
from hf_sslre.audit.anomaly.significance import Groups, compare_means, compare_ranks

BEST = 10

Aucs = dict[Pair, list[float]]


def ranked(aucs: Aucs) -> list[Pair]:
    return sorted(aucs, key=lambda pair: -fmean(aucs[pair]))


def described(groups: Groups) -> list[dict[str, Any]]:
    """Best first."""
    entries: list[dict[str, Any]] = [
        {"name": name, "mean": fmean(aucs), "sd": stdev(aucs), "aucs": list(aucs)} for name, aucs in groups.items()
    ]
    return sorted(entries, key=lambda entry: -entry["mean"])


def compare_pairs(aucs: Aucs) -> dict[str, Any]:
    groups = {str(pair): aucs[pair] for pair in ranked(aucs)}
    return {"groups": described(groups), "anova": compare_means(groups)}


def compare_inputs(runs: Runs, pairs: Sequence[Pair], replications: int) -> dict[str, Any] | None:
    """The original input against the improved one, for the first ten autoencoder pairs."""
    variants = {
        (str(pair), name): replace(pair, representation=replace(pair.representation, input=name))
        for pair in [pair for pair in pairs if pair.representation.is_learned][:BEST]
        for name in INPUTS
    }
    if not variants:
        return None
    aucs = runs.aucs(list(variants.values()), replications, "Inputs")
    means: dict[str, dict[str, float]] = {}
    for (pair, name), variant in variants.items():
        means.setdefault(pair, {})[name] = fmean(aucs[variant])
    groups = {f"{pair}, {name}": aucs[variant] for (pair, name), variant in variants.items()}
    return {"means": means, "groups": described(groups), "friedman": compare_ranks(groups)}


def compare_real_rows(aucs: Aucs) -> dict[str, Any] | None:
    """The ways to choose real rows, each pooled over encoders and detectors."""
    groups: dict[str, list[float]] = {}
    for pair, values in aucs.items():
        if pair.representation.kind in ADVERSARIAL:
            groups.setdefault(pair.representation.kind, []).extend(values)
    return {"groups": described(groups), "anova": compare_means(groups)} if groups else None
