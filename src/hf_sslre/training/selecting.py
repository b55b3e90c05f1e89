"""The warm-up and the selection. Training and the audit both come this way."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import load_model, save_model
from transformers.trainer_utils import IntervalStrategy, SaveStrategy

from hf_sslre.data.rows import brief
from hf_sslre.distributed import broadcast_result, gather_outputs
from hf_sslre.errors import SSLREError
from hf_sslre.files import remove_folder
from hf_sslre.model.modeling_sslre import SSLREForRelationExtraction
from hf_sslre.selection.entailment import Entailment
from hf_sslre.selection.entries import LEFT_OUT, UNLABELLED, Entries
from hf_sslre.selection.evidence import Evidence
from hf_sslre.selection.judge import Judge
from hf_sslre.selection.second_opinion import SecondOpinion
from hf_sslre.selection.split import Split
from hf_sslre.training.arguments import SSLRETrainingArguments, epochs_for
from hf_sslre.training.batches import PairedBatches
from hf_sslre.training.checkpoints import SELECTED_FOLDER, WARM_UP_FOLDER, Checkpoint, write_checkpoint
from hf_sslre.training.stage import StageTrainer

logger = logging.getLogger(__name__)

_WARM_UP_STEPS = 120
_WEIGHTS = "model.safetensors"


class Selector:
    """Judges the entries' labels with a model that it trains in place.

    Attributes:
        evidence: The latest verdict.
    """

    def __init__(
        self,
        model: SSLREForRelationExtraction,
        entries: Entries,
        args: SSLRETrainingArguments,
        descriptions: Mapping[str, str] | None,
    ) -> None:
        """Entailment is asked at once, so that a model that cannot be had stops the run before the warm-up."""
        self.model, self.entries, self.args = model, entries, args
        if descriptions is None and args.selection == "entailment":
            raise SSLREError("selection by entailment needs descriptions")
        ask = (
            Entailment(descriptions, args.entailment_model, args.device, not args.disable_tqdm)
            if descriptions
            else None
        )
        opinion = SecondOpinion(entries, ask, args.read_wording and args.selection == "evidence")
        if args.process_index == 0 and opinion.undescribed:
            logger.warning("No description for %s: judged from the labels alone.", brief(opinion.undescribed))
        self.judge = Judge(
            entries, opinion, args.selection, args.neighbours, args.quota_quantile, args.seed, args.device
        )
        self.evidence: Any = None

    def first_selection(self, run: dict[str, Any], resumed: Checkpoint | None) -> None:
        """Warm the model up and judge the labels. The model is left as the next stage should find it."""
        model, args, folder = self.model, self.args, Path(self.args.output_dir, SELECTED_FOLDER)
        if resumed and "flagged" in resumed.arrays:
            self.evidence = self.judge.restore(resumed.arrays)
            if resumed.folder == folder:
                with resumed.local_folder() as local:
                    load_model(model, local / _WEIGHTS)
            return
        if not resumed:
            broadcast_result(lambda: remove_folder(folder.parent))
        pretrained = args.restart and {name: values.to("cpu", copy=True) for name, values in model.state_dict().items()}
        self.warm_up(Split.certain(self.entries.given), run, resumed)
        self.select()
        if pretrained:
            model.load_state_dict(pretrained)
        if args.save_strategy != "no":
            write_checkpoint(folder, run, self.evidence.arrays(), lambda to: save_model(model, str(to / _WEIGHTS)))

    def warm_up(self, split: Split, run: dict[str, Any], resumed: Checkpoint | None = None) -> None:
        """A short stage: networks fit the right labels before they memorise the wrong. Of copies, one counts."""
        entries, args = self.entries, _warm_up_arguments(self.args)
        args.learning_rate = args.rate_for(self.model.config.text_config)
        targets = np.full(len(entries), LEFT_OUT)
        targets[entries.distinct] = split.targets[entries.distinct]
        batches = PairedBatches(entries.passages, split._replace(targets=targets), self.model.config, args)
        args.num_train_epochs = args.warmup_epochs or epochs_for(len(batches), _WARM_UP_STEPS, 1, 3)
        if args.max_steps > 0:  # A run that is cut short to try it out should not wait for a whole warm-up.
            steps = args.num_train_epochs * -(-len(batches) // args.gradient_accumulation_steps)
            args.max_steps = min(args.max_steps, steps)
        StageTrainer("Warm-up", model=self.model, args=args).run_stage(batches, run, resumed)

    def select(self) -> Evidence:
        entries, args = self.entries, self.args
        progress = None if args.disable_tqdm else "Judging labels"
        outputs = gather_outputs(
            self.model, entries.passages, entries.first_of_mention, bf16=args.bf16, progress=progress
        )
        if not np.isfinite(outputs.logits).all():
            raise SSLREError("the model's outputs are not finite: lower the learning rate")
        own = self.judge(outputs, self.evidence)
        # Machines may round differently, and all must train on one split.
        self.evidence = evidence = broadcast_result(lambda: own)
        if args.process_index == 0:
            logger.info(
                "Of %d labels, %d are kept, %d replaced and %d set aside as unlabelled text.",
                len(evidence.given),
                (~evidence.flagged).sum(),
                (evidence.flagged & (evidence.target >= 0)).sum(),
                (evidence.target == UNLABELLED).sum(),
            )
        return evidence

    def split(self) -> Split:
        return Split.from_evidence(self.entries, self.evidence)


def _warm_up_arguments(args: SSLRETrainingArguments) -> SSLRETrainingArguments:
    contrastive = args.warmup_loss == "contrastive"
    return args.copy(
        output_dir=str(Path(args.output_dir, WARM_UP_FOLDER)),
        classifier_weight=float(not contrastive),
        contrast_weight=float(contrastive),
        pseudo_weight=0.0,
        mixup=False,
        data_seed=(args.seed if args.data_seed is None else args.data_seed) + 1,
        eval_strategy=IntervalStrategy.NO,
        eval_on_start=False,
        load_best_model_at_end=False,
        metric_for_best_model=None,
        report_to=[],
        push_to_hub=False,
        save_total_limit=1,
        save_only_model=False,
        save_strategy=SaveStrategy.EPOCH if args.save_strategy == SaveStrategy.BEST else args.save_strategy,
    )
