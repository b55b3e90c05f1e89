"""Choose rows to check. Each is drawn with a known probability, so the answers also estimate the noise rate."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from hf_sslre.data.rows import Row, labels_of, mention_key
from hf_sslre.review.labels import given_labels, relation_from

_LARGE_VOTER_SHARE = 0.02
_RARE_LABELS_SHARE = 0.2


def choose_rows(
    count: int,
    given: np.ndarray,
    noise_score: np.ndarray,
    negative: int | None = None,
    voter: np.ndarray | None = None,
    copies: np.ndarray | None = None,
    seed: int | Sequence[int] = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """The indices of `count` rows, and the probability with which each was drawn.

    Systematic sampling with unequal probabilities (Madow 1949) from rows sorted by label, voter and probability,
    which spreads the draw over all three. The result is shuffled, so its first rows are a random sample too.

    Args:
        given: Each row's label id. `negative` is the id of the negative label.
        voter: An id for the source of each row's label.
        copies: How many rows of the file each row stands for.
    """
    random, count = np.random.default_rng(seed), min(count, len(given))
    if not count:
        return np.zeros(0, dtype=int), np.zeros(0)
    weights = _weights(count, given, noise_score.astype(float), negative, 1 if copies is None else copies)
    probabilities = _inclusion_probabilities(weights, count)
    order = np.lexsort((probabilities, given if voter is None else voter, given))
    places = np.searchsorted(np.cumsum(probabilities[order]), random.random() + np.arange(count), side="right")
    chosen = random.permutation(order[np.minimum(places, len(order) - 1)])
    return chosen, probabilities[chosen]


def review_rows(
    rows: Sequence[Row], noise_score: Sequence[float | None], count: int, negative_label: str | None, seed: int = 0
) -> list[Row]:
    """The rows of review.jsonl, from those that have a label and are not yet checked. Copies are asked about once."""
    copies: dict[tuple, list[int]] = {}
    for index, row in enumerate(rows):
        if noise_score[index] is not None and given_labels(row) and not row.get("checked"):
            copies.setdefault(mention_key(row), []).append(index)
    groups = list(copies.values())
    if not groups:
        return []
    labels, voters = (np.array(column)[[group[0] for group in groups]] for column in strata(rows))
    names, given = np.unique(labels, return_inverse=True)
    checked_before = sum(bool(row.get("checked") and given_labels(row)) for row in rows)
    chosen, probabilities = choose_rows(
        count,
        given,
        np.array([max(noise_score[index] or 0 for index in group) for group in groups]),
        names.tolist().index(negative_label) if negative_label in names.tolist() else None,
        np.unique(voters, return_inverse=True)[1],
        np.array([len(group) for group in groups]),
        seed=[seed % 2**32, checked_before],
    )
    review = []
    for place, probability in zip(chosen, probabilities.tolist(), strict=True):
        first = groups[place][0]
        # The answer replaces the label of every copy, so the question shows the labels of all.
        shown = (label for index in groups[place] for label in labels_of(rows[index]) or given_labels(rows[index]))
        design = {"row": first, "sampling_probability": probability, "checked_before": checked_before}
        row = {name: value for name, value in rows[first].items() if name != "checked"}
        review.append(row | {"relation": relation_from(shown, negative_label)} | design)
    return review


def strata(rows: Sequence[Row]) -> tuple[list[str], list[str]]:
    """Each row's first given label, and the largest voter for it. Small voters are all ""."""
    labels = [next(iter(given_labels(row)), "") for row in rows]
    sizes = Counter(vote["source"] for row in rows for vote in row.get("votes") or ())
    large = {source: size for source, size in sizes.items() if size >= _LARGE_VOTER_SHARE * len(rows)}
    voters = []
    for row, label in zip(rows, labels, strict=True):
        sources = (vote["source"] for vote in row.get("votes") or () if vote["label"] == label)
        voters.append(max(filter(large.__contains__, sources), key=large.__getitem__, default=""))
    return labels, voters


def _weights(
    count: int, given: np.ndarray, noise_score: np.ndarray, negative: int | None, copies: np.ndarray | int
) -> np.ndarray:
    # Systematic noise is not flagged, so a suspect is at most twice as likely as a row that looks right.
    weights = (1 + noise_score) * copies
    is_negative = given == negative
    if 0 < is_negative.sum() < len(given):
        # Plain negative rows together weigh no more than the other labels. One that may be a relation weighs more.
        floor = min(1, (~is_negative).sum() / is_negative.sum())
        weights = np.where(is_negative, weights * np.maximum(np.sqrt(noise_score), floor), weights)
    # A rare label is raised to about one row, if the budget has room for that.
    _, label = np.unique(given, return_inverse=True)
    expected = count * np.bincount(label, weights) / weights.sum()
    return weights * np.maximum(1, min(1, _RARE_LABELS_SHARE * count / len(expected)) / expected)[label]


def _inclusion_probabilities(weights: np.ndarray, count: int) -> np.ndarray:
    """Proportional to the weights, with a sum of `count`. Rows that would pass 1 are taken for certain."""
    certain = np.zeros(len(weights), dtype=bool)
    while not certain.all():
        probabilities = np.where(certain, 1, weights * (count - certain.sum()) / weights[~certain].sum())
        if (probabilities[~certain] < 1 - 1e-9).all():
            return probabilities
        certain |= probabilities >= 1 - 1e-9
    return np.ones(len(weights))
