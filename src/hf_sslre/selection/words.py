"""Logistic regression on the words around a pair. Weaker than the network, but it can be kept from seeing a row."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from hf_sslre.data.rows import Row, pair_key
from hf_sslre.selection.entries import Entries

_FOLDS = 4
_SHORT = 6
_MOST_FEATURES = 50_000
_LEAST_ROWS = 200
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|\S")


def held_out_lift(
    entries: Entries, read: Callable[[Row], Iterable[str]], freedom: float, weights: np.ndarray | None = None
) -> np.ndarray:
    """[distinct entries, labels] log P(label | words) - log P(label), from a model that never saw the entry's pair.

    NaN for a label that the other pairs lack. `freedom` is the inverse strength of the regularisation.
    """
    rows, given = [entries.rows[index] for index in entries.row[entries.distinct]], entries.given[entries.distinct]
    weights = np.ones(len(rows)) if weights is None else weights
    lift = np.full((len(rows), len(entries.labels)), np.nan, np.float32)
    if len(rows) < _LEAST_ROWS:
        return lift
    features = CountVectorizer(analyzer=read, min_df=3, max_features=_MOST_FEATURES, binary=True).fit_transform(rows)
    fold_of = np.array([zlib.crc32(ascii(sorted(pair_key(row))).encode()) % _FOLDS for row in rows])
    for fold in np.unique(fold_of):
        seen = fold_of != fold
        if len(np.unique(given[seen])) < 2:
            continue
        # One thread gives the same sums on every run. A loose tolerance is enough to rank by.
        with threadpool_limits(1):
            model = LogisticRegression(C=freedom, tol=3e-4, max_iter=300)
            model.fit(features[seen], given[seen], weights[seen])
        prior = np.bincount(given[seen], weights[seen])[model.classes_] / weights[seen].sum()
        lift[np.ix_(~seen, model.classes_)] = model.predict_log_proba(features[~seen]) - np.log(prior)
    return lift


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
    before, after = _words(text[max(start - 40, 0) : start])[-1:], _words(text[end : end + 40])[:1]
    distance, short = min(int(1.5 * np.log2(len(between) + 1)), 8), len(between) <= _SHORT
    yield f"{order} distance {distance}"
    yield f"{order} all {between if short else ''}"
    yield from (f"{order} {short} {word}" for word in between)
    yield from (f"{order} first {between[:1]}", f"{order} last {between[-1:]}", f"{order} end {between[-2:]}")
    yield from (f"{order} before {before}", f"{order} after {after}", f"{order} {before + between[:3]} {distance}")


def _words(text: str) -> list[str]:
    return ["N" if word[0].isupper() else word for word in _WORD.findall(text)]
