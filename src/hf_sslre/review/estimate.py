"""The share of the given labels that are wrong, from the checked rows that were drawn with known probabilities."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hf_sslre.data.rows import Row, labels_of, mention_key
from hf_sslre.errors import SSLREError
from hf_sslre.review.labels import design_of, given_labels, votes_of
from hf_sslre.review.sampling import strata

Z = 1.959964  # For 95%.
MIN_GROUP_SAMPLE = 5
# A variance from few errors is itself noisy, so the design is never credited with more than this gain.
_MIN_DESIGN_EFFECT = 0.7


class _Check(NamedTuple):
    mention: int
    probability: float  # NaN for a row that was checked without being drawn.
    checked_before: float  # Names the round.
    wrong: bool


def estimate_noise(rows: Sequence[Row]) -> dict[str, Any]:
    """The keys of summary.json that concern checked rows. A relation or a source needs a few sampled rows."""
    checks: dict[tuple[str, str], list[_Check]] = defaultdict(list)
    for index, check in _in_sampling_order(rows):
        answer = set(labels_of(rows[index]))
        for group, labels in _groups(rows[index]).items():
            checks[group].append(check._replace(wrong=not labels <= answer))
    sizes = Counter(group for row in rows for group in _groups(row)) if checks else Counter()
    everything = checks.pop(("all", ""), [])
    rounds = _rounds(everything)
    result: dict[str, Any] = {
        "checked_rows": sum(bool(row.get("checked")) for row in rows),
        "sampled_rows": _sample_size(everything),
        "estimated_noise": _estimate(everything, sizes["all", ""], rounds, systematic=True) if rounds else None,
        "estimated_noise_by_relation": {},
        "estimated_noise_by_source": {},
    }
    for (kind, name), own in sorted(checks.items(), key=lambda item: -sizes[item[0]]):
        if (sampled := _sample_size(own)) >= MIN_GROUP_SAMPLE:
            estimate = _estimate(own, sizes[kind, name], rounds, systematic=False)
            result[f"estimated_noise_by_{kind}"][name] = estimate | {"sampled_rows": sampled}
    return result


def _groups(row: Row) -> dict[tuple[str, str], set[str]]:
    """The groups that a row counts in, each with the labels that it answers for."""
    given = given_labels(row)
    groups = {("relation", label): {label} for label in given} | ({("all", ""): set(given)} if given else {})
    for vote in votes_of(row):
        groups.setdefault(("source", vote["source"]), set()).add(vote["label"])
    return groups


def _in_sampling_order(rows: Sequence[Row]) -> list[tuple[int, _Check]]:
    mentions: dict[tuple, int] = {}
    checks = []
    for index, row in enumerate(rows):
        if row.get("checked"):
            try:
                probability, before = design_of(row).values() or (np.nan, np.nan)
            except SSLREError as error:
                raise SSLREError(f"row {index + 1}: {error}") from None
            checks.append((index, _Check(mentions.setdefault(mention_key(row), index), probability, before, False)))
    labels, voters = strata(rows) if checks else ([], [])
    return sorted(
        checks, key=lambda it: (labels[it[1].mention], voters[it[1].mention], np.nan_to_num(it[1].probability))
    )


def _sample_size(checks: list[_Check]) -> int:
    return len({check.mention for check in checks if check.probability > 0})


def _rounds(checks: list[_Check]) -> dict[float, float]:
    """For each round, the share of the rows checked outside any sample that had been checked before its draw."""
    before = np.array([check.checked_before for check in checks])
    outside = max(np.isnan(before).sum(), 1)
    return {name: float(np.clip((name - (before < name).sum()) / outside, 0, 1)) for name in set(before[before >= 0])}


def _estimate(checks: list[_Check], size: int, rounds: dict[float, float], systematic: bool) -> dict[str, float]:
    """Each round adds the errors known before it to its estimate for the other rows (Raj 1956).

    The interval is Wilson's, at the effective sample size.
    """
    mention, probability, before, wrong = np.array(checks, dtype=float).T
    results = []
    for name, outside in rounds.items():
        if (drawn := before == name).any():
            known = np.where(np.isnan(before), outside, before < name)
            rest = size - known.sum()
            rate, kish, effect = _hajek(mention[drawn], 1 / probability[drawn], wrong[drawn], rest if systematic else 0)
            variance = (rest / size) ** 2 * max(1 - drawn.sum() / rest, 0) * effect / kish
            results.append((kish, (known @ wrong + rest * rate) / size, variance))
    sizes, rates, variances = np.array(results).T
    shares = sizes / sizes.sum()
    rate, spread = shares @ rates, Z**2 * (shares**2 @ variances)
    centre, half = rate + spread / 2, np.sqrt(spread * max(rate * (1 - rate), 0) + spread**2 / 4)
    figures = [rate, (centre - half) / (1 + spread), (centre + half) / (1 + spread)]
    bounded = np.clip(figures, wrong.sum() / size, 1 - (1 - wrong).sum() / size)  # Checked rows are certain.
    return dict(zip(("rate", "low", "high"), bounded.tolist(), strict=True))


def _hajek(mention: np.ndarray, weight: np.ndarray, wrong: np.ndarray, population: float) -> tuple[float, float, float]:
    """One round's weighted error rate, Kish's effective size, and the variance over that of a simple sample so large.

    With `population`, the variance comes from successive differences, as suits a systematic sample, in so far as
    the sample was answered.
    """
    _, first, cluster = np.unique(mention, return_index=True, return_inverse=True)
    shares = weight / weight.sum()
    rate, kish = shares @ wrong, 1 / np.square(np.bincount(cluster, shares)).sum()
    if wrong.min() == wrong.max() or len(first) < MIN_GROUP_SAMPLE:
        return rate, kish, 1
    residuals = np.bincount(cluster, shares * (wrong - rate))[np.argsort(first)]
    response = min(weight.sum() / population, 1) if population else 0
    plain = np.square(residuals).sum()
    variance = response * min(np.square(np.diff(residuals)).sum() / 2, plain) + (1 - response) * plain
    effect = variance * len(first) / (len(first) - 1) * kish / (rate * (1 - rate))
    return rate, kish, max(effect, _MIN_DESIGN_EFFECT)
