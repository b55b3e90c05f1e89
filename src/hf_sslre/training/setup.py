"""A model and a processor that suit the rows, from whatever the user gave."""

import logging
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from transformers import set_seed

from hf_sslre.data.reading import read_rows
from hf_sslre.data.rows import Row, brief, checked_rows, find_negative_label, match_labels
from hf_sslre.errors import SSLREError
from hf_sslre.lookup import stored_config, without_transformers_bars
from hf_sslre.model.configuration_sslre import SSLREConfig
from hf_sslre.model.modeling_sslre import SSLREForRelationExtraction
from hf_sslre.model.processing_sslre import SSLREProcessor
from hf_sslre.selection.entries import mentioned_labels
from hf_sslre.training.arguments import SSLRETrainingArguments

logger = logging.getLogger(__name__)

CPU_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
GPU_ENCODER = "FacebookAI/roberta-base"


def default_encoder(device: torch.device) -> str:
    """A base encoder is the more accurate, but costs eight times as much: hours on a CPU, for a modest file."""
    return GPU_ENCODER if device.type == "cuda" else CPU_ENCODER


def bare_rows(rows: Iterable[Row], labelled: bool = True) -> list[Row]:
    """Valid rows with only what training reads, each text held once."""
    if not {"text", "h", "t"} <= set(getattr(rows, "column_names", None) or ("text", "h", "t")):
        rows = read_rows(rows)  # A data set in a layout of its own, as on the Hub.
    columns = ("votes", "checked", "original_relation") if labelled else ()
    return [
        {"text": sys.intern(row["text"]), "h": row["h"], "t": row["t"]}
        | {"relation": row.get("relation") if labelled else None}
        | {name: row[name] for name in columns if row.get(name)}
        for row in checked_rows(rows)
    ]


def label_names(rows: Iterable[Row]) -> list[str]:
    names = sorted({label for row in rows for label in mentioned_labels(row)})
    if len(names) < 2:
        raise SSLREError(f"field 'relation': the rows need at least two different labels, and have {brief(names)}")
    return names


def new_model(
    name: str | Path | None,
    rows: Sequence[Row],
    negative_label: str | None,
    args: SSLRETrainingArguments,
    labels: list[str] | None = None,
) -> SSLREForRelationExtraction:
    """New heads on the named encoder, for `labels` or else the rows'. A trained model's name loads that model."""
    labels = labels or label_names(rows)
    name = name or default_encoder(args.device)
    stored = stored_config(name, "give --encoder a pretrained model's folder, or its name on the Hub")
    with without_transformers_bars():
        if stored.get("model_type") == SSLREConfig.model_type:
            return SSLREForRelationExtraction.from_pretrained(name)
        logger.info("Encoder %s; %d labels.", name, len(labels))
        set_seed(args.seed)
        return SSLREForRelationExtraction.from_encoder(
            name, labels, negative_label=find_negative_label(labels, negative_label)
        )


def set_negative_label(config: SSLREConfig, named: str | None) -> None:
    """The one named takes the place of the model's own."""
    if named is not None:
        named = match_labels([str(named)], config.labels, config.negative_label)[str(named)]
        config.negative_label = find_negative_label(config.labels, named)
    if config.negative_label is None:
        logger.info("No label means 'no relation', so every pair gets one. If one does, give --negative-label.")
    else:
        logger.info("The label %r means 'no relation'.", config.negative_label)


def add_entity_types(model: SSLREForRelationExtraction, processor: SSLREProcessor, rows: Sequence[Row]) -> None:
    model.use_entity_types(sorted({str(row[side]["type"]) for row in rows for side in "ht" if "type" in row[side]}))
    processor.entity_types = model.config.entity_types


def fitting_processor(model: SSLREForRelationExtraction, given: object, args: SSLRETrainingArguments) -> SSLREProcessor:
    """A processor with the model's settings, around the given processor's tokenizer, a bare one, or the model's."""
    config = model.config
    model.use_markers(args.markers or config.markers)
    if not isinstance(given, SSLREProcessor):
        return SSLREProcessor.for_config(model.tokenizer if given is None else given, config)
    # The caller goes on using this object, so it must keep matching the model. The tighter length wins.
    given.markers = config.markers
    given.max_text_length = config.max_text_length = min(given.max_text_length, config.max_text_length)
    return given
