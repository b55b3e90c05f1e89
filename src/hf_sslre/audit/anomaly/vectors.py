"""Pretrained vectors of a row's sentence, entities and the text that links them."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hf_sslre.data.rows import Row
from hf_sslre.digests import digest, model_identity
from hf_sslre.errors import SSLREError, import_extra
from hf_sslre.files import atomic_path

logger = logging.getLogger(__name__)


def _span(row: Row) -> str:
    offsets = [*row["h"]["pos"], *row["t"]["pos"]]
    return row["text"][min(offsets) : max(offsets)]


def _between(row: Row) -> str:
    first, second = sorted([row["h"]["pos"], row["t"]["pos"]])
    return row["text"][first[1] : second[0]].strip()


PARTS: dict[str, Callable[[Row], str]] = {
    "head": lambda row: row["h"]["name"],
    "tail": lambda row: row["t"]["name"],
    "between": _between,
    "span": _span,
    "sentence": lambda row: row["text"],
}


class PartVectors:
    """Unit vectors from a sentence-transformers model, or mean-pooled ones from any Transformers encoder."""

    def __init__(self, encoder: str, rows: Sequence[Row], cache_dir: Path | None = None) -> None:
        self.encoder, self.rows, self.cache_dir = encoder, rows, cache_dir

    def joined(self, parts: Iterable[str]) -> np.ndarray:
        return np.hstack([self.part(name) for name in parts])

    def part(self, name: str) -> np.ndarray:
        distinct: dict[str, int] = {}
        positions = [distinct.setdefault(PARTS[name](row), len(distinct)) for row in self.rows]
        texts = list(distinct)
        if self.cache_dir is None:
            return self._encode(name, texts)[positions]
        file = self.cache_dir / f"vectors-{digest([model_identity(self.encoder), texts])}.npy"
        if not file.exists():
            with atomic_path(file) as draft:
                np.save(draft, self._encode(name, texts))
        return np.load(file)[positions]

    def _encode(self, name: str, texts: list[str]) -> np.ndarray:
        logger.info("Encoding %s distinct %s texts with %s", f"{len(texts):,}", name, self.encoder)
        verbose = logger.isEnabledFor(logging.INFO)
        return self._model.encode(texts, batch_size=64, normalize_embeddings=True, show_progress_bar=verbose)

    @cached_property
    def _model(self) -> Any:
        library = import_extra("sentence_transformers", "anomaly")
        try:
            return library.SentenceTransformer(self.encoder).float()
        except (OSError, ValueError) as error:
            raise SSLREError(f"cannot load the encoder {self.encoder}: {str(error).splitlines()[0]}") from error
