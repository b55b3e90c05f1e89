"""Our default rule. It measures how labels go wrong in this file, and sets its own threshold from that.

*Anchors* are the mentions whose neighbours agree most on a class. Their true class is all but known, so the labels
they carry show how often each class is given each wrong label.
"""

import numpy as np
from scipy.special import expit

from hf_sslre.selection.entries import Entries
from hf_sslre.selection.words import word_support

_ANCHOR_SHARE = 1 / 3
_MAX_NOISE_RATE = 0.75
_LEAST_KAPPA = 0.05
_WORDS_WEIGHT = 0.4
_TINY = 1e-12


def wrong_label_odds(
    entries: Entries,
    votes: np.ndarray,
    support: np.ndarray,
    logits: np.ndarray | None = None,
    earlier: np.ndarray | None = None,
) -> np.ndarray:
    """For each labelled entry, the log odds that its label is wrong. As many are positive as seem to be wrong.

    `votes`, `support` (which also holds the classifier's opinion) and its `logits` are [mentions, labels]. `earlier` is
    the last result, if the model has been trained further since.
    """
    mention, given = entries.mention[entries.labelled], entries.given[entries.labelled]
    own = share_of_given(entries, support)
    rate, confusion = estimate_noise(entries, votes, own)
    rivals = np.where(entries.carried, 0, support)
    rivals /= np.maximum(rivals.sum(axis=1, keepdims=True), _TINY)
    by_noise = (rivals @ confusion)[mention, given]
    # How much of the support for this label would noise alone explain?
    odds = np.log(by_noise + _TINY) - np.log(own + _TINY)
    if logits is not None:
        # Shares hide a row that resembles no class at all, since some label must get them. Its logits are all low.
        odds = (odds - logits[mention, given] + logits.mean(axis=1)[mention]) / 2
    if earlier is not None:
        # The model now knows more, but has also memorised the wrong labels that were kept. That would hide them.
        odds, rate = (odds + earlier) / 2, (earlier[entries.distinct] > 0).mean()
    return _with_rate(entries, odds, rate)


def with_words(entries: Entries, odds: np.ndarray) -> np.ndarray:
    """Rank the labels again, with a held-out model of their words."""
    return reranked(entries, odds, _WORDS_WEIGHT * word_support(entries, expit(-odds)))


def reranked(entries: Entries, odds: np.ndarray, in_favour: np.ndarray) -> np.ndarray:
    """The odds, less more evidence in favour of each label. The same number stay positive."""
    return _with_rate(entries, odds - in_favour, (odds[entries.distinct] > 0).mean())


def _with_rate(entries: Entries, odds: np.ndarray, rate: float) -> np.ndarray:
    return odds - np.quantile(odds[entries.distinct], 1 - rate)


def share_of_given(entries: Entries, shares: np.ndarray) -> np.ndarray:
    """Each entry's label's part of `shares` ([mentions, labels]), leaving aside its twins' labels."""
    mention = entries.mention[entries.labelled]
    own = shares[mention, entries.given[entries.labelled]]
    others = np.where(entries.carried, 0, shares).sum(axis=1)[mention]
    return own / np.maximum(own + others, _TINY)


def estimate_noise(entries: Entries, votes: np.ndarray, own: np.ndarray) -> tuple[float, np.ndarray]:
    """The share of wrong labels, and [true, given] the chance of each wrong label. `own` is each label's support."""
    classes = votes.shape[1]
    carried = entries.carried
    winner = votes.argmax(axis=1)
    agrees = carried[np.arange(len(winner)), winner]
    sizes = np.bincount(winner, minlength=classes)
    anchors, counts = np.zeros(classes), np.zeros((classes, classes))
    rate = 0.0
    for label in np.flatnonzero(sizes):
        members = np.flatnonzero(winner == label)
        best = members[np.argsort(-votes[members, label], kind="stable")[: int(np.ceil(sizes[label] * _ANCHOR_SHARE))]]
        anchors[label], counts[label] = len(best), carried[best[~agrees[best]]].sum(axis=0)
        rate += (1 - agrees[best].mean()) * sizes[label] / len(winner)
    rate = max(rate, _share_below_chance(entries, own))
    by_chance = sizes / len(winner) @ carried.mean(axis=0)
    # Neighbours that know no more than the class sizes cannot say that a label is wrong.
    informed = agrees.mean() - by_chance > _LEAST_KAPPA * (1 - by_chance)
    return min(rate, _MAX_NOISE_RATE) if informed else 0.0, _shrunk_rates(counts, anchors)


def _share_below_chance(entries: Entries, own: np.ndarray) -> float:
    """Rows that belong to no class lie far from every anchor, but their labels get less support than a guess would."""
    given = entries.given[entries.distinct]
    guess = np.minimum(np.bincount(given)[given] / len(given), 1 / len(entries.labels))
    return float((own[entries.distinct] < guess).mean())


def _shrunk_rates(counts: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Rates pulled toward their mean, as far as the counts look like chance (empirical Bayes, gamma and Poisson)."""
    wrong = ~np.eye(len(counts), dtype=bool)
    trials = anchors[:, None] * wrong
    mean = (counts.sum() + 1) / (trials.sum() + 1)
    expected = trials * mean
    spread = ((counts - expected) ** 2 - counts).sum() / (expected**2).sum()
    strength = 1 / max(spread, 1e-3)
    return (counts + strength) / (trials + strength / mean) * wrong
