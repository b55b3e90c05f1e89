"""Logistic regression on the words around a pair. Weaker than the network, but it can be kept from seeing a row."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from hf_sslre.data.rows import Row, pair_key
from hf_sslre.selection.entries import Entries

_FOLDS = 4
_SHORT = 6
_NEAR, _NEAR_LETTERS = 4, 5
_MOST_FEATURES = 50_000
_LEAST_ROWS = 200
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|\S")


def held_out(
    learnt: sparse.sparray,
    read: sparse.sparray,
    given: np.ndarray,
    classes: int,
    groups: Iterable[object],
    freedom: float,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """[rows, classes] probabilities for the features `read`, from a model of the other groups' features `learnt`.

    0 for a label that the other groups lack. `freedom` is the inverse strength of the regularisation.
    """
    weights = np.ones(len(given)) if weights is None else weights
    probabilities = np.zeros((len(given), classes), np.float32)
    fold_of = np.array([zlib.crc32(ascii(group).encode()) % _FOLDS for group in groups])
    for fold in np.unique(fold_of):
        seen = fold_of != fold
        if len(np.unique(given[seen])) < 2:
            continue
        # One thread gives the same sums on every run. A loose tolerance is enough to rank by.
        with threadpool_limits(1):
            model = LogisticRegression(C=freedom, tol=3e-4, max_iter=300)
            model.fit(learnt[seen], given[seen], weights[seen])
        probabilities[np.ix_(~seen, model.classes_)] = model.predict_proba(read[~seen])
    return probabilities


def held_out_lift(
    entries: Entries, read: Callable[[Row], Iterable[str]], freedom: float, weights: np.ndarray | None = None
) -> np.ndarray:
    """[distinct entries, labels] log P(label | words) - log P(label), from a model that never saw the entry's pair.

    NaN for a label that the other pairs lack.
    """
    rows, given, classes = entries.rows_at(entries.distinct), entries.given[entries.distinct], len(entries.labels)
    if len(rows) < _LEAST_ROWS:
        return np.full((len(rows), classes), np.nan, np.float32)
    features = CountVectorizer(analyzer=read, min_df=3, max_features=_MOST_FEATURES, binary=True).fit_transform(rows)
    pairs = (sorted(pair_key(row)) for row in rows)
    probabilities = held_out(features, features, given, classes, pairs, freedom, weights)
    sizes = np.bincount(given, weights, classes)
    return np.log(np.where(probabilities > 0, probabilities, np.nan) / (sizes / sizes.sum()), dtype=np.float32)


def word_support(entries: Entries, trust: np.ndarray) -> np.ndarray:
    """For each labelled entry, how far its words and names favour its label. `trust` weighs the entries, 0 to 1."""
    lift = held_out_lift(entries, cues_and_names, 1.0, trust[entries.distinct] + 1e-3)
    return np.nan_to_num(lift[entries.copy_of, entries.given[entries.labelled]])


def cues_and_names(row: Row) -> Iterator[str]:
    yield from cues(row)
    for side in "ht":
        name = row[side]["name"].lower()
        yield from (f"{side} name {name}", f"{side} starts {name[:4]}", f"{side} ends {name[-3:]}")


def cues(row: Row) -> Iterator[str]:
    """The words between and beside the pair, their distance and their order. Every name reads as "N"."""
    text = row["text"]
    (start, first_end), (second_start, end) = sorted((row["h"]["pos"], row["t"]["pos"]))
    order = "ht" if row["h"]["pos"] <= row["t"]["pos"] else "th"
    between = _words(text[first_end:second_start])
    earlier, later = _words(text[max(start - 60, 0) : start]), _words(text[end : end + 60])
    before, after = earlier[-1:], later[:1]
    distance, short = min(int(1.5 * np.log2(len(between) + 1)), 8), len(between) <= _SHORT
    yield f"{order} distance {distance}"
    yield f"{order} all {between if short else ''}"
    yield from (f"{order} {short} {word}" for word in between)
    yield from (f"{order} first {between[:1]}", f"{order} last {between[-1:]}", f"{order} end {between[-2:]}")
    yield from (f"{order} before {before}", f"{order} after {after}", f"{order} {before + between[:3]} {distance}")
    # A small relation has too few rows to learn its words for each place and order.
    near = earlier[-_NEAR:] + between[:_NEAR] + between[-_NEAR:] + later[:_NEAR]
    yield from (f"near {word[:_NEAR_LETTERS]}" for word in near if len(word) > 2)


def words_of(text: str) -> list[str]:
    return _WORD.findall(text)


def _words(text: str) -> list[str]:
    return ["N" if word[0].isupper() else word for word in words_of(text)]
