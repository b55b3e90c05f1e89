"""A second view of the rows that have no label. A network that makes its own pseudo labels only repeats its errors."""

from collections.abc import Callable

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.preprocessing import normalize

from hf_sslre.selection.entries import UNLABELLED, Entries
from hf_sslre.selection.evidence import SecondView, Split
from hf_sslre.selection.sources import FOLDS
from hf_sslre.selection.sources.spans import BETWEEN, ENTITIES, MOST_FITTED, Discriminant, summed_scores

OfEntries = Callable[[np.ndarray], np.ndarray]


def second_view(entries: Entries, split: Split, span_vectors: OfEntries, logits: OfEntries) -> SecondView:
    """Discriminants on the span vectors, with one step of EM over the unlabelled rows (Nigam et al. 2000)."""
    sentence = entries.passages.passage
    rank = np.random.default_rng(0).permutation(sentence.max() + 1)[sentence]
    labelled, unlabelled = (
        np.sort(own[np.argsort(rank[own], kind="stable")[:MOST_FITTED]])
        for own in map(np.flatnonzero, (split.targets >= 0, entries.given == UNLABELLED))
    )
    both = np.concatenate([labelled, unlabelled])
    vectors, folds, rest = span_vectors(both), sentence[both] % FOLDS, slice(len(labelled), None)

    def scores(targets: np.ndarray) -> np.ndarray:
        """For the unlabelled rows, out of fold, after a fit on as many of the first rows as there are targets."""
        views = (Discriminant(vectors[: len(targets)], folds[: len(targets)], view) for view in (ENTITIES, BETWEEN))
        return summed_scores((view.fit(targets)[0] for view in views), vectors[rest], folds[rest])

    known = normalize(split.soft_labels(labelled, len(entries.labels)), "l1")
    targets = np.concatenate([known, softmax(logits(unlabelled) + scores(known), axis=1)])
    log_posterior = log_softmax(scores(targets) + np.log(targets.mean(axis=0) + 1e-9), axis=1)
    return SecondView(unlabelled, log_posterior.clip(-100).astype(np.float16))
