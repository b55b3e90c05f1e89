"""Bag-level scores: every (entity pair, relation) is a candidate fact, ranked by its pooled probability."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from hf_sslre.errors import SSLREError
from hf_sslre.metrics.sentence import precision_recall_f1, relation_scores

POOLINGS = ("one", "avg")
THRESHOLD = 0.5
CUTOFFS = (100, 200, 300)


@dataclass(frozen=True)
class BagRanking:
    """Where the true facts stand among all candidates. Recall moves only there, so the rest need no rank."""

    pooling: str
    relations: list[str]  # the model's, then gold relations that it lacks
    support: np.ndarray  # facts of each relation
    scores: np.ndarray  # [bags, the model's relations]
    hits: np.ndarray  # the facts' flat positions in `scores`, best first
    ranks: np.ndarray  # their ranks, from 1

    def curve(self) -> dict[str, np.ndarray]:
        """The corners of the precision-recall curve: the points just before and at each fact."""
        found = np.arange(1, len(self.ranks) + 1)
        ranks = np.column_stack([self.ranks - 1, self.ranks]).ravel()
        found = np.column_stack([found - 1, found]).ravel()
        ranks, first = np.unique(ranks, return_index=True)
        ranks, found = ranks[ranks > 0], found[first][ranks > 0]
        return {"rank": ranks, "precision": found / ranks, "recall": found / max(self.support.sum(), 1)}

    def summary(self) -> dict[str, Any]:
        curve = self.curve()
        facts = int(self.support.sum())
        f1_at_hits = 2 * np.arange(1, len(self.ranks) + 1) / (self.ranks + facts)
        best = float(self.scores.flat[self.hits[f1_at_hits.argmax()]]) if len(self.hits) else THRESHOLD
        counts, best_counts = self._counts(THRESHOLD), self._counts(best)
        precision, recall, f1 = precision_recall_f1(*(sum(count[i] for count in counts) for i in range(3)))
        return {
            "pooling": self.pooling,
            "bags": len(self.scores),
            "facts": facts,
            "auc": float(np.trapezoid(curve["precision"], curve["recall"])),
            "micro_precision": precision,
            "micro_recall": recall,
            "micro_f1": f1,
            "macro_f1": _macro_f1(counts),
            "max_micro_f1": float(f1_at_hits.max(initial=0)),
            "max_macro_f1": _macro_f1(best_counts),
            "best_threshold": best,
            **{f"p@{n}": int((self.ranks <= n).sum()) / n if n <= self.scores.size else None for n in CUTOFFS},
            "per_relation": {
                name: relation_scores(*count) for name, count in zip(self.relations, best_counts, strict=True)
            },
        }

    def _counts(self, threshold: float) -> list[list[int]]:
        """Correct, predicted and gold facts of each relation."""
        width, known = len(self.relations), self.scores.shape[1]
        correct = np.bincount(self.hits[self.scores.flat[self.hits] >= threshold] % max(known, 1), minlength=width)
        predicted = np.pad((self.scores >= threshold).sum(axis=0), (0, width - known))
        return np.column_stack([correct, predicted, self.support]).tolist()


def rank_bags(
    probabilities: np.ndarray,
    gold: Sequence[Collection[str]],
    bags: Sequence[Hashable],
    labels: Sequence[str],
    negative_label: str | None,
    pooling: str = "one",
) -> BagRanking:
    """Pool the rows that share a key in `bags`, by their maximum ("one") or their mean ("avg")."""
    if pooling not in POOLINGS:
        raise SSLREError(f"bag pooling is 'one' or 'avg', not {pooling!r}")
    probabilities = _checked(probabilities, len(gold), len(labels))
    bag_ids: dict[Hashable, int] = {}
    bag_of_row = [bag_ids.setdefault(key, len(bag_ids)) for key in bags]
    columns = [column for column, label in enumerate(labels) if label != negative_label]
    scores = _pool(probabilities, columns, np.array(bag_of_row), pooling)

    relation_ids = {labels[column]: position for position, column in enumerate(columns)}
    facts = {
        (bag, relation_ids.setdefault(label, len(relation_ids)))
        for bag, row_labels in zip(bag_of_row, gold, strict=True)
        for label in row_labels
        if label != negative_label
    }
    bag, relation = np.array(list(facts), dtype=np.int64).reshape(-1, 2).T
    hits, ranks = _rank(scores.ravel(), (bag * len(columns) + relation)[relation < len(columns)])
    support = np.bincount(relation, minlength=len(relation_ids))
    return BagRanking(pooling, list(relation_ids), support, scores, hits, ranks)


def _checked(probabilities: np.ndarray, rows: int, labels: int) -> np.ndarray:
    probabilities = np.asarray(probabilities, dtype=np.float32)
    if probabilities.shape != (rows, labels):
        raise SSLREError(f"probabilities have shape {probabilities.shape}, but there are {rows} rows, {labels} labels")
    if not (probabilities.min() >= 0 and probabilities.max() <= 1.001):
        raise SSLREError("probabilities must lie between 0 and 1; apply a softmax to logits first")
    return probabilities


def _pool(probabilities: np.ndarray, columns: list[int], bag_of_row: np.ndarray, pooling: str) -> np.ndarray:
    sizes = np.bincount(bag_of_row)
    scores = np.zeros((len(sizes), len(columns)), dtype=np.float32)
    for position, column in enumerate(columns):
        if pooling == "one":
            np.maximum.at(scores[:, position], bag_of_row, probabilities[:, column])
        else:
            scores[:, position] = np.bincount(bag_of_row, probabilities[:, column]) / sizes
    return np.abs(scores, out=scores)  # the ranking reads bits, where -0.0 would come first


def _rank(scores: np.ndarray, hits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hits in the order of a stable descending sort, and their ranks in it.

    The bits of a non-negative float sort as the float does. With the position in the low half of the key,
    a plain in-place sort is stable, at a fraction of the time and memory of a stable argsort.
    """
    keys = np.arange(len(scores), dtype="<u8")
    np.invert(scores.view(np.uint32), out=keys.view("<u4")[1::2])
    hits = hits[np.argsort(keys[hits])]
    hit_keys = keys[hits]
    keys.sort()
    return hits, np.searchsorted(keys, hit_keys) + 1


def _macro_f1(counts: list[list[int]]) -> float:
    return fmean([precision_recall_f1(*count)[2] for count in counts] or [0.0])
