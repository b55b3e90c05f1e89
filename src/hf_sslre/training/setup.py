"""A model and a processor that suit the rows, from whatever the user gave."""

import logging
from collections.abc import Sequence
from pathlib import Path

import torch
from transformers import set_seed

from hf_sslre.data.rows import Row, find_negative_label
from hf_sslre.lookup import stored_config
from hf_sslre.model.configuration_sslre import SSLREConfig
from hf_sslre.model.modeling_sslre import SSLREForRelationExtraction
from hf_sslre.model.processing_sslre import SSLREProcessor
from hf_sslre.selection.entries import label_names
from hf_sslre.training.arguments import SSLRETrainingArguments

logger = logging.getLogger(__name__)

CPU_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
GPU_ENCODER = "FacebookAI/roberta-base"


def default_encoder(device: torch.device) -> str:
    """A base encoder is the more accurate, but costs eight times as much: hours on a CPU, for a modest file."""
    return GPU_ENCODER if device.type == "cuda" else CPU_ENCODER


def new_model(
    name: str | Path | None, rows: Sequence[Row], negative_label: str | None, args: SSLRETrainingArguments
) -> SSLREForRelationExtraction:
    """New heads for the rows' labels on the named encoder. A trained model's name loads that model, to train on."""
    labels = label_names(rows)
    negative_label = find_negative_label(labels, negative_label)
    name = name or default_encoder(args.device)
    stored = stored_config(name, "give --encoder a pretrained model's folder, or its name on the Hub")
    if stored.get("model_type") == SSLREConfig.model_type:
        return SSLREForRelationExtraction.from_pretrained(name)
    logger.info("Encoder %s; %d labels; negative label: %s.", name, len(labels), negative_label or "none")
    set_seed(args.seed)
    return SSLREForRelationExtraction.from_encoder(name, labels, negative_label=negative_label)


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
