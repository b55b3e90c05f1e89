"""The warm-up and the selection. Training and the audit both come this way."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import load_model, save_model
from transformers.trainer_utils import IntervalStrategy, SaveStrategy

from hf_sslre.data.descriptions import Schema, schema_for_labels
from hf_sslre.data.rows import brief
from hf_sslre.distributed import broadcast_result, gather_outputs
from hf_sslre.errors import SSLREError
from hf_sslre.files import remove_folder
from hf_sslre.model.modeling_sslre import SSLREForRelationExtraction
from hf_sslre.model.running_sslre import Outputs
from hf_sslre.selection.entries import LEFT_OUT, UNLABELLED, Entries
from hf_sslre.selection.evidence import Evidence, Split
from hf_sslre.selection.judge import Judge
from hf_sslre.selection.sources import EvidenceSource
from hf_sslre.selection.sources.entailment import Entailment
from hf_sslre.selection.sources.lexical import Names, Types, Words
from hf_sslre.selection.sources.network import Classifier, Neighbours
from hf_sslre.selection.sources.spans import Spans, span_vectors
from hf_sslre.selection.unlabelled import second_view
from hf_sslre.selection.verdicts import Rule
from hf_sslre.training.arguments import SSLRETrainingArguments, epochs_for
from hf_sslre.training.batches import PairedBatches
from hf_sslre.training.checkpoints import SELECTED_FOLDER, WARM_UP_FOLDER, Checkpoint, write_checkpoint
from hf_sslre.training.stage import StageTrainer

logger = logging.getLogger(__name__)

_WARM_UP_STEPS = 120
# After more epochs the student has memorised the labels, and ranks them no better.
_RESELECTIONS = 2
_LEAST_CHECKED, _CHECKED_FOLDS, _MOST_CHECKED_EPOCHS = 10, 3, 10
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
        schema: Schema | None,
        sources: Sequence[EvidenceSource] = (),
    ) -> None:
        self.model, self.entries, self.args = model, entries, args
        built_in: list[EvidenceSource] = [Classifier(), Names(), *([Words()] if args.read_wording else [])]
        if args.selection == "evidence":
            built_in.append(Spans(lambda pairs: self._span_vectors(entries.first_of_mention[pairs])))
        if any("type" in row[side] for row in entries.rows for side in "ht"):
            built_in.append(Types())
        if schema is not None:
            built_in.append(_entailment(schema, entries, args))
        elif args.selection == "entailment":
            raise SSLREError("selection by entailment needs descriptions")
        sources, weights = [*built_in, *sources], args.fixed_weights()
        names = ["neighbours", "wording", "co-training", "checked", *(source.name for source in sources)]
        if len({*names, "student"}) <= len(names):
            raise SSLREError(f"each evidence source needs a name of its own, but there are {', '.join(names)}")
        if unknown := weights.keys() - set(names):
            raise SSLREError(f"source_weights names {min(unknown)!r}, and the sources are {', '.join(names)}")
        sources = [source for source in sources if weights.get(source.name) != 0]
        neighbours = Neighbours(args.neighbours, args.device)
        self.judge = Judge(entries, neighbours, sources, Rule(args.selection, args.quota_quantile, args.seed), weights)
        self.evidence: Any = None
        self._pretrained: dict[str, Any] = {}

    def first_selection(self, run: dict[str, Any], resumed: Checkpoint | None) -> None:
        """Warm the model up and judge the labels. The model is left as the next stage should find it."""
        model, args, folder = self.model, self.args, Path(self.args.output_dir, SELECTED_FOLDER)
        if resumed and "flagged" in resumed.arrays:
            self.evidence = Evidence.from_arrays(resumed.arrays, self.entries)
            if resumed.folder == folder:
                with resumed.local_folder() as local:
                    load_model(model, local / _WEIGHTS)
            return
        if not resumed:
            broadcast_result(lambda: remove_folder(folder.parent))
        self._pretrained = _copied_weights(model)
        self.warm_up(Split.certain(self.entries.before_checks()), run, resumed)
        self.select()
        if args.pseudo_weight:
            self._add_second_view()
        if args.restart:
            model.load_state_dict(self._pretrained)
        self._pretrained = {}
        if args.save_strategy != "no":
            write_checkpoint(folder, run, self.evidence.arrays(), lambda to: save_model(model, str(to / _WEIGHTS)))

    def warm_up(self, split: Split, run: dict[str, Any], resumed: Checkpoint | None = None) -> None:
        """A short stage: networks fit the right labels before they memorise the wrong. Of copies, one counts."""
        args = _warm_up_arguments(self.args)
        batches = self._batches(split, self.entries.distinct, args)
        args.num_train_epochs = args.warmup_epochs or epochs_for(len(batches), _WARM_UP_STEPS, 1, 3)
        self._train("Warm-up", batches, run, resumed)

    def select(self) -> Evidence:
        outputs, is_first = self._outputs(self.entries.first_of_mention), self.evidence is None
        own = self.judge.first(outputs, self._fine_tuned()) if is_first else self.judge.again(outputs, self.evidence)
        # Machines may round differently, and all must train on one split.
        self.evidence = evidence = broadcast_result(lambda: own)
        if self.args.process_index == 0:
            if is_first:
                logger.info("Weights: %s.", ", ".join(f"{name} {value:.2f}" for name, value in own.weights.items()))
            replaced, set_aside = evidence.flagged & (evidence.target >= 0), evidence.target == UNLABELLED
            kept = evidence.target == evidence.given
            logger.info(
                "Of %s labels, %s are %skept, %s replaced and %s set aside as unlabelled text.",
                *(f"{len(evidence.given):,}", f"{kept.sum():,}", "" if is_first else "now "),
                *(f"{replaced.sum():,}", f"{set_aside.sum():,}"),
            )
        return evidence

    def selects_before(self, epoch: int) -> bool:
        """A checkpoint of an earlier format has no posterior to build on, and keeps its split."""
        return self.args.reselect and epoch <= _RESELECTIONS and "candidates" in self.evidence.state

    def split(self) -> Split:
        return Split.from_evidence(self.entries, self.evidence)

    def _fine_tuned(self) -> np.ndarray | None:
        """Logits for each pair after fine-tuning on the checked rows; for those, out of fold. The model is restored."""
        entries = self.entries
        checked = entries.distinct[entries.checked[entries.distinct]]
        sentences, sentence = np.unique(entries.passages.passage[checked], return_inverse=True)
        is_useful = len(sentences) >= _LEAST_CHECKED and len(checked) < len(entries.distinct)
        if not is_useful or self.args.selection != "evidence" or self.judge.fixed_weights.get("checked") == 0:
            return None

        def logits_after(trained: np.ndarray, scored: np.ndarray) -> np.ndarray:
            args = _warm_up_arguments(self.args.copy(warmup_loss="cross_entropy", save_strategy=SaveStrategy.NO))
            args.per_device_train_batch_size = max(args.per_device_train_batch_size // 2, 1)
            batches = self._batches(Split.certain(entries.given), trained, args)
            args.num_train_epochs = epochs_for(len(batches), _WARM_UP_STEPS, 1, _MOST_CHECKED_EPOCHS)
            with self._restoring_weights():
                self._train("Checked rows", batches, {}, None)
                return self._outputs(scored).logits

        logits = logits_after(checked, entries.first_of_mention)
        for held_out in (sentence % _CHECKED_FOLDS == fold for fold in range(_CHECKED_FOLDS)):
            logits[entries.mention[checked[held_out]]] = logits_after(checked[~held_out], checked[held_out])
        return logits

    def _add_second_view(self) -> None:
        entries = self.entries
        if (entries.given == UNLABELLED).any() and any(isinstance(one, Spans) for one in self.judge.sources):
            own = second_view(entries, self.split(), self._span_vectors, lambda rows: self._outputs(rows).logits)
            self.evidence.state.update(broadcast_result(own.state))

    def _span_vectors(self, entries: np.ndarray) -> np.ndarray:
        """By the model as it was before the warm-up."""
        with self._restoring_weights():
            self.model.load_state_dict(self._pretrained, strict=False)
            return span_vectors(self.model, self.entries.passages, entries, bf16=self.args.bf16, fp16=self.args.fp16)

    @contextmanager
    def _restoring_weights(self) -> Iterator[None]:
        weights = _copied_weights(self.model)
        yield
        self.model.load_state_dict(weights)

    def _batches(self, split: Split, among: np.ndarray, args: SSLRETrainingArguments) -> PairedBatches:
        targets = np.full(len(self.entries), LEFT_OUT)
        targets[among] = split.targets[among]
        return PairedBatches(self.entries.passages, split._replace(targets=targets), self.model.config, args)

    def _train(self, title: str, batches: PairedBatches, run: dict[str, Any], resumed: Checkpoint | None) -> None:
        args = batches.args
        args.learning_rate = args.rate_for(self.model.config.text_config)
        if args.max_steps > 0:  # A run that is cut short to try it out should not wait for a whole warm-up.
            steps = args.num_train_epochs * -(-len(batches) // args.gradient_accumulation_steps)
            args.max_steps = min(args.max_steps, steps)
        StageTrainer(title, model=self.model, args=args).run_stage(batches, run, resumed)

    def _outputs(self, entries: np.ndarray) -> Outputs:
        options = {"bf16": self.args.bf16, "progress": None if self.args.disable_tqdm else "Judging labels"}
        outputs = gather_outputs(
            self.model, self.entries.passages, entries, type_limits=False, fp16=self.args.fp16, **options
        )
        if not np.isfinite(outputs.logits).all():
            raise SSLREError("the model's outputs are not finite: lower the learning rate")
        return outputs


def _entailment(schema: Schema, entries: Entries, args: SSLRETrainingArguments) -> Entailment:
    """It is loaded at once, so that a model that cannot be had stops the run before the warm-up."""
    schema = schema_for_labels(schema, entries.labels, entries.negative_label)
    relations = [label for label in entries.labels if label != entries.negative_label]
    undescribed = [label for label in relations if label not in schema]
    if undescribed == relations:
        raise SSLREError(f"the descriptions name none of the relations in the rows, such as {relations[0]!r}")
    if undescribed and args.process_index == 0:
        logger.warning("No description for %s: judged from the labels alone.", brief(undescribed))
    entailment = Entailment(schema, args.entailment_model, args.device, not args.disable_tqdm)
    _ = entailment.loaded
    return entailment


def _copied_weights(model: SSLREForRelationExtraction) -> dict[str, Any]:
    return {name: values.to("cpu", copy=True) for name, values in model.state_dict().items()}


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
