"""The model card, filled in from a run. It holds no training text and no local path."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

import numpy as np

from hf_sslre import __version__
from hf_sslre.data.rows import Row
from hf_sslre.metrics.scoring import score_labelled
from hf_sslre.model.configuration_sslre import SSLREConfig
from hf_sslre.model.saving_sslre import END, START, card_text

_TASK = "relation-extraction"
# For each score, its type on the Hub and its name.
_METRICS = {
    "micro_f1": ("f1", "Micro F1"),
    "micro_precision": ("precision", "Micro precision"),
    "micro_recall": ("recall", "Micro recall"),
    "macro_f1": ("f1", "Macro F1"),
    "accuracy": ("accuracy", "Accuracy"),
}
_FATES = ("kept", "relabelled", "unlabelled", "left_out")


class Evaluation(NamedTuple):
    step: int
    rows: Sequence[Row]
    logits: np.ndarray


@dataclass
class ModelCard:
    """`str(card)` is the README. It is written only then, since calibration changes the scores after evaluation.

    Args:
        summary: From `SSLRETrainer.summary`.
        details: The arguments of `Trainer.create_model_card`, such as `language`, `license` and `dataset`.
    """

    config: SSLREConfig
    summary: dict[str, Any] = field(repr=False)
    evaluation: Evaluation | None = field(repr=False)
    details: dict[str, Any]

    def __str__(self) -> str:
        config, evaluation = self.config, self.evaluation
        scores = score_labelled(evaluation.rows, evaluation.logits, config) if evaluation else None
        body = Template(files(__package__).joinpath("model_card.md").read_text(encoding="utf-8")).substitute(
            name=_escaped(self._name),
            encoder=_escaped(config.encoder_name or config.text_config.model_type),
            version=__version__,
            rows=f"{self.summary['rows']:,}",
            rows_without_label=f"{self.summary['rows_without_label']:,}",
            negative=self._negative(),
            relations=self._relation_table(),
            scores=self._score_section(scores),
            settings=self._settings_table(),
        )
        return card_text(self._metadata(scores), f"{START}\n\n{body}\n{END}")

    @property
    def _name(self) -> str:
        return self.details.get("model_name") or "Relation extractor"

    def _metadata(self, scores: dict[str, Any] | None) -> dict[str, Any]:
        details, encoder = self.details, self.config.encoder_name or ""
        datasets = _listed(details.get("dataset_tags"))
        metadata = {
            "library_name": "transformers",
            "pipeline_tag": _TASK,
            "tags": list(dict.fromkeys([_TASK, "hf_sslre", *_listed(details.get("tags"))])),
            # A name without an owner may be that of a local folder.
            "base_model": details.get("finetuned_from") or (encoder if "/" in encoder else None),
            "language": details.get("language"),
            "license": details.get("license"),
            "datasets": datasets,
        }
        if scores:
            name = [*_listed(details.get("dataset")), *datasets, "Evaluation rows"][0]
            result = {
                "task": {"type": _TASK, "name": "Relation extraction"},
                "dataset": {"type": [*datasets, "unknown"][0], "name": name},
                "metrics": [
                    {"type": kind, "name": title, "value": round(scores[key], 4)}
                    for key, (kind, title) in _METRICS.items()
                ],
            }
            metadata["model-index"] = [{"name": self._name, "results": [result]}]
        return {key: value for key, value in metadata.items() if value}

    def _negative(self) -> str:
        if self.config.negative_label is None:
            return 'No label means "no relation", so every pair gets one of these.'
        return f'The label {_escaped(self.config.negative_label)} means "no relation".'

    def _relation_table(self) -> str:
        lines = [
            [label, *(f"{counts[fate]:,}" for fate in _FATES)] for label, counts in self.summary["relations"].items()
        ]
        return _table(["label", *(fate.replace("_", " ") for fate in _FATES)], lines)

    def _score_section(self, scores: dict[str, Any] | None) -> str:
        if scores is None:
            return "These weights were not evaluated before they were saved."
        figures = {title: scores[key] for key, (_, title) in _METRICS.items()} | {"Bag AUC": scores["bag"]["auc"]}
        relations = [
            [label, *(f"{100 * entry[key]:.1f}" for key in ("precision", "recall", "f1")), entry["support"]]
            for label, entry in scores["per_relation"].items()
        ]
        note = f"In percent, on {scores['rows']:,} rows."
        if self.config.calibration:
            note += " A row that helped to calibrate the model is scored by a rule that was fitted without it."
        overall = _table(figures, [[f"{100 * value:.1f}" for value in figures.values()]])
        return "\n\n".join([note, overall, _table(["label", "precision", "recall", "F1", "support"], relations)])

    def _settings_table(self) -> str:
        own = {name: getattr(self.config, name) for name in ("markers", "max_text_length", "threshold")}
        settings = self.summary["settings"] | own
        return _table(["setting", "value"], [line for line in settings.items() if line[1] is not None])


def _table(header: Iterable[str], lines: Iterable[Iterable[Any]]) -> str:
    names = list(header)
    cells = [names, ["---"] * len(names), *([_escaped(str(cell)) for cell in line] for line in lines)]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _escaped(text: str) -> str:
    """The user's text, which must not act as Markdown or HTML. An underscore inside a word is harmless."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def _listed(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())
