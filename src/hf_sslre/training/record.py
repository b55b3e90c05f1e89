"""What a run records about itself. None of it holds training text or a local path."""

import json
import shutil
from collections.abc import Callable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from transformers import PreTrainedModel, TrainingArguments
from transformers.utils import CONFIG_NAME, SAFE_WEIGHTS_NAME

from hf_sslre.data.descriptions import Relation, Schema
from hf_sslre.data.writing import write_rows
from hf_sslre.digests import digest
from hf_sslre.files import atomic_files, check_replaceable
from hf_sslre.model.saving_sslre import CARD_FILE, holds_our_model
from hf_sslre.model.settings_sslre import FORMAT_VERSION
from hf_sslre.selection.entries import LEFT_OUT, UNLABELLED, Entries
from hf_sslre.selection.evidence import Evidence
from hf_sslre.training.arguments import SSLRETrainingArguments

SUMMARY_FILE = "training_summary.json"
SELECTION_FILE = "selection.jsonl"

# The inherited settings that change the trained weights.
_INHERITED = [
    *("learning_rate", "num_train_epochs", "max_steps", "warmup_steps", "lr_scheduler_type", "max_grad_norm"),
    *("per_device_train_batch_size", "gradient_accumulation_steps", "world_size", "seed", "data_seed"),
    *("optim", "weight_decay", "adam_beta1", "adam_beta2", "adam_epsilon", "label_smoothing_factor"),
]


def settings_of(args: SSLRETrainingArguments, described: bool) -> dict[str, Any]:
    inherited = {field.name for field in fields(TrainingArguments)}
    names = [field.name for field in fields(args) if field.name not in inherited | {"learn_entities"}] + _INHERITED
    settings = json.loads(json.dumps({name: getattr(args, name) for name in names}))
    if Path(args.entailment_model).is_dir():
        settings["entailment_model"] = Path(args.entailment_model).name
    if not described:
        del settings["entailment_model"]
    return settings | {"descriptions": described}


def describe_run(
    model: PreTrainedModel,
    entries: Entries,
    args: SSLRETrainingArguments,
    descriptions: Schema | None,
    trusted: np.ndarray | None,
) -> dict[str, Any]:
    """What must not change between a run and its resumption."""
    return {
        "encoder": model.config.encoder_name,
        "negative_label": model.config.negative_label,
        "marker_geometry": model.config.marker_geometry,
        "rows": digest([entries.fingerprint(), None if trusted is None else trusted.tolist()]),
        **settings_of(args, descriptions is not None),
        "votes": entries.votes_fingerprint(),
        "descriptions": descriptions and digest(sorted((label, _plain(one)) for label, one in descriptions.items())),
    }


def _plain(relation: Relation) -> Any:
    """A lone sentence stands for itself, as in the file."""
    return relation.descriptions[0] if relation == Relation(relation.descriptions[:1]) else relation


def summarise(
    entries: Entries, targets: np.ndarray, evidence: Evidence | None, settings: dict[str, Any]
) -> dict[str, Any]:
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
        "checked_rows": len(np.unique(entries.row[entries.checked])),
        "source_weights": evidence and {name: round(weight, 4) for name, weight in evidence.weights.items()},
        "relations": {
            label: {fate: int((mask & (entries.given == index)).sum()) for fate, mask in fates.items()}
            for index, label in enumerate(entries.labels)
        },
    }


def write_record(folder: Path, summary: dict[str, Any], evidence: Evidence | None) -> None:
    (folder / SUMMARY_FILE).write_text(json.dumps(summary, indent=2) + "\n")
    if evidence is not None:
        write_rows(_verdicts(evidence), folder / SELECTION_FILE)


def replace_model(folder: Path, write: Callable[[Path], None]) -> list[str]:
    """Let `write` save a model in place of the one in `folder`, and return the names of its files."""
    with atomic_files(folder, CONFIG_NAME, _is_ours(folder), outdated=(SELECTION_FILE, SUMMARY_FILE)) as staging:
        if (folder / CARD_FILE).is_file():  # Saving keeps what the owner has added to it.
            shutil.copyfile(folder / CARD_FILE, staging / CARD_FILE)
        write(staging)
        return [file.name for file in staging.iterdir()]


def check_model_folder(folder: Path) -> None:
    """Before training: would saving replace a file of the user's?"""
    tokenizer = ("tokenizer.json", "tokenizer_config.json", "processor_config.json")
    names = (CONFIG_NAME, SAFE_WEIGHTS_NAME, SUMMARY_FILE, SELECTION_FILE, *tokenizer)
    check_replaceable(folder, names, _is_ours(folder))


def _is_ours(folder: Path) -> Callable[[Path], bool]:
    # A save that was killed while it moved the files in has left our code, and no configuration.
    ours = holds_our_model(folder) or (any(folder.glob("*_sslre.py")) and not (folder / CONFIG_NAME).exists())
    return lambda file: ours or file.name == CARD_FILE


def _verdicts(evidence: Evidence) -> Iterator[dict[str, Any]]:
    labels = evidence.labels
    scores = sorted(evidence.scores.items())
    columns = (getattr(evidence, name).tolist() for name in ("row", "given", "flagged", "suggested", "target"))
    for index, (row, given, flagged, suggested, target) in enumerate(zip(*columns, strict=True)):
        yield {
            "row": row,
            "relation": labels[given],
            "flagged": flagged,
            "suggested": labels[suggested],
            "trained_as": labels[target] if target >= 0 else None,
            "noise_score": round(float(evidence.noise_score[index]), 5),
            "scores": {name: round(float(own[index]), 5) for name, own in scores if not np.isnan(own[index])},
        }
