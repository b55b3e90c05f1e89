"""Evidence from the network after its warm-up: its classifier, and the labels of each pair's nearest neighbours."""

import math

import numpy as np
import torch
from scipy import sparse
from scipy.special import log_softmax

from hf_sslre.distributed import all_reduce
from hf_sslre.selection.neighbours import nearest, unit_length
from hf_sslre.selection.sources import ModelOutputs, Pairs, out_of_fold_scores

NEIGHBOURS_SHOWN = 5


class Classifier:
    """A linear probe on the network's vectors. Its own head has seen each label, and would vouch for it."""

    name = "classifier"
    fits_labels = True

    def score(self, pairs: Pairs, outputs: ModelOutputs) -> np.ndarray:
        vectors = outputs.embeddings - outputs.embeddings.mean(axis=0)
        vectors /= vectors.std(axis=0) + 1e-6
        return out_of_fold_scores(vectors, pairs, 0.01)


class TrainedModel:
    """The opinion of a model that was trained before, on these rows or on others."""

    name = "model"
    fits_labels = True

    def score(self, pairs: Pairs, outputs: ModelOutputs) -> np.ndarray:
        return log_softmax(outputs.logits, axis=1)


class Neighbours:
    """Each label's similarity-weighted share among a pair's K nearest. The default K is √pairs, at most 100.

    Attributes:
        nearest: After `score`, each pair's nearest few, padded with -1.
    """

    name = "neighbours"
    fits_labels = True

    def __init__(self, count: int | None = None, device: torch.device | None = None) -> None:
        self.count, self.device = count, device

    def score(self, pairs: Pairs, outputs: ModelOutputs) -> np.ndarray:
        count = self.count or min(max(math.isqrt(len(pairs)), 3), 100)
        votes = np.zeros((len(pairs), len(pairs.labels)), np.float32)
        shown = np.zeros((len(pairs), NEIGHBOURS_SHOWN), np.int32)
        for rows, similarities, found in nearest(unit_length(outputs.embeddings), count, self.device):
            weights = np.maximum(similarities, 0)
            weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
            cells = np.arange(len(rows)).repeat(found.shape[1]), pairs.given[found.ravel()]
            votes[rows] = sparse.coo_array((weights.ravel(), cells), (len(rows), len(pairs.labels))).toarray()
            shown[rows, : found.shape[1]] = found[:, :NEIGHBOURS_SHOWN] + 1
        votes, self.nearest = all_reduce(votes), all_reduce(shown) - 1
        votes += 0.5 / count  # Additive smoothing.
        return np.log(votes, out=votes)
