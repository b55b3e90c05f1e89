"""Evidence for labels that came from a knowledge base: is the wording typical of the relation, names aside?

Such a label belongs to the pair, whatever the sentence says. A network learns it from the names, and then agrees
with it. A model that sees only the words between and beside the names cannot.
"""

import re
import zlib
from collections.abc import Iterator

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from hf_sslre.data.rows import Row, pair_key
from hf_sslre.selection.entries import Entries

_LEAST_RELATION_ROWS = 200
_LEAST_REPEATED = 0.25
_MOST_UNRELATED = 0.02
_FOLDS = 4
_SHORT = 6
_MOST_FEATURES = 50_000
# Wording must favour the relation by this much, in log odds, before the label is more likely right than wrong.
_EVEN_ODDS = 1.0
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|\S")


def labelled_by_pair(entries: Entries) -> bool:
    """The mark of distant supervision: related pairs recur, and hardly ever in a sentence labelled negative."""
    if entries.negative_id is None:
        return False
    related = np.delete(entries.mention_labels.toarray(), entries.negative_id, axis=1).any(axis=1)
    sentences: dict[tuple[str, str], dict[str, bool]] = {}
    for index, is_related in zip(entries.row[entries.first_of_mention], related.tolist(), strict=True):
        row = entries.rows[index]
        found = sentences.setdefault(pair_key(row), {})
        found[row["text"]] = is_related or found.get(row["text"], False)
    recurring = [
        value for found in sentences.values() if len(found) > 1 and any(found.values()) for value in found.values()
    ]
    return (
        related.sum() >= _LEAST_RELATION_ROWS
        and sum(recurring) >= _LEAST_REPEATED * related.sum()
        and recurring.count(False) <= _MOST_UNRELATED * len(recurring)
    )


def stated_odds(entries: Entries) -> np.ndarray:
    """For each labelled entry, the log odds that its wording states its relation; NaN for negative entries.

    A row is scored by a model that never saw its pair.
    """
    rows, given = [entries.rows[index] for index in entries.row[entries.distinct]], entries.given[entries.distinct]
    features = CountVectorizer(analyzer=cues, min_df=3, max_features=_MOST_FEATURES, binary=True).fit_transform(rows)
    fold_of = np.array([zlib.crc32(ascii(sorted(pair_key(row))).encode()) % _FOLDS for row in rows])
    odds = np.full(len(rows), np.nan)
    for fold in range(_FOLDS):
        held_out = fold_of == fold
        classes, sizes = np.unique(given[~held_out], return_counts=True)
        scored = np.flatnonzero(held_out & np.isin(given, classes) & (given != entries.negative_id))
        if entries.negative_id not in classes or not len(scored):
            continue
        # One thread gives the same sums on every run. A loose tolerance is enough to rank by.
        with threadpool_limits(1):
            model = LogisticRegression(C=0.3, tol=3e-4, max_iter=300).fit(features[~held_out], given[~held_out])
        lift = model.predict_log_proba(features[scored]) - np.log(sizes)
        own = lift[np.arange(len(scored)), np.searchsorted(classes, given[scored])]
        odds[scored] = own - lift[:, classes.tolist().index(entries.negative_id)] - _EVEN_ODDS
    return odds[entries.copy_of]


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
