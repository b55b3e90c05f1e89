"""Turn rows into the vectors that a detector reads."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import normalize

from hf_sslre.audit.anomaly import autoencoders
from hf_sslre.audit.anomaly.choices import ADVERSARIAL, INPUTS, TERMS, Representation
from hf_sslre.data.rows import Row, labels_of
from hf_sslre.digests import digest, model_identity
from hf_sslre.errors import SSLREError, import_extra
from hf_sslre.files import StrPath, atomic_path

logger = logging.getLogger(__name__)

VOCABULARY = 10_000
MIN_FIT_ROWS = 30  # The detectors look at 20 neighbours.
VIEW_WIDTH = 128
SHARED_WIDTH = 16
ROWS_PER_DIMENSION = 10  # With fewer, chance correlations win.


def text_parts(row: Row) -> dict[str, str]:
    (start, first_end), (second_start, end) = sorted([row["h"]["pos"], row["t"]["pos"]])
    between, span = row["text"][first_end:second_start].strip(), row["text"][start : max(first_end, end)]
    head, tail = row["h"]["name"], row["t"]["name"]
    return {"head": head, "tail": tail, "between": between, "span": span, "sentence": row["text"]}


def sample_to_fit(count: int, limit: int) -> np.ndarray:
    """The indices of at most `limit` of `count` rows; the same ones on every run."""
    if min(count, limit) < MIN_FIT_ROWS:
        raise SSLREError(f"anomaly detection needs at least {MIN_FIT_ROWS} rows to fit on, not {min(count, limit)}")
    return np.sort(np.random.default_rng(0).permutation(count)[:limit])


def cached_array(file: Path, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """A .npy file, as joblib and diskcache would unpickle whatever a study's folder holds."""
    if not file.exists():
        values = compute()
        with atomic_path(file) as staged:
            np.save(staged, values)
    return np.load(file)


class Representer:
    """Represents all of `rows`, having learned from the rows `fitted` alone."""

    def __init__(self, rows: Sequence[Row], fitted: np.ndarray, cache_dir: StrPath | None = None) -> None:
        self.rows, self.fitted, self.cache_dir = rows, fitted, cache_dir
        self._model = lru_cache(1)(_load_encoder)

    def features(self, representation: Representation, seed: int) -> Any:
        """A sparse matrix for term counts, otherwise an array."""
        kind, encoder = representation.kind, representation.encoder
        if kind in TERMS:
            return self._terms(kind)
        if kind == "sentence":
            return self.embed(encoder, ["sentence"])[0]
        if kind == "shared":
            shared = shared_vectors(self.embed(encoder, ["head", "tail", "between"]), self.fitted)
            return np.hstack([shared, *self.embed(encoder, ["span", "sentence"])])
        inputs = np.hstack(self.embed(encoder, INPUTS[representation.input]))
        real = kind.removeprefix("aae-") if kind in ADVERSARIAL else None
        groups = np.array([(labels_of(row) or [""])[0] if kind == "ae-per-relation" else "all" for row in self.rows])
        codes = np.empty((len(inputs), autoencoders.WIDTH), dtype=np.float32)
        for label in np.unique(groups):
            group = np.flatnonzero(groups == label)
            fitted = np.flatnonzero(np.isin(group, self.fitted))
            if not label or not len(fitted):
                fault = f"has no row of {label} to fit on" if label else "needs a label on every row"
                raise SSLREError(f"ae-per-relation {fault}: use ae")
            codes[group] = autoencoders.autoencode(inputs[group], fitted, real, representation.epochs, seed)
        return codes

    def embed(self, encoder: str, parts: Iterable[str]) -> list[np.ndarray]:
        """Each part's unit vectors, from a sentence-transformers model or, mean-pooled, from any other encoder."""
        return [self._embed(encoder, part) for part in parts]

    def _embed(self, encoder: str, part: str) -> np.ndarray:
        texts: dict[str, int] = {}
        positions = [texts.setdefault(text_parts(row)[part], len(texts)) for row in self.rows]

        def encode() -> np.ndarray:
            logger.info("Encoding %s distinct %s texts with %s", f"{len(texts):,}", part, encoder)
            model, verbose = self._model(encoder), logger.isEnabledFor(logging.INFO)
            return model.encode(list(texts), batch_size=64, normalize_embeddings=True, show_progress_bar=verbose)

        name = f"vectors-{digest([model_identity(encoder), list(texts)])}.npy"
        return (cached_array(Path(self.cache_dir, name), encode) if self.cache_dir else encode())[positions]

    def _terms(self, kind: str) -> Any:
        weight, unit, lengths = kind.split("-")
        vectorizer = (TfidfVectorizer if weight == "tfidf" else CountVectorizer)(
            analyzer=unit, ngram_range=(int(lengths[0]), int(lengths[-1])), max_features=VOCABULARY, dtype=np.float32
        )
        try:
            vectorizer.fit(self.rows[index]["text"] for index in self.fitted)
        except ValueError as error:
            raise SSLREError(f"{kind} finds no terms in these rows: use a char representation") from error
        return vectorizer.transform(row["text"] for row in self.rows)


def shared_vectors(views: Sequence[np.ndarray], fitted: np.ndarray) -> np.ndarray:
    """Generalised canonical correlation analysis: coordinates along the directions where the views agree most.

    In a real relation, the entities and the words between them predict one another. Other rows land in sparse regions.
    """
    whitened = [_whitened(view, fitted) for view in views]
    joined = np.hstack([view[fitted] for view in whitened])
    variances, directions = np.linalg.eigh(joined.T @ joined / len(joined))
    # One whitened view alone has variance 1 in every direction; the excess is agreement.
    blocks = np.split(directions[:, -SHARED_WIDTH:] * np.maximum(variances[-SHARED_WIDTH:] - 1, 0), len(views))
    return normalize(np.hstack([view @ block for view, block in zip(whitened, blocks, strict=True)]))


def _whitened(view: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Principal components of variance 1. Those with none, as when every row has the same words, stay at zero."""
    centred = view - view[fitted].mean(axis=0)
    variances, directions = np.linalg.eigh(centred[fitted].T @ centred[fitted] / len(fitted))
    width = min(VIEW_WIDTH, len(fitted) // ROWS_PER_DIMENSION)
    return centred @ (directions / np.sqrt(np.where(variances > 1e-6, variances, np.inf)))[:, -width:]


def _load_encoder(name: str) -> Any:
    try:
        return import_extra("sentence_transformers", "anomaly").SentenceTransformer(name).float()
    except (OSError, ValueError, SafetensorError) as error:
        raise SSLREError(f"cannot load the encoder {name}: {str(error).splitlines()[0]}") from error
