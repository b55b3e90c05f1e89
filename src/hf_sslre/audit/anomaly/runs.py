"""Runs of a representation with a detector. Each is saved as it ends, so a stopped study loses little."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from tqdm.auto import tqdm

from hf_sslre.audit.anomaly.choices import RANDOM_DETECTORS, TERMS, Representation
from hf_sslre.audit.anomaly.detectors import outlier_scores
from hf_sslre.audit.anomaly.representations import Representer
from hf_sslre.data.rows import Row, labels_of, mention_key
from hf_sslre.digests import digest, model_identity
from hf_sslre.files import atomic_path

# Part of every run's cache key. Raise it when a representation or a detector changes.
METHOD_VERSION = 1


@dataclass(frozen=True)
class Pair:
    representation: Representation
    detector: str

    def seed_of(self, replication: int) -> int:
        """A pair with no randomness is run once."""
        return replication if self.representation.is_learned or self.detector in RANDOM_DETECTORS else 0

    def __str__(self) -> str:
        return f"{self.representation} + {self.detector}"


class Runs:
    """`outliers` says which of the rows `scored` are outliers. Nothing that is fitted sees it."""

    def __init__(
        self, rows: Sequence[Row], fitted: np.ndarray, scored: np.ndarray, outliers: np.ndarray, cache_dir: Path
    ) -> None:
        self.fitted, self.scored, self.outliers, self.cache_dir = fitted, scored, outliers, cache_dir
        self._representer = Representer(rows, fitted, cache_dir)
        self._data = digest([[(mention_key(row), labels_of(row)) for row in rows], fitted.tolist(), scored.tolist()])

    def aucs(self, pairs: Sequence[Pair], replications: int, title: str) -> dict[Pair, list[float]]:
        """Each pair's ROC-AUC in each replication."""
        work: dict[tuple[Representation, int], dict[tuple[Pair, int], None]] = {}
        for pair in pairs:
            for seed in map(pair.seed_of, range(replications)):
                if not self._file(pair, seed).exists():
                    features_seed = seed if pair.representation.is_learned else 0
                    work.setdefault((pair.representation, features_seed), {})[pair, seed] = None
        with tqdm(total=sum(map(len, work.values())), desc=title, unit="run", disable=not work) as progress:
            for (representation, features_seed), runs in work.items():
                features = self._representer.features(representation, features_seed)
                for pair, seed in runs:
                    with atomic_path(self._file(pair, seed)) as draft:
                        np.save(draft, outlier_scores(pair.detector, features, self.fitted, self.scored, seed))
                    progress.update()
        auc = cache(lambda pair, seed: float(roc_auc_score(self.outliers, self.scores(pair, seed))))
        return {pair: [auc(pair, pair.seed_of(number)) for number in range(replications)] for pair in pairs}

    def scores(self, pair: Pair, seed: int) -> np.ndarray:
        return np.load(self._file(pair, seed))

    def _file(self, pair: Pair, seed: int) -> Path:
        representation = pair.representation
        key = [METHOD_VERSION, self._data, representation.kind, pair.detector, seed]
        if representation.kind not in TERMS:
            key.append(model_identity(representation.encoder))
        if representation.is_learned:
            key += [representation.input, representation.epochs]
        return self.cache_dir / f"run-{digest(key)}.npy"
