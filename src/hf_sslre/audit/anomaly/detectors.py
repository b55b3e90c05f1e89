"""The seven outlier detectors, with PyOD's default settings. A higher score is more anomalous."""

import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from scipy.sparse import issparse
from sklearn import config_context
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

from hf_sslre.audit.anomaly.choices import RANDOM_DETECTORS
from hf_sslre.audit.threads import sequential_blas
from hf_sslre.errors import import_extra

CHUNK_ROWS = 4_000


def outlier_scores(name: str, features: Any, fitted: np.ndarray, scored: np.ndarray, seed: int) -> np.ndarray:
    """Fit on the rows `fitted` and score the rows `scored`. A row in both is not its own neighbour."""
    scores = np.empty(features.shape[0])
    threads = sequential_blas() if name in ("lof", "knn", "sod") else nullcontext()
    with threads, _private_randomness(seed), config_context(working_memory=128), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Weighted PCA dropped")  # codes have units that never fire
        if name == "sod":
            # SOD learns nothing: it compares the rows it is given, all with all. Chunks keep its cost linear.
            for chunk in _chunks(scored):
                scores[chunk] = _pyod(name, seed).fit(_dense(features[chunk])).decision_scores_
        elif issparse(features) and name in ("lof", "knn"):
            scores[fitted], score = _fit_sparse(name, features[fitted])
            for chunk in _chunks(np.setdiff1d(scored, fitted)):
                scores[chunk] = score(features[chunk])
        else:
            with _without_denormals() if name == "vae" else nullcontext():
                detector = _pyod(name, seed).fit(_dense(features[fitted]))
            scores[fitted] = detector.decision_scores_
            for chunk in _chunks(np.setdiff1d(scored, fitted)):
                scores[chunk] = detector.decision_function(_dense(features[chunk]))
    return scores[scored]


def _pyod(name: str, seed: int) -> Any:
    options = {"random_state": seed} if name in RANDOM_DETECTORS else {"random_state": 0} if name == "pca" else {}
    detector = getattr(import_extra(f"pyod.models.{name}", "anomaly"), "IForest" if name == "iforest" else name.upper())
    return detector(**options, **({"verbose": 0} if name == "vae" else {}))


def _fit_sparse(name: str, features: Any) -> tuple[np.ndarray, Any]:
    """The estimators inside PyOD's LOF and k-NN, called directly: PyOD would make 10,000 columns dense."""
    if name == "lof":
        lof = LocalOutlierFactor(n_neighbors=20, novelty=True).fit(features)
        return -lof.negative_outlier_factor_, lambda rows: -lof.score_samples(rows)
    knn = NearestNeighbors(n_neighbors=5).fit(features)
    return knn.kneighbors()[0][:, -1], lambda rows: knn.kneighbors(rows)[0][:, -1]


def _dense(features: Any) -> np.ndarray:
    return features.toarray() if issparse(features) else features


def _chunks(indices: np.ndarray) -> list[np.ndarray]:
    """Interleaved, so that each is a fair sample even of a sorted file."""
    count = -(-len(indices) // CHUNK_ROWS)
    return [indices[start::count] for start in range(count)]


@contextmanager
def _without_denormals() -> Iterator[None]:
    """The VAE's weight decay drives idle weights to denormal numbers, on which a CPU crawls.

    The switch acts on one thread only, and so small a network needs no more.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


@contextmanager
def _private_randomness(seed: int) -> Iterator[None]:
    """PyOD draws from, and reseeds, the global generators. Seed them, then give the caller's states back."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    np.random.seed(seed)
    try:
        with torch.random.fork_rng():
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
