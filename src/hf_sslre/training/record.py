"""What a run records about itself. None of it holds training text or a local path."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from transformers import PreTrainedModel, TrainingArguments

from hf_sslre.data.writing import write_rows
from hf_sslre.digests import digest
from hf_sslre.files import atomic_path
from hf_sslre.model.configuration_sslre import FORMAT_VERSION
from hf_sslre.selection.entries import LEFT_OUT, UNLABELLED, Entries
from hf_sslre.selection.evidence import Evidence
from hf_sslre.training.arguments import SSLRETrainingArguments

SUMMARY_FILE = "training_summary.json"
SELECTION_FILE = "selection.jsonl"

_SCORES = ("noise_score", "vote", "probability", "entailment", "stated")

# The inherited settings that change the trained weights.
_INHERITED = [
    *("learning_rate", "num_train_epochs", "max_steps", "warmup_steps", "lr_scheduler_type", "max_grad_norm"),
    *("per_device_train_batch_size", "gradient_accumulation_steps", "world_size", "seed", "data_seed"),
    *("optim", "weight_decay", "adam_beta1", "adam_beta2", "adam_epsilon", "label_smoothing_factor"),
]


def settings_of(args: SSLRETrainingArguments) -> dict[str, Any]:
    inherited = {field.name for field in fields(TrainingArguments)}
    names = [field.name for field in fields(args) if field.name not in inherited] + _INHERITED
    settings = json.loads(json.dumps({name: getattr(args, name) for name in names}))
    if Path(args.entailment_model).is_dir():
        settings["entailment_model"] = Path(args.entailment_model).name
    return settings


def describe_run(
    model: PreTrainedModel,
    entries: Entries,
    args: SSLRETrainingArguments,
    descriptions: Mapping[str, str] | None,
    trusted: np.ndarray | None,
) -> dict[str, Any]:
    """What must not change between a run and its resumption."""
    return {
        "encoder": model.config.encoder_name,
        "negative_label": model.config.negative_label,
        "marker_geometry": model.config.marker_geometry,
        "rows": digest([entries.fingerprint(), None if trusted is None else trusted.tolist()]),
        "descriptions": descriptions and digest(sorted(descriptions.items())),
        **settings_of(args),
    }


def summarise(entries: Entries, targets: np.ndarray, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings, and what became of each relation's rows."""
    fates = {
        "kept": targets == entries.given,
        "relabelled": (targets >= 0) & (targets != entries.given),
        "unlabelled": targets == UNLABELLED,
        "left_out": targets == LEFT_OUT,
    }
    return {
        "format_version": FORMAT_VERSION,
        "settings": settings,
        "rows": len(entries.rows),
        "rows_without_label": int((entries.given == UNLABELLED).sum()),
        "relations": {
            label: {fate: int((mask & (entries.given == index)).sum()) for fate, mask in fates.items()}
            for index, label in enumerate(entries.labels)
        },
    }


def write_record(folder: Path, summary: dict[str, Any], evidence: Evidence | None) -> None:
    with atomic_path(folder / SUMMARY_FILE) as draft:
        draft.write_text(json.dumps(summary, indent=2) + "\n")
    if evidence is None:
        (folder / SELECTION_FILE).unlink(missing_ok=True)
    else:
        write_rows(_verdicts(evidence), folder / SELECTION_FILE, overwrite=True)


def _verdicts(evidence: Evidence) -> Iterator[dict[str, Any]]:
    labels = evidence.labels
    scores = {name: getattr(evidence, name).tolist() for name in _SCORES}
    columns = (getattr(evidence, name).tolist() for name in ("row", "given", "flagged", "suggested", "target"))
    for index, (row, given, flagged, suggested, target) in enumerate(zip(*columns, strict=True)):
        yield {
            "row": row,
            "relation": labels[given],
            "flagged": flagged,
            "suggested": labels[suggested],
            "trained_as": labels[target] if target >= 0 else None,
            **{name: None if np.isnan(values[index]) else round(values[index], 5) for name, values in scores.items()},
        }
