"""The warm-up: a short stage on every given label. Networks fit the right labels before they memorise the wrong."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn
from transformers.trainer_utils import IntervalStrategy, SaveStrategy

from hf_sslre.selection.entries import LEFT_OUT, Entries
from hf_sslre.selection.split import Split
from hf_sslre.training.arguments import SSLRETrainingArguments, epochs_for
from hf_sslre.training.batches import PairedBatches
from hf_sslre.training.checkpoints import WARM_UP_FOLDER, last_checkpoint, open_sealed
from hf_sslre.training.loop import StageTrainer

_WANTED_STEPS = 120


def warm_up(
    model: nn.Module,
    entries: Entries,
    main_args: SSLRETrainingArguments,
    run: dict[str, Any],
    resume: bool = False,
    split: Split | None = None,
) -> None:
    """Train `model` in place, on `split` or the given labels. Copies would vouch for each other, so one counts."""
    args = _warm_up_arguments(main_args)
    args.learning_rate = args.rate_for(model.config.text_config)
    targets = np.full(len(entries), LEFT_OUT)
    split = split or Split.certain(entries.given)
    targets[entries.distinct] = split.targets[entries.distinct]
    batches = PairedBatches(entries.passages, split._replace(targets=targets), model.config, args)
    args.num_train_epochs = args.warmup_epochs or epochs_for(len(batches), _WANTED_STEPS, 1, 3)
    if main_args.max_steps > 0:
        # A run that is cut short to try it out should not wait for a whole warm-up.
        steps = args.num_train_epochs * -(-len(batches) // args.gradient_accumulation_steps)
        args.max_steps = min(main_args.max_steps, steps)
    trainer = StageTrainer("Warm-up", model=model, args=args)
    folder = last_checkpoint(Path(args.output_dir)) if resume else None
    trainer.run_stage(batches, run, (folder, open_sealed(folder, run)) if folder else None)


def _warm_up_arguments(main_args: SSLRETrainingArguments) -> SSLRETrainingArguments:
    args = copy.copy(main_args)
    args.output_dir = str(Path(main_args.output_dir, WARM_UP_FOLDER))
    contrastive = main_args.warmup_loss == "contrastive"
    args.classifier_weight, args.contrast_weight = float(not contrastive), float(contrastive)
    args.pseudo_weight, args.mixup = 0.0, False
    args.data_seed = (main_args.seed if main_args.data_seed is None else main_args.data_seed) + 1
    args.eval_strategy, args.eval_on_start = IntervalStrategy.NO, False
    args.load_best_model_at_end, args.metric_for_best_model = False, None
    args.report_to, args.push_to_hub, args.save_total_limit = [], False, 1
    args.save_only_model = False
    if args.save_strategy == SaveStrategy.BEST:
        args.save_strategy = SaveStrategy.EPOCH
    return args
