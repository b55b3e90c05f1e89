"""Turn rows into the vectors that a detector reads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from hf_sslre.audit.anomaly import autoencoders
from hf_sslre.audit.anomaly.choices import ADVERSARIAL, INPUTS, TERMS, Representation
from hf_sslre.audit.anomaly.shared import shared_vectors
from hf_sslre.audit.anomaly.vectors import PartVectors
from hf_sslre.data.rows import Row, labels_of
from hf_sslre.errors import SSLREError

VOCABULARY = 10_000
MIN_FIT_ROWS = 30  # the detectors look at 20 neighbours


def sample_to_fit(count: int, limit: int) -> np.ndarray:
    """The indices of at most `limit` of `count` rows; the same ones on every run."""
    if min(count, limit) < MIN_FIT_ROWS:
        raise SSLREError(f"anomaly detection needs at least {MIN_FIT_ROWS} rows to fit on, not {min(count, limit)}")
    return np.sort(np.random.default_rng(0).permutation(count)[:limit])


class Representer:
    """Represents all of `rows`, having learned from the rows `fitted` alone."""

    def __init__(self, rows: Sequence[Row], fitted: np.ndarray, cache_dir: Path | None = None) -> None:
        self.rows, self.fitted, self.cache_dir = rows, fitted, cache_dir
        self._vectors: PartVectors | None = None

    def features(self, representation: Representation, seed: int) -> Any:
        """A sparse matrix for term counts, otherwise an array."""
        kind = representation.kind
        if kind in TERMS:
            return self._terms(kind)
        if self._vectors is None or self._vectors.encoder != representation.encoder:
            self._vectors = PartVectors(representation.encoder, self.rows, self.cache_dir)
        vectors = self._vectors
        if kind == "sentence":
            return vectors.part("sentence")
        if kind == "shared":
            shared = shared_vectors([vectors.part(name) for name in ("head", "tail", "between")], self.fitted)
            return np.hstack([shared, vectors.joined(["span", "sentence"])])
        groups = self._relation_groups() if kind == "ae-per-relation" else [np.arange(len(self.rows))]
        return self._codes(vectors.joined(INPUTS[representation.input]), groups, representation, seed)

    def _codes(
        self, inputs: np.ndarray, groups: list[np.ndarray], representation: Representation, seed: int
    ) -> np.ndarray:
        real = representation.kind.removeprefix("aae-") if representation.kind in ADVERSARIAL else None
        codes = np.empty((len(inputs), autoencoders.WIDTH), dtype=np.float32)
        for group in groups:
            fitted = np.flatnonzero(np.isin(group, self.fitted))
            if not len(fitted):
                label = labels_of(self.rows[group[0]])
                raise SSLREError(f"ae-per-relation has no row of {', '.join(label)} to fit on: use ae")
            codes[group] = autoencoders.autoencode(inputs[group], fitted, real, representation.epochs, seed)
        return codes

    def _relation_groups(self) -> list[np.ndarray]:
        """Rows by their first label."""
        groups: dict[str, list[int]] = {}
        for index, row in enumerate(self.rows):
            if not (labels := labels_of(row)):
                raise SSLREError("ae-per-relation needs a label on every row: use ae")
            groups.setdefault(labels[0], []).append(index)
        return [np.array(group) for group in groups.values()]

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
