"""From rows and a model to evidence. Training and the audit both come this way."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import load_model, save_model

from hf_sslre.data.rows import Row, brief
from hf_sslre.distributed import broadcast_result, check_same
from hf_sslre.errors import SSLREError
from hf_sslre.model.modeling_sslre import SSLREForRelationExtraction
from hf_sslre.selection.entailment import Entailment
from hf_sslre.selection.entries import UNLABELLED, Entries, bare_rows
from hf_sslre.selection.evidence import Evidence
from hf_sslre.selection.judge import Judge
from hf_sslre.selection.outputs import shared_outputs
from hf_sslre.selection.second_opinion import SecondOpinion
from hf_sslre.selection.split import Split
from hf_sslre.training.arguments import SSLRETrainingArguments
from hf_sslre.training.checkpoints import SELECTED_FOLDER, is_sealed, open_sealed, reachable, write_sealed
from hf_sslre.training.context import judging_margins
from hf_sslre.training.drafts import discard
from hf_sslre.training.setup import fitting_processor, new_model
from hf_sslre.training.warmup import warm_up

logger = logging.getLogger(__name__)

_WEIGHTS = "model.safetensors"


def judge_labels(
    rows: Sequence[Row],
    *,
    encoder: str | None = None,
    model: str | Path | SSLREForRelationExtraction | None = None,
    descriptions: Mapping[str, str] | None = None,
    negative_label: str | None = None,
    **settings: Any,
) -> Evidence:
    """Judge every label, after a warm-up of `encoder` or with a trained `model`. `settings` are training arguments."""
    rows = bare_rows(rows)
    with tempfile.TemporaryDirectory() as scratch:
        args = SSLRETrainingArguments(output_dir=scratch, save_strategy="no", **settings)
        trained = model is not None
        if not isinstance(model, SSLREForRelationExtraction):
            load = SSLREForRelationExtraction.from_pretrained
            model = load(model) if trained else new_model(encoder, rows, negative_label, args)
        config = model.to(args.device).config
        entries = Entries.from_rows(rows, config.labels, config.negative_id, fitting_processor(model, None, args))
        check_same({"rows": entries.fingerprint(), "descriptions": descriptions})
        judge = replace(judge_for(entries, args, descriptions), finds_strays=True)
        # The ranking matters more to an audit than to training, so its last verdict also reads the words.
        last_judge = replace(judge, uses_words=True)
        if trained:
            return weigh(last_judge, model, args)
        evidence = first_selection(judge, model, args, {})
        if not (args.reselect and evidence.flagged.any()):
            return evidence
        # A model that learns from the corrected labels is a sharper judge of the given ones.
        warm_up(model, entries, args, {}, split=Split.from_evidence(entries, evidence))
        return weigh(last_judge, model, args, evidence)


def judge_for(
    entries: Entries,
    args: SSLRETrainingArguments,
    descriptions: Mapping[str, str] | None,
) -> Judge:
    """Entailment is asked at once, so that a model that cannot be had stops the run before the warm-up."""
    ask = None
    if descriptions is not None:
        ask = Entailment(descriptions, args.entailment_model, args.device, not args.disable_tqdm)
    elif args.selection == "entailment":
        raise SSLREError("selection by entailment needs descriptions")
    opinion = SecondOpinion(entries, ask, args.read_wording and args.selection == "evidence")
    if args.process_index == 0 and opinion.undescribed:
        logger.warning("No description for %s: judged from the labels alone.", brief(opinion.undescribed))
    if args.process_index == 0 and opinion.reads_wording:
        logger.info("The labels follow the entity pair, as distant ones do, so the wording is judged too.")
    if args.process_index == 0 and opinion.reads_keywords:
        logger.info("The labels follow keywords, as rules' labels do, so the keywords nearest each pair count most.")
    return Judge(entries, opinion, args.selection, args.neighbours, args.quota_quantile, args.seed)


def first_selection(
    judge: Judge,
    model: SSLREForRelationExtraction,
    args: SSLRETrainingArguments,
    run: dict[str, Any],
    resume: bool = False,
) -> Evidence:
    """Warm the model up and judge the labels. The model is left as the next stage should find it."""
    folder = Path(args.output_dir, SELECTED_FOLDER)
    if resume and is_sealed(folder):
        evidence = judge.restore(open_sealed(folder, run))
        with reachable(folder) as local:
            load_model(model, local / _WEIGHTS)
        return evidence
    if not resume:
        broadcast_result(lambda: discard(folder.parent))
    fresh = {name: values.to("cpu", copy=True) for name, values in model.state_dict().items()} if args.restart else None
    warm_up(model, judge.entries, args, run, resume)
    evidence = weigh(judge, model, args)
    if fresh:
        model.load_state_dict(fresh)
    if args.save_strategy != "no":
        write_sealed(folder, run, evidence.arrays(), lambda draft: save_model(model, str(draft / _WEIGHTS)))
    return evidence


def weigh(
    judge: Judge, model: SSLREForRelationExtraction, args: SSLRETrainingArguments, earlier: Evidence | None = None
) -> Evidence:
    entries = judge.entries
    progress = None if args.disable_tqdm else "Judging labels"
    options = {
        "bf16": args.bf16,
        "progress": progress,
        "margins": judging_margins(entries.passages, args.context_for(model.config)),
    }
    outputs = shared_outputs(model, entries.passages, entries.first_of_mention, **options)
    if not np.isfinite(outputs.logits).all():
        raise SSLREError("the model's outputs are not finite: lower the learning rate")
    own = judge(outputs, earlier)
    evidence = broadcast_result(lambda: own)  # Machines may round differently, and all must train on one split.
    if args.process_index == 0:
        logger.info(
            "Of %d labels, %d are kept, %d replaced and %d set aside as unlabelled text.",
            len(evidence.given),
            (~evidence.flagged).sum(),
            (evidence.flagged & (evidence.target >= 0)).sum(),
            (evidence.target == UNLABELLED).sum(),
        )
    return evidence
