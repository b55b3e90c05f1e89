"""Evidence sources: each scores the labels of every pair, and the label model estimates how far to trust it."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from hf_sslre.data.rows import Row, pair_key
from hf_sslre.model.batching_sslre import Outputs

ModelOutputs = Outputs

FOLDS = 4
_MOST_FITTED_ROWS = 50_000
_SCORED_AT_ONCE = 100_000


@dataclass(frozen=True)
class Pairs:
    """The labelled pairs of a file, without copies.

    Attributes:
        rows: One for each pair.
        labels: The label names, in the order of their ids.
        negative_id: The id of the label that means "no relation", if there is one.
        given: [pairs] the id of each pair's label; of several, the first.
        candidates: [pairs, at most 20] the ids of the labels that may be true: those voted for, then the likeliest,
            then a few others. Scores for other labels are not used.
        by_pair: From 0 to 1, how far the labels follow the entity pair and not the sentence, as a knowledge base's do.
            It is estimated from the sources that learn from the labels, so those see 0.
    """

    rows: list[Row]
    labels: list[str]
    negative_id: int | None
    given: np.ndarray
    candidates: np.ndarray
    by_pair: float = 0.0

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def folds(self) -> np.ndarray:
        """Split by the two entities, so that a pair cannot vouch for itself from another sentence or a near copy."""
        return np.array([zlib.crc32(ascii(sorted(pair_key(row))).casefold().encode()) % FOLDS for row in self.rows])


class EvidenceSource(Protocol):
    """A source that learns from the file's labels sets `fits_labels = True`, and must score each pair out of fold.

    Any other source can also reveal errors that the labels make consistently.
    """

    name: str

    def score(self, pairs: Pairs, outputs: ModelOutputs) -> np.ndarray:
        """[pairs, labels] log-likelihoods, higher for a likelier label. NaN abstains."""
        ...


def out_of_fold_scores(features: Any, pairs: Pairs, inverse_penalty: float) -> np.ndarray:
    """log P(label | features) - log P(label), by logistic regression. NaN for a label that the other folds lack."""
    scores = np.full((len(pairs), len(pairs.labels)), np.nan, np.float32)
    sample = np.sort(np.random.default_rng(0).permutation(len(pairs))[:_MOST_FITTED_ROWS])
    for fold in np.unique(pairs.folds):
        seen, held_out = sample[pairs.folds[sample] != fold], np.flatnonzero(pairs.folds == fold)
        if not 1 < len(np.unique(pairs.given[seen])) <= len(seen) / 2:
            continue
        weights = np.full(len(seen), inverse_penalty)  # The same as `C`, which scikit-learn 1.10 deprecates.
        with threadpool_limits(1):  # One thread gives the same sums on every run.
            model = LogisticRegression(tol=3e-4, max_iter=300).fit(features[seen], pairs.given[seen], weights)
        prior = np.bincount(pairs.given[seen])[model.classes_] / len(seen)
        for part in np.array_split(held_out, len(held_out) // _SCORED_AT_ONCE + 1):
            scores[np.ix_(part, model.classes_)] = np.log(model.predict_proba(features[part]) / prior + 1e-9)
    return scores
