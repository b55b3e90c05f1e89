"""`SSLRETrainer`: warm-up, selection and semi-supervised training in one `train()`."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import set_seed
from transformers.trainer_utils import TrainOutput

from hf_sslre.data.descriptions import load_descriptions
from hf_sslre.data.rows import Row
from hf_sslre.distributed import broadcast_result, check_same
from hf_sslre.errors import SSLREError
from hf_sslre.model.modeling_sslre import SSLREForRelationExtraction
from hf_sslre.selection.entries import UNLABELLED, Entries, bare_rows
from hf_sslre.selection.evidence import Evidence
from hf_sslre.selection.split import Split
from hf_sslre.training.arguments import SSLRETrainingArguments, epochs_for
from hf_sslre.training.batches import PairedBatches
from hf_sslre.training.calibration import calibrate, compatible_labels, negative_shift
from hf_sslre.training.checkpoints import WARM_UP_FOLDER, began_without_geometry, last_checkpoint, open_sealed
from hf_sslre.training.drafts import discard
from hf_sslre.training.hub import PublishingTrainer
from hf_sslre.training.judging import first_selection, judge_for, weigh
from hf_sslre.training.loop import changed
from hf_sslre.training.record import describe_run, settings_of, summarise, write_record
from hf_sslre.training.setup import fitting_processor, new_model

_WANTED_STEPS = 750


class SSLRETrainer(PublishingTrainer):
    """Trains a relation extractor on rows whose labels may be wrong.

    Args:
        model: A model, or the name of an encoder to put new heads on. The default encoder suits the hardware.
        args: The settings.
        train_dataset: Rows, as `load_relations` gives them. Those without a label are used as unlabelled text.
        eval_dataset: Clean rows. After training they also calibrate the scores, unless `args.calibrate` is off.
        processing_class: A processor or a tokenizer. The default is the encoder's.
        unlabelled_dataset: More unlabelled rows. Any labels they have are ignored.
        trusted: Your own split, in place of the selection: for each training row, whether to keep its label.
        descriptions: Label to sentence, or a JSON file of that. An entailment model then helps to judge the labels.
        negative_label: For a model made here, the label that means "no relation", if its spelling is unusual.
        kwargs: As for `transformers.Trainer`.

    Attributes:
        evidence: After `train()`, the latest verdict on each label; None if there was no selection.
    """

    def __init__(
        self,
        model: SSLREForRelationExtraction | str | Path | None = None,
        args: SSLRETrainingArguments | None = None,
        *,
        train_dataset: Iterable[Row] | None = None,
        eval_dataset: Any = None,
        processing_class: Any = None,
        unlabelled_dataset: Iterable[Row] = (),
        trusted: Sequence[bool] | None = None,
        descriptions: Mapping[str, str] | str | Path | None = None,
        negative_label: str | None = None,
        **kwargs: Any,
    ) -> None:
        args = args or SSLRETrainingArguments()
        if not isinstance(args, SSLRETrainingArguments):
            raise SSLREError(f"args must be SSLRETrainingArguments, not {type(args).__name__}")
        if unsupported := [name for name in ("data_collator", "compute_loss_func") if kwargs.get(name)]:
            raise SSLREError(f"SSLRETrainer makes its own batches and loss, and takes no {unsupported[0]}")
        self.rows = bare_rows(() if train_dataset is None else train_dataset)
        # The Trainer would ask a stream for max_steps, but it has been read by now.
        if not isinstance(train_dataset, Sized | None):
            train_dataset = self.rows.copy()
        eval_dataset = list(eval_dataset) if isinstance(eval_dataset, Iterator) else eval_dataset
        self.trusted = None if trusted is None else np.asarray(trusted, bool)
        if self.trusted is not None and self.trusted.shape != (len(self.rows),):
            raise SSLREError(f"trusted has {self.trusted.size} values for {len(self.rows)} training rows")
        self.rows += [row | {"relation": None} for row in bare_rows(unlabelled_dataset)]
        self.descriptions = None if descriptions is None else load_descriptions(descriptions)
        if not (kwargs.get("model_init") or isinstance(model, SSLREForRelationExtraction)):
            model = new_model(model, self.rows, negative_label, args)
        super().__init__(model=model, args=args, train_dataset=train_dataset, eval_dataset=eval_dataset, **kwargs)
        self.processing_class = self.callback_handler.processing_class = fitting_processor(
            self.model, processing_class, args
        )
        self.evidence: Evidence | None = None

    def train(
        self, resume_from_checkpoint: str | Path | bool | None = None, trial: Any = None, **options: Any
    ) -> TrainOutput:
        """Run every stage. `resume_from_checkpoint=True` goes on from the last saved point of any, if there is one."""
        if self.model_init is None:
            return self._train_stages(resume_from_checkpoint, trial, options)
        # The Trainer would make the new model only after the warm-up.
        self._hp_search_setup(trial)
        set_seed(self.args.seed)
        self.model = self.model_wrapped = self.call_model_init(trial).to(self.args.device)
        self.optimizer = self.lr_scheduler = None
        self.processing_class = fitting_processor(self.model, self.processing_class, self.args)
        with changed(self, model_init=None):
            return self._train_stages(resume_from_checkpoint, trial, options)

    def _train_stages(self, resume: str | Path | bool | None, trial: Any, options: dict[str, Any]) -> TrainOutput:
        config, args = self.model.config, self.args
        self.entries = entries = Entries.from_rows(self.rows, config.labels, config.negative_id, self.processing_class)
        steps = math.ceil(entries.labelled.stop / (args.per_device_train_batch_size * args.world_size))
        epochs = args.num_train_epochs or epochs_for(steps, _WANTED_STEPS, 2, 8)
        with changed(args, num_train_epochs=epochs, learning_rate=args.rate_for(config.text_config)):
            folder = last_checkpoint(Path(args.output_dir)) if resume is True else Path(resume) if resume else None
            if resume and began_without_geometry(Path(args.output_dir), folder):
                self.model.use_markers(config.markers, geometry=False)
            run = check_same(describe_run(self.model, entries, args, self.descriptions, self.trusted))
            self._settings = settings_of(args) | {"descriptions": self.descriptions is not None}
            saved = open_sealed(folder, run) if folder else {}
            self._select(run, saved, resume is True)
            batches = PairedBatches(entries.passages, self._split(), config, args)
            if saved:  # A later selection changes what is in the steps, not their number.
                batches.steps = int(saved["steps"][0])
            config.compatible_labels = compatible_labels(entries)
            self._shift_negative(batches.split)
            config.score_temperature, config.threshold = 1.0, None
            set_seed(args.seed)
            result = self.run_stage(batches, run, (folder, saved) if folder else None, trial=trial, **options)
        if args.calibrate and self.eval_dataset is not None:
            name = next(iter(self.eval_dataset)) if isinstance(self.eval_dataset, Mapping) else None
            rows = self.get_eval_dataloader(name).dataset
            calibrate(config, rows, self.logits_for(rows, "Calibration"))
        broadcast_result(lambda: discard(Path(args.output_dir, WARM_UP_FOLDER)))
        return result

    def _select(self, run: dict[str, Any], saved: dict[str, np.ndarray], resume: bool) -> None:
        self.evidence, self._judged_epoch = None, int(saved["judged_epoch"][0]) if saved else 0
        if self.args.selection == "none" or self.trusted is not None:
            if self.descriptions is not None:
                raise SSLREError("descriptions serve the selection, and this run makes none: leave them out")
            return
        self._judge = judge_for(self.entries, self.args, self.descriptions)
        if saved:
            self.evidence = self._judge.restore(saved)
        else:
            self.evidence = first_selection(self._judge, self.model, self.args, run, resume)

    def _split(self) -> Split:
        if self.evidence is not None:
            return Split.from_evidence(self.entries, self.evidence)
        return Split.from_trusted(self.entries, self.trusted)

    def _shift_negative(self, split: Split) -> None:
        self.model.config.negative_bias = negative_shift(self.entries, split) if self.args.shift_negative else 0.0

    def _validate_args(self) -> None:
        # The default number of epochs follows from the rows, in train().
        with changed(self.args, num_train_epochs=self.args.num_train_epochs or 0):
            super()._validate_args()

    def _run_epoch(self, model: Any, epoch: int, **kwargs: Any) -> None:
        if self.evidence is not None and self.args.reselect and epoch > self._judged_epoch:
            self.evidence, self._judged_epoch = weigh(self._judge, self.model, self.args, self.evidence), epoch
            self.batches.split = self._split()
            self._shift_negative(self.batches.split)
            self.objective.curriculum.forget(torch.from_numpy(self.batches.split.targets != UNLABELLED))
        super()._run_epoch(model=model, epoch=epoch, **kwargs)

    def checkpoint_arrays(self) -> dict[str, np.ndarray]:
        counters = {"steps": np.array([self.batches.steps]), "judged_epoch": np.array([self._judged_epoch])}
        return super().checkpoint_arrays() | counters | (self.evidence.arrays() if self.evidence else {})

    def summary(self) -> dict[str, Any] | None:
        """The settings used, and what became of each relation's rows. None before training."""
        return None if self.batches is None else summarise(self.entries, self.batches.split.targets, self._settings)

    def _save(self, output_dir: str | None = None, state_dict: dict | None = None) -> None:
        super()._save(output_dir, state_dict)
        if self.args.should_save and (summary := self.summary()):
            write_record(Path(output_dir or self.args.output_dir), summary, self.evidence)
