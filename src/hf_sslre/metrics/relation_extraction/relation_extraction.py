"""The scores as an `evaluate` module. It runs from a cached copy, so its imports are absolute."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import datasets
import evaluate

from hf_sslre.data.rows import find_negative_label, match_labels
from hf_sslre.errors import SSLREError
from hf_sslre.metrics.bags import rank_bags
from hf_sslre.metrics.sentence import score_sentences

_DESCRIPTION = "Relation extraction scores that leave out the negative label, for sentences and for bags."

_INPUTS = """
Args:
    predictions: one label, or label id, for each row.
    references: one label or id, or a list of them, for each row.
    labels: the label names in id order, or a model's `id2label`.
    negative_label: the name or id that means "no relation". Usual names are found without it.
    probabilities, bags: a [rows, labels] matrix and each row's entity pair. Together they add bag scores.
    bag_pooling: "one" (maximum) or "avg" (mean).
Returns:
    micro_precision, micro_recall, micro_f1, macro_f1, accuracy and per_relation;
    semeval_macro_f1 for directed SemEval labels; bag when bags are given.
"""

Label = str | int


class RelationExtraction(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        kinds = [datasets.Value("string"), datasets.Value("int64")]
        features = [
            datasets.Features({"predictions": prediction, "references": datasets.List(reference)})
            for prediction in kinds
            for reference in kinds
        ]
        return evaluate.MetricInfo(description=_DESCRIPTION, citation="", inputs_description=_INPUTS, features=features)

    def add_batch(self, *, predictions: Any, references: Any) -> None:
        """Add rows to be scored. Single references and lists of them may be mixed."""
        if len(predictions) != len(references) or len(references) == 0:
            raise SSLREError(f"there are {len(predictions)} predictions for {len(references)} references")
        predictions = [_plain(prediction) for prediction in _plain(predictions)]
        if not all(isinstance(prediction, Label) for prediction in predictions):
            raise SSLREError("each prediction must be one label or id; take the argmax of logits first")
        references = [_plain(reference) for reference in _plain(references)]
        references = [[reference] if isinstance(reference, Label) else list(reference) for reference in references]
        if not all(references):
            raise SSLREError(f"reference {references.index([])} is empty; give it the negative label")
        super().add_batch(predictions=predictions, references=references)

    def add(self, *, prediction: Any = None, reference: Any = None, **plural: Any) -> None:
        """Add one row to be scored. `evaluate.combine` gives it under the names of `add_batch`."""
        row = {"predictions": prediction, "references": reference} | plural
        self.add_batch(**{name: [value] for name, value in row.items()})

    def _compute(
        self,
        predictions: list[Label],
        references: list[list[Label]],
        labels: Sequence[str] | Mapping[Label, str] | None = None,
        negative_label: Label | None = None,
        probabilities: Any = None,
        bags: Sequence[Hashable] | None = None,
        bag_pooling: str = "one",
    ) -> dict[str, Any]:
        if isinstance(labels, Mapping):
            labels = [labels[key] for key in sorted(labels, key=int)]
        given = [predictions[0], references[0][0], *([] if negative_label is None else [negative_label])]
        if labels is None and len({isinstance(label, str) for label in given}) > 1:
            raise SSLREError("pass labels= to compare label names with ids")
        predicted = [_name(prediction, labels) for prediction in predictions]
        gold = [[_name(label, labels) for label in reference] for reference in references]
        known = labels or sorted(set(predicted))
        named = None if negative_label is None or labels is None else _name(negative_label, labels)
        negative = find_negative_label(known, named) if negative_label is None or named else str(negative_label)
        matched = match_labels({label for reference in gold for label in reference}, known, negative)
        gold = [[matched[label] for label in reference] for reference in gold]
        if negative is None:
            negative = find_negative_label({*known, *matched.values()})
        scores = score_sentences(predicted, gold, negative)
        if probabilities is not None or bags is not None:
            if probabilities is None or bags is None or labels is None:
                raise SSLREError("bag scores need all of probabilities=, bags= and labels=")
            keys = [tuple(bag) if isinstance(bag, list) else bag for bag in _plain(bags)]
            scores["bag"] = rank_bags(probabilities, gold, keys, labels, negative, bag_pooling).summary()
        return scores


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _name(label: Label, labels: Sequence[str] | None) -> str:
    if isinstance(label, str) or labels is None:
        return str(label)
    if not 0 <= label < len(labels):
        raise SSLREError(f"label id {label} is outside the {len(labels)} labels given")
    return labels[label]
