"""Evidence for labels that came from keyword rules: which keywords stand near the pair?

A rule fires wherever its keyword stands, even in a clause about something else. So a model learns the keywords from
whole sentences, and then reads each sentence with the far words faded.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize

from hf_sslre.data.rows import Row
from hf_sslre.selection.entries import Entries
from hf_sslre.selection.words import held_out, words_of

_STEM_LETTERS = 6
_LEAST_USES = 8
# At this many words from the nearer entity, a word counts half.
_HALF_OUTSIDE, _HALF_BETWEEN = 4, 20
_NAME_WEIGHT = 0.3
_FREEDOM = 0.5
_NAME_LIFT_POWER = 0.6

_LEAST_ROWS, _SAMPLE_ROWS = 500, 5000
_KEYWORDS_A_LABEL = 12
_LEAST_LIFT = 3
_LEAST_COVERED = 0.9
_LEAST_Z = 2.0


def labelled_by_keywords(entries: Entries) -> bool:
    """The mark of rules: a few words cover each relation's rows, and tell more if it is ignored where they stand."""
    sample = entries.distinct[:: math.ceil(len(entries.distinct) / _SAMPLE_ROWS)]
    rows, given = entries.rows_at(sample), entries.given[sample]
    if (given != entries.negative_id).sum() < _LEAST_ROWS:
        return False
    near = _faded_stems(rows, name_weight=1.0)
    if _covered_share(near.sign(), given, entries.negative_id) < _LEAST_COVERED:
        return False
    texts, classes = [row["text"] for row in rows], len(entries.labels)
    anywhere, nearby = (
        held_out(stems, stems, given, classes, texts, _FREEDOM).argmax(axis=1) == given for stems in (near.sign(), near)
    )
    gained, lost = (anywhere & ~nearby).sum(), (nearby & ~anywhere).sum()
    return bool(gained - lost > _LEAST_Z * math.sqrt(gained + lost))  # McNemar's test.


def nearby_label_shares(entries: Entries) -> np.ndarray:
    """[labelled mentions, labels] the chance of each label, from a model that never saw the sentence."""
    rows, given = entries.rows_at(entries.distinct), entries.given[entries.distinct]
    near = _faded_stems(rows, _NAME_WEIGHT)
    shares = held_out(near.sign(), near, given, len(entries.labels), [row["text"] for row in rows], _FREEDOM)
    shares *= _lift_from_names(rows, shares) ** _NAME_LIFT_POWER
    return normalize(shares, "l1")[entries.copy_of[entries.first_of_mention]]


def _lift_from_names(rows: Sequence[Row], shares: np.ndarray) -> np.ndarray:
    """No rule reads the names, yet names that are spelt alike have like relations in other sentences."""
    hasher = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), n_features=2**13, alternate_sign=False)
    letters = [TfidfTransformer().fit_transform(hasher.transform(row[side]["name"] for row in rows)) for side in "ht"]
    names, texts = sparse.hstack(letters, "csr"), [row["text"] for row in rows]
    found = held_out(names, names, shares.argmax(axis=1), shares.shape[1], texts, 1.0, shares.max(axis=1)) + 1e-4
    return found / found.mean(axis=0)


def _covered_share(stems: sparse.csr_array, given: np.ndarray, negative_id: int | None) -> float:
    """Of the related rows, the share that hold one of their label's keywords, chosen greedily."""
    related = given != negative_id
    missed = 0
    for label in np.unique(given[related]):
        left = given == label
        typical = left @ stems / left.sum() > _LEAST_LIFT * (~left @ stems) / max((~left).sum(), 1)
        own = stems[left][:, typical].toarray() > 0
        for _ in range(_KEYWORDS_A_LABEL if typical.any() else 0):
            own = own[~own[:, own.sum(axis=0).argmax()]]
        missed += len(own)
    return 1 - missed / related.sum()


def _words(text: str) -> list[str]:
    return [word for word in words_of(text) if word[0].isalnum()]


def _faded_stems(rows: Sequence[Row], name_weight: float) -> sparse.csr_array:
    hasher = FeatureHasher(2**22, dtype=np.float32, alternate_sign=False)
    stems = sparse.csr_array(hasher.transform(_stem_weights(row, name_weight) for row in rows))
    return stems[:, np.flatnonzero(np.bincount(stems.indices) >= _LEAST_USES)]


def _stem_weights(row: Row, name_weight: float) -> dict[str, float]:
    text = row["text"]
    (start, first_end), (second_start, second_end) = sorted((row["h"]["pos"], row["t"]["pos"]))
    between = _words(text[first_end:second_start])
    weighted = [(name_weight, word) for word in _words(f"{text[start:first_end]} {text[second_start:second_end]}")]
    for words, half in (
        (_words(text[:start])[::-1], _HALF_OUTSIDE),
        (_words(text[max(first_end, second_end) :]), _HALF_OUTSIDE),
        (between, _HALF_BETWEEN),
        (between[::-1], _HALF_BETWEEN),
    ):
        weighted += [(half / (half + distance), word) for distance, word in enumerate(words)]
    # Sorted, so that a repeated stem keeps its greatest weight.
    return {word[:_STEM_LETTERS].lower(): weight for weight, word in sorted(weighted)}
