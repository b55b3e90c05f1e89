"""Judge a file's labels with the selection that training uses."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hf_sslre.data.descriptions import load_schema
from hf_sslre.data.rows import Row
from hf_sslre.distributed import check_same
from hf_sslre.model.modeling_sslre import SSLREForRelationExtraction
from hf_sslre.selection.entries import Entries
from hf_sslre.selection.evidence import Evidence
from hf_sslre.selection.sources import EvidenceSource
from hf_sslre.selection.sources.network import TrainedModel
from hf_sslre.training.arguments import SSLRETrainingArguments
from hf_sslre.training.selecting import Selector
from hf_sslre.training.setup import add_entity_types, bare_rows, fitting_processor, new_model, set_negative_label


def judge_labels(
    rows: Sequence[Row],
    *,
    encoder: str | None = None,
    model: str | Path | SSLREForRelationExtraction | None = None,
    descriptions: Mapping[str, Any] | str | Path | None = None,
    negative_label: str | None = None,
    sources: Sequence[EvidenceSource] = (),
    args: SSLRETrainingArguments | None = None,
    **settings: Any,
) -> Evidence:
    """Judge every label, after a warm-up of `encoder` or with a trained `model`. `settings` are training arguments."""
    rows, trained = bare_rows(rows), model is not None
    descriptions = None if descriptions is None else load_schema(descriptions)
    with tempfile.TemporaryDirectory() as scratch:
        args = args.copy(**settings) if args else SSLRETrainingArguments(scratch, **settings)
        args = args.copy(output_dir=scratch, save_strategy="no", pseudo_weight=0.0)
        if not isinstance(model, SSLREForRelationExtraction):
            load = SSLREForRelationExtraction.from_pretrained
            model = load(model) if trained else new_model(encoder, rows, negative_label, args)
        set_negative_label(model.to(args.device).config, negative_label)
        if not trained:
            model.drop_span_head()
        processor = fitting_processor(model, None, args)
        if args.entity_types and not trained:
            add_entity_types(model, processor, rows)
        entries = Entries.from_rows(rows, model.config.labels, model.config.negative_id, processor)
        check_same({"rows": entries.fingerprint(), "descriptions": descriptions})
        selector = Selector(model, entries, args, descriptions, [*sources, TrainedModel()] if trained else sources)
        if trained:
            return selector.select()
        selector.first_selection({}, None)
        if not (args.reselect and selector.evidence.flagged.any()):
            return selector.evidence
        # A model that learns from the corrected labels is a sharper judge of the given ones.
        selector.warm_up(selector.split(), {})
        return selector.select()
