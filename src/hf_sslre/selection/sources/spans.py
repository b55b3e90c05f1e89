"""Evidence from the pretrained encoder, which has seen no label: its states of the entities and the words between."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from hf_sslre.distributed import all_reduce, rank_and_size
from hf_sslre.model.entities_sslre import text_states
from hf_sslre.model.packing_sslre import Passages
from hf_sslre.selection.sources import FOLDS, ModelOutputs, Pairs

# Columns of the span vectors: the head, the tail, the words between them, and the whole sentence.
ENTITIES, BETWEEN, SENTENCE = slice(0, 2), slice(2, 3), slice(3, 4)

MOST_FITTED = 30_000
_PASSAGES_AT_ONCE = 512
_PRIOR_ROWS = 5.0


def span_vectors(model: Any, passages: Passages, pairs: np.ndarray, **precision: Any) -> np.ndarray:
    """[pairs, 4, width] the mean state of each span, in the middle layer. Later ones blur the spans together."""
    width, (rank, processes) = model.config.text_config.hidden_size, rank_and_size()
    vectors = np.zeros((len(pairs), 4, width), np.float32)
    distinct, of_pair = np.unique(passages.passage[pairs], return_inverse=True)
    for start in range(rank * _PASSAGES_AT_ONCE, len(distinct), processes * _PASSAGES_AT_ONCE):
        texts = [passages.tokens_of(passage) for passage in distinct[start : start + _PASSAGES_AT_ONCE]]
        starts, count = np.cumsum([0, *map(len, texts)]), len(texts)
        bare = Passages.without_pairs(np.concatenate(texts), starts)
        states = text_states(model, bare, **precision)[:, width : 2 * width].float().cpu()
        own = np.flatnonzero((of_pair >= start) & (of_pair < start + count))
        spans, text = passages.spans[pairs[own]], of_pair[own] - start
        between = np.column_stack([spans[:, :, 1].min(axis=1), spans[:, :, 0].max(axis=1)])
        sentence = np.column_stack([np.ones_like(text), np.diff(starts)[text] - 1])
        bounds = np.dstack([*spans.transpose(1, 0, 2), between, sentence]) + starts[text, None, None]
        first, end = bounds.swapaxes(0, 1)
        sums = torch.nn.functional.pad(states.double().cumsum(0), (0, 0, 1, 0)).numpy()
        vectors[own] = (sums[np.maximum(end, first)] - sums[first]) / np.maximum(end - first, 1)[..., None]
    return all_reduce(vectors)


class Linear(NamedTuple):
    """For each fold, the scores that were fitted without it."""

    view: slice
    weights: np.ndarray  # [folds, features, labels]
    biases: np.ndarray  # [folds, labels]

    def __call__(self, vectors: np.ndarray, folds: np.ndarray) -> np.ndarray:
        scores = np.zeros((len(vectors), self.biases.shape[1]), np.float32)
        for fold, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            scores[folds == fold] = vectors[folds == fold, self.view].reshape(-1, len(weights)) @ weights + bias
        return scores


class Discriminant:
    """Linear discriminant analysis of one view, out of fold. Wrong labels move its class means only a little.

    The covariance is inverted once, so that it is cheap to fit again to other soft labels.
    """

    def __init__(self, vectors: np.ndarray, folds: np.ndarray, view: slice) -> None:
        features = vectors[:, view].reshape(len(vectors), -1)
        self.view, self.folds, self.mean, self.scale = view, folds, features.mean(axis=0), features.std(axis=0) + 1e-3
        self.features = (features - self.mean) / self.scale
        parts = [self.features[folds == fold] for fold in range(FOLDS)]
        scatter = np.stack([part.T @ part for part in parts])
        self.seen = np.array([max(len(vectors) - len(part), 1) for part in parts], np.float32)[:, None, None]
        self.precision = np.linalg.inv((scatter.sum(axis=0) - scatter) / self.seen + np.eye(len(self.mean), dtype="f4"))

    def fit(self, targets: np.ndarray) -> tuple[Linear, np.ndarray]:
        """Calibrated log-likelihoods of the labels: as a function of the span vectors, and for the fitted pairs."""
        parts = [self.folds == fold for fold in range(FOLDS)]
        sums = np.stack([self.features[part].T @ targets[part] for part in parts])
        sizes = (targets.sum(axis=0) - np.stack([targets[part].sum(axis=0) for part in parts])).clip(0)[:, None]
        means = (sums.sum(axis=0) - sums) / (sizes + _PRIOR_ROWS)
        # From the total covariance to that within the classes, by Woodbury's identity.
        weights, shares = self.precision @ means, np.sqrt(sizes / self.seen)
        spread, identity = (means * shares).swapaxes(1, 2), np.eye(targets.shape[1], dtype=np.float32)
        weights += (weights * shares) @ np.linalg.solve(identity - spread @ (weights * shares), spread @ weights)
        biases = -(means * weights).sum(axis=1) / 2
        scores = Linear(slice(None), weights, biases)(self.features, self.folds)
        scale = calibrating_scale(scores, targets)
        weights *= scale / self.scale[:, None]
        return Linear(self.view, weights, scale * biases - self.mean @ weights), scale * scores


def summed_scores(models: Iterable[Linear], vectors: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """[pairs, labels] the models' product, as log-likelihoods whose greatest is 0."""
    summed = np.sum([model(vectors, folds) for model in models], axis=0)
    return summed - summed.max(axis=1, keepdims=True)


def calibrating_scale(scores: np.ndarray, targets: np.ndarray) -> float:
    """The factor at which log-likelihoods and the base rates best predict the soft labels."""
    prior = np.log(targets.mean(axis=0) + 1e-9)

    def loss(scale: float) -> float:
        return -float((log_softmax(np.float32(scale) * scores + prior, axis=1) * targets).sum(dtype=np.float64))

    return float(minimize_scalar(loss, bounds=(0, 5), method="bounded", options={"xatol": 0.01}).x)


class Spans:
    """One discriminant for the entities and one for the words between them.

    Args:
        vectors: The `span_vectors` of the pairs with these numbers.

    Attributes:
        sample: After `score`, the pairs that the discriminants are fitted on. The others' vectors are never kept.
    """

    name = "spans"
    fits_labels = True

    def __init__(self, vectors: Callable[[np.ndarray], np.ndarray]) -> None:
        self.vectors = vectors

    def score(self, pairs: Pairs, outputs: ModelOutputs) -> np.ndarray:
        self.sample = np.sort(np.random.default_rng(0).permutation(len(pairs))[:MOST_FITTED])
        self._fitted, folds = self.vectors(self.sample), pairs.folds[self.sample]
        self.entities, self.between, self.sentence = (
            Discriminant(self._fitted, folds, view) for view in (ENTITIES, BETWEEN, SENTENCE)
        )
        given = np.eye(len(pairs.labels), dtype=np.float32)[pairs.given[self.sample]]
        return self.apply(pairs, [view.fit(given)[0] for view in (self.entities, self.between)])

    def apply(self, pairs: Pairs, models: list[Linear]) -> np.ndarray:
        """The `summed_scores` of all pairs."""
        scores = np.zeros((len(pairs), len(pairs.labels)), np.float32)
        for part, vectors in self._parts(len(pairs)):
            scores[part] = summed_scores(models, vectors, pairs.folds[part])
        return scores

    def _parts(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        yield self.sample, self._fitted
        rest = np.setdiff1d(np.arange(count), self.sample)
        for start in range(0, len(rest), MOST_FITTED):
            yield rest[start : start + MOST_FITTED], self.vectors(rest[start : start + MOST_FITTED])
