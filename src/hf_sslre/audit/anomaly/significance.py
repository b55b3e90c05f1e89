"""Tests of whether groups of replicated scores differ. A test that cannot be made gives None."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean, stdev
from typing import Any

import numpy as np
from scipy import stats

from hf_sslre.errors import import_extra

ALPHA = 0.05

Groups = Mapping[Any, Sequence[float]]


def describe(groups: Groups) -> list[dict[str, Any]]:
    """Best first."""
    ranked = sorted(groups.items(), key=lambda item: -fmean(item[1]))
    return [{"name": str(name), "mean": fmean(aucs), "sd": stdev(aucs), "aucs": list(aucs)} for name, aucs in ranked]


def compare_means(groups: Groups) -> dict[str, Any] | None:
    """One-way ANOVA, then Welch's t-test of every two groups with Holm's correction."""
    if len(groups) < 2 or not any(np.ptp(scores) for scores in groups.values()):
        return None
    anova = stats.f_oneway(*groups.values())
    names = list(combinations(groups, 2))
    raw = [_t_test(groups[first], groups[second]) for first, second in names]
    adjusted = import_extra("statsmodels.stats.multitest", "anomaly").multipletests(raw, method="holm")[1].tolist()
    t_tests = [
        {"first": str(first), "second": str(second), "p": p, "differs": p <= ALPHA}
        for (first, second), p in zip(names, adjusted, strict=True)
    ]
    return {"f": float(anova.statistic), "p": float(anova.pvalue), "t_tests": t_tests}


def compare_ranks(groups: Groups) -> dict[str, Any] | None:
    """Friedman's test, with a replication as a block. Rank 1 is the highest score."""
    table = np.array(list(groups.values()))
    if len(groups) < 3 or not np.ptp(table, axis=0).any():
        return None
    test = stats.friedmanchisquare(*table)
    ranks = dict(zip(groups, stats.rankdata(-table, axis=0).mean(axis=1).tolist(), strict=True))
    return {"chi_square": float(test.statistic), "p": float(test.pvalue), "mean_ranks": ranks}


def _t_test(first: Sequence[float], second: Sequence[float]) -> float:
    if not np.ptp(first) and not np.ptp(second):
        return float(first[0] == second[0])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Precision loss")  # a pair with no randomness has no variance
        return float(stats.ttest_ind(first, second, equal_var=False).pvalue)
