"""Out-of-fold logistic regression on one view of a pair: the words around it, its names, or its entity types."""

import math
from collections.abc import Iterator

import numpy as np
import regex
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher

from hf_sslre.data.rows import SIDES, Row, pair_key
from hf_sslre.selection.sources import ModelOutputs, Pairs, out_of_fold_scores

_INVERSE_PENALTY = 0.5
_LEAST_USES, _MOST_FEATURES = 3, 50_000
_NEAR = 4
_UNSTATED = 0.8
# In scripts without spaces, each character is a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = regex.compile(rf"[\w--[{_UNSPACED}]]+|\S", regex.V1)


class _OutOfFold:
    fits_labels = True

    def features(self, row: Row) -> Iterator[str]:
        raise NotImplementedError

    def score(self, pairs: Pairs, outputs: ModelOutputs) -> np.ndarray:
        hasher = FeatureHasher(2**22, input_type="string", dtype=np.float32, alternate_sign=False)
        features = sparse.csr_array(hasher.transform({"", *self.features(row)} for row in pairs.rows))
        uses = np.bincount(features.indices)
        columns = np.flatnonzero(uses >= min(_LEAST_USES, int(uses.max())))
        columns = columns[np.argsort(-uses[columns], kind="stable")[:_MOST_FEATURES]]
        return out_of_fold_scores(features[:, np.sort(columns)], pairs, _INVERSE_PENALTY)


class Words(_OutOfFold):
    """The words between and beside the entities, their distance and their order. It never sees the two names."""

    name = "words"

    def features(self, row: Row) -> Iterator[str]:
        before, between, after = words_around(row)
        order = "ht" if row["h"]["pos"] <= row["t"]["pos"] else "th"
        distance, short = min(int(1.5 * math.log2(len(between) + 1)), 8), len(between) <= 6
        yield f"{order} distance {distance}"
        yield f"{order} all {between if short else ''}"
        yield from (f"{order} {short} {word}" for word in between)
        yield from (f"{order} first {between[:1]}", f"{order} last {between[-1:]}", f"{order} end {between[-2:]}")
        yield from (f"{order} before {before[-1:]}", f"{order} after {after[:1]}")
        yield f"{order} {before[-1:] + between[:3]} {distance}"
        # Prefixes as stems: a small relation has too few rows to learn each word for each place and order.
        yield from (f"near {word[:5]}" for word in before + between[:_NEAR] + between[-_NEAR:] + after if len(word) > 2)


class Names(_OutOfFold):
    name = "names"

    def features(self, row: Row) -> Iterator[str]:
        for side in SIDES:
            name = row[side]["name"].casefold()
            yield from (f"{side} name {name}", f"{side} starts {name[:4]}", f"{side} ends {name[-3:]}")


class Types(_OutOfFold):
    name = "types"

    def features(self, row: Row) -> Iterator[str]:
        head, tail = (str(row[side].get("type")).casefold() for side in SIDES)
        yield from (f"h {head}", f"t {tail}", f"both {head} {tail}")


def share_labelled_by_pair(pairs: Pairs, log_expected: np.ndarray) -> float:
    """From 0 to 1: how far the labels follow the entity pair and not the sentence, as distant labels do.

    Take the sentences whose pair is related in another wording. If people labelled them, about as many are negative
    as other pairs' rows lead one to expect. If a knowledge base did, none is. `log_expected` holds each candidate's
    log probability under models that never saw its pair.
    """
    wordings = np.array([hash((pair_key(row), *map(tuple, words_around(row)))) for row in pairs.rows])
    distinct = np.sort(np.unique(wordings, return_index=True)[1])
    bag = np.unique([hash(pair_key(pairs.rows[index])) for index in distinct], return_inverse=True)[1]
    related = pairs.given[distinct] != pairs.negative_id
    recurring = distinct[np.bincount(bag, related)[bag] > related]
    found = (pairs.given[recurring] == pairs.negative_id).sum()
    expected = (np.exp(log_expected) * (pairs.candidates == pairs.negative_id))[recurring].sum()
    # The power allows for pairs predicting people's labels too, somewhat better than those models do.
    return float((max(expected - found, 0) / (expected + 1e-9)) ** 4 * expected / (expected + 20))


def unstated_shares(pairs: Pairs) -> np.ndarray:
    """The prior that a distant label is unstated. At least one of a fact's sentences is likely to state it."""
    _, bag, sizes = np.unique([hash(pair_key(row)) for row in pairs.rows], return_inverse=True, return_counts=True)
    return _UNSTATED * (1 - _UNSTATED / sizes[bag])


def words_around(row: Row) -> tuple[list[str], list[str], list[str]]:
    """A few words before the pair, all between its entities, and a few after it."""
    text = row["text"]
    (start, first_end), (second_start, end) = sorted((row["h"]["pos"], row["t"]["pos"]))
    pieces = text[max(start - 60, 0) : start], text[first_end:second_start], text[end : end + 60]
    before, between, after = (_WORD.findall(piece.casefold()) for piece in pieces)
    return before[-_NEAR:], between, after[:_NEAR]
