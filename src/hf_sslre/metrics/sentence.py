"""Sentence-level scores: one prediction for each item, against one or more gold labels."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from statistics import fmean
from typing import Any

_DIRECTED = re.compile(r"(.+)\((?:e1,e2|e2,e1)\)")


def precision_recall_f1(correct: int, predicted: int, support: int) -> tuple[float, float, float]:
    """An empty denominator gives 0."""
    return correct / max(predicted, 1), correct / max(support, 1), 2 * correct / max(predicted + support, 1)


def relation_scores(correct: int, predicted: int, support: int) -> dict[str, Any]:
    precision, recall, f1 = precision_recall_f1(correct, predicted, support)
    return {"precision": precision, "recall": recall, "f1": f1, "support": support, "predicted": predicted}


def score_sentences(
    predictions: Sequence[str], gold: Sequence[Collection[str]], negative_label: str | None
) -> dict[str, Any]:
    """A prediction is right if it is among its item's gold labels. Every gold label counts towards recall."""
    predicted = Counter(predictions)
    support = Counter(label for labels in gold for label in set(labels))
    correct = Counter(label for label, labels in zip(predictions, gold, strict=True) if label in labels)
    accuracy = correct.total() / len(gold)
    counts = (correct, predicted, support)
    relations = sorted(label for label in predicted | support if label != negative_label)
    per_relation = {name: relation_scores(*(count[name] for count in counts)) for name in relations}
    precision, recall, f1 = precision_recall_f1(*(sum(count[name] for name in relations) for count in counts))
    scores = {
        "micro_precision": precision,
        "micro_recall": recall,
        "micro_f1": f1,
        "macro_f1": fmean([entry["f1"] for entry in per_relation.values()] or [0.0]),
        "accuracy": accuracy,
    }
    if relations and all(_DIRECTED.fullmatch(name) for name in relations):
        scores["semeval_macro_f1"] = _semeval_macro_f1(relations, counts)
    return {**scores, "per_relation": per_relation}


def score_merged(
    predictions: Sequence[str],
    gold: Sequence[Collection[str]],
    mentions: Sequence[Hashable],
    negative_label: str | None,
) -> dict[str, Any] | None:
    """Scores with the rows of a mention merged into one item, or None if no mention has several labels."""
    prediction_of: dict[Hashable, str] = {}
    gold_of: dict[Hashable, Collection[str]] = {}
    for mention, prediction, labels in zip(mentions, predictions, gold, strict=True):
        prediction_of.setdefault(mention, prediction)
        gold_of[mention] = {*gold_of[mention], *labels} if mention in gold_of else labels
    several = sum(len(set(labels)) > 1 for labels in gold_of.values())
    if not several:
        return None
    scores = score_sentences(list(prediction_of.values()), list(gold_of.values()), negative_label)
    del scores["per_relation"]
    return {**scores, "mentions": len(gold_of), "mentions_with_several_labels": several}


def _semeval_macro_f1(relations: list[str], counts: tuple[Counter[str], ...]) -> float:
    """Both directions of a relation share one F1, a wrong direction is a miss, and only gold relations count."""
    totals: dict[str, list[int]] = {}
    for name in relations:
        total = totals.setdefault(name.rpartition("(")[0], [0, 0, 0])
        total[:] = [so_far + count[name] for so_far, count in zip(total, counts, strict=True)]
    return fmean([precision_recall_f1(*total)[2] for total in totals.values() if total[2]] or [0.0])
