"""`SSLRETrainer`: warm-up, selection and semi-supervised training in one `train()`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader
from transformers import set_seed
from transformers.trainer_utils import EvalLoopOutput, TrainOutput

from hf_sslre.data.descriptions import load_schema
from hf_sslre.data.rows import Row, declared_labels
from hf_sslre.distributed import broadcast_result, check_same, gather_outputs
from hf_sslre.errors import SSLREError
from hf_sslre.files import remove_folder
from hf_sslre.model.modeling_sslre import SSLREForRelationExtraction
from hf_sslre.model.saving_sslre import update_card
from hf_sslre.review.checked import apply_checked
from hf_sslre.selection.entries import UNLABELLED, Entries
from hf_sslre.selection.evidence import Evidence, Split
from hf_sslre.selection.sources import EvidenceSource
from hf_sslre.training.arguments import SSLRETrainingArguments, default_epochs
from hf_sslre.training.batches import PairedBatches
from hf_sslre.training.calibration import calibrate, set_decision_rule
from hf_sslre.training.callbacks import BeforeEachEpoch
from hf_sslre.training.checkpoints import WARM_UP_FOLDER, Checkpoint, claiming_checkpoints, find_checkpoint
from hf_sslre.training.entities import fit_entities
from hf_sslre.training.evaluation import evaluation_output
from hf_sslre.training.hub import PushOnSave, upload
from hf_sslre.training.model_card import Evaluation, ModelCard
from hf_sslre.training.record import describe_run, replace_model, settings_of, summarise, write_record
from hf_sslre.training.selecting import Selector
from hf_sslre.training.setup import add_entity_types, bare_rows, fitting_processor, new_model, set_negative_label
from hf_sslre.training.stage import StageTrainer


class SSLRETrainer(StageTrainer):
    """Trains a relation extractor on rows whose labels may be wrong.

    Args:
        model: A model, or the name of an encoder to put new heads on. The default encoder suits the hardware.
        args: The settings.
        train_dataset: Rows, as `load_relations` gives them. Those without a label are used as unlabelled text.
        eval_dataset: Clean rows. After training they also calibrate the scores, unless `args.calibrate` is off.
        processing_class: A processor or a tokenizer. The default is the encoder's.
        unlabelled_dataset: More unlabelled rows. Any labels they have are ignored.
        checked: Rows whose labels a person has checked, or files of them. Nothing overrules these, and they show how
            the other labels go wrong.
        trusted: Your own split, in place of the selection: for each training row, whether to keep its label.
        descriptions: The schema, or its JSON file. An entailment model then helps to judge the labels.
        sources: Evidence sources of your own, beside the built-in ones.
        negative_label: The label that means "no relation", if its spelling is unusual.
        kwargs: As for `transformers.Trainer`.
    """

    model_init: Any
    processing_class: Any

    def __init__(
        self,
        model: SSLREForRelationExtraction | str | Path | None = None,
        args: SSLRETrainingArguments | None = None,
        *,
        train_dataset: Iterable[Row] | None = None,
        eval_dataset: Any = None,
        processing_class: Any = None,
        unlabelled_dataset: Iterable[Row] = (),
        checked: Any = None,
        trusted: Sequence[bool] | None = None,
        descriptions: Mapping[str, Any] | str | Path | None = None,
        sources: Sequence[EvidenceSource] = (),
        negative_label: str | None = None,
        **kwargs: Any,
    ) -> None:
        args = args or SSLRETrainingArguments()
        if not isinstance(args, SSLRETrainingArguments):
            raise SSLREError(f"args must be SSLRETrainingArguments, not {type(args).__name__}")
        if unsupported := [name for name in ("data_collator", "compute_loss_func") if kwargs.get(name)]:
            raise SSLREError(f"SSLRETrainer makes its own batches and loss, and takes no {unsupported[0]}")
        self.rows = bare_rows(() if train_dataset is None else train_dataset)
        labels = declared_labels(train_dataset)
        # The Trainer would ask a stream for max_steps, but it has been read by now.
        train_dataset = train_dataset if isinstance(train_dataset, Sized | None) else self.rows.copy()
        eval_dataset = list(eval_dataset) if isinstance(eval_dataset, Iterator) else eval_dataset
        self.trusted = None if trusted is None else np.asarray(trusted, bool)
        if self.trusted is not None and self.trusted.shape != (len(self.rows),):
            raise SSLREError(f"trusted has {self.trusted.size} values for {len(self.rows)} training rows")
        if checked is not None:  # A dropped row must keep its place in `trusted`.
            self.rows = bare_rows(apply_checked(self.rows, checked, negative_label, keep_dropped=trusted is not None))
        self.rows += bare_rows(unlabelled_dataset, labelled=False)
        self.descriptions = None if descriptions is None else load_schema(descriptions)
        self.negative_label, self.sources = negative_label, sources
        if not (kwargs.get("model_init") or isinstance(model, torch.nn.Module)):
            model = new_model(model, self.rows, negative_label, args, labels)
        if hasattr(model, "get_base_model"):  # PEFT's wrapper. The adapters live inside the model.
            model = model.get_base_model()  # type: ignore[union-attr]
        super().__init__(model=model, args=args, train_dataset=train_dataset, eval_dataset=eval_dataset, **kwargs)
        self._fit_model_to_settings(processing_class)
        self.selector: Selector | None = None
        self._evaluation: Evaluation | None = None
        self._card_details: dict[str, Any] = {}
        self.add_callback(BeforeEachEpoch(self._select_again))
        self.add_callback(PushOnSave(self))

    @property
    def evidence(self) -> Evidence | None:
        """After `train()`, the latest verdict on each label; None if there was no selection."""
        return self.selector.evidence if self.selector else None

    def train(
        self, resume_from_checkpoint: str | Path | bool | None = None, trial: Any = None, **options: Any
    ) -> TrainOutput:
        """Run every stage. `resume_from_checkpoint=True` goes on from the last saved point of any, if there is one."""
        if self.model_init is not None:  # The Trainer would make the new model only after the warm-up.
            self._hp_search_setup(trial)
            set_seed(self.args.seed)
            self.model = self.model_wrapped = self.call_model_init(trial).to(self.args.device)
            self.optimizer = self.lr_scheduler = None
            self._fit_model_to_settings(self.processing_class)
        given = self.args, self.model_init
        try:
            with claiming_checkpoints(self.args, is_trial=trial is not None):
                result = self._train_stages(resume_from_checkpoint, trial=trial, **options)
        finally:
            self.args, self.model_init = given
        self._update_card()
        return result

    def _train_stages(self, resume: str | Path | bool | None, **options: Any) -> TrainOutput:
        output, config = Path(self.args.output_dir), self.model.config
        resumed = find_checkpoint(output, resume, config.negative_id)
        run = self._prepare_run(resumed)

        # Stage 1: the warm-up and the selection.
        self.selector = self._new_selector()
        if self.selector:
            self.selector.first_selection(run, resumed)

        # Stage 2: semi-supervised training. `_select_again` runs before each epoch.
        batches = PairedBatches(self.entries.passages, self.split(), config, self.args)
        resumed = resumed if resumed and "steps" in resumed.arrays else None
        self._selected_epoch = int(resumed.arrays["judged_epoch"][0]) if resumed else 0
        if resumed:  # A later selection changes what is in the steps, not their number.
            batches.steps = int(resumed.arrays["steps"][0])
        set_decision_rule(config, self.entries, batches.split, self.descriptions, self.args.shift_negative)
        set_seed(self.args.seed)
        self._evaluation = None
        result = self.run_stage(batches, run, resumed, **options)
        if self.args.load_best_model_at_end and self.state.best_global_step != self.state.global_step:
            self._evaluation = None
        broadcast_result(lambda: remove_folder(output / WARM_UP_FOLDER))

        # Stage 3: the span head, and the calibration.
        if self.args.learn_entities:
            fit_entities(self.model, self.rows, self.args)
        if self.args.calibrate and self.eval_dataset is not None:
            name = next(iter(self.eval_dataset)) if isinstance(self.eval_dataset, Mapping) else None
            rows = self.get_eval_dataloader(name).dataset
            self._evaluation = Evaluation(self.state.global_step, rows, self.logits_for(rows, "Calibration"))
            calibrate(config, rows, self._evaluation.logits)
        return result

    def split(self) -> Split:
        """What each entry is trained as."""
        return self.selector.split() if self.selector else Split.from_trusted(self.entries, self.trusted)

    def summary(self) -> dict[str, Any] | None:
        """The settings used, and what became of each relation's rows. None before training."""
        return (
            None
            if self.batches is None
            else summarise(self.entries, self.batches.split.targets, self.evidence, self._settings)
        )

    def _fit_model_to_settings(self, processing_class: Any) -> None:
        set_negative_label(self.model.config, self.negative_label)
        self.processing_class = fitting_processor(self.model, processing_class, self.args)
        self.callback_handler.processing_class = self.processing_class

    def _prepare_run(self, resumed: Checkpoint | None) -> dict[str, Any]:
        """Suit the model to the rows, and fill in the open settings on a copy. Returns what resuming must match."""
        model, config = self.model, self.model.config
        self.args = args = self.args.keeping(resumed.kept_settings if resumed else {})
        self.model_init = None
        if resumed and not resumed.run["marker_geometry"]:
            model.use_markers(config.markers, geometry=False)
        if args.entity_types:
            add_entity_types(model, self.processing_class, self.rows)
        model.drop_span_head()
        model.prepare_adapters()
        self.entries = Entries.from_rows(self.rows, config.labels, config.negative_id, self.processing_class)
        args.learning_rate = args.rate_for(config.text_config)
        args.num_train_epochs = args.num_train_epochs or default_epochs(self.entries, args)
        self._settings = settings_of(args, self.descriptions is not None)
        run = check_same(describe_run(model, self.entries, args, self.descriptions, self.trusted))
        if resumed:
            resumed.check_same_run(run)
        return run

    def _new_selector(self) -> Selector | None:
        if self.args.selection != "none" and self.trusted is None:
            return Selector(self.model, self.entries, self.args, self.descriptions, self.sources)
        if self.descriptions is not None or self.sources:
            raise SSLREError("descriptions and sources serve the selection, and this run makes none: leave them out")
        return None

    def _select_again(self, epoch: int) -> None:
        if self.selector and self.selector.selects_before(epoch) and epoch > self._selected_epoch:
            self.selector.select()
            self.batches.split, self._selected_epoch = self.split(), epoch
            set_decision_rule(
                self.model.config, self.entries, self.batches.split, self.descriptions, self.args.shift_negative
            )
            self.objective.curriculum.forget(torch.from_numpy(self.batches.split.targets != UNLABELLED))

    # Evaluation batches whole sentences by their tokens, so its loaders only carry the rows.

    def get_eval_dataloader(self, eval_dataset: Any = None) -> DataLoader:
        if isinstance(eval_dataset, str):
            eval_dataset = self.eval_dataset[eval_dataset]
        rows = self.eval_dataset if eval_dataset is None else eval_dataset
        if rows is None:
            raise SSLREError("evaluation needs an eval_dataset")
        return self.get_test_dataloader(rows)

    def get_test_dataloader(self, test_dataset: Iterable[Row]) -> DataLoader:
        return DataLoader(bare_rows(test_dataset), batch_size=None)

    def evaluation_loop(
        self, dataloader: DataLoader, description: str, metric_key_prefix: str = "eval", **_: Any
    ) -> EvalLoopOutput:
        rows, wanted = dataloader.dataset, self.args.metric_for_best_model
        logits = self.logits_for(rows, description)
        output = evaluation_output(rows, logits, self.model.config, self.compute_metrics, f"{metric_key_prefix}_")
        is_needed = self.is_in_train and wanted and metric_key_prefix == "eval"
        if is_needed and f"eval_{wanted.removeprefix('eval_')}" not in output.metrics:
            raise SSLREError(f"metric_for_best_model must be one of {', '.join(output.metrics)}, not {wanted!r}")
        if description == "Evaluation":  # The rows of `predict` may be anything, even the training rows.
            self._evaluation = Evaluation(self.state.global_step, rows, logits)
            self._update_card()
        return output

    def logits_for(self, rows: Sequence[Row], title: str) -> np.ndarray:
        passages, progress = self.processing_class.tokenise(rows), None if self.args.disable_tqdm else title
        return gather_outputs(self.model, passages, bf16=self.args.bf16, fp16=self.args.fp16, progress=progress).logits

    # Saving and pushing.

    def checkpoint_arrays(self) -> dict[str, np.ndarray]:
        counters = {"steps": np.array([self.batches.steps]), "judged_epoch": np.array([self._selected_epoch])}
        return super().checkpoint_arrays() | counters | (self.evidence.arrays() if self.evidence else {})

    def write_model(self, folder: Path, name: str | None = None) -> None:
        self._update_card()
        super().write_model(folder, name)
        if summary := self.summary():
            write_record(folder, summary, self.evidence)

    def save_model(self, output_dir: str | Path | None = None, _internal_call: bool = False) -> None:
        """A model that is already there stays until the new one is whole."""
        if self.is_world_process_zero():  # Whatever `save_on_each_node` says, `save_pretrained` writes only there.
            folder = Path(output_dir or self.args.output_dir)
            self._saved_files = replace_model(folder, lambda staging: self.write_model(staging, folder.resolve().name))
        if self.args.push_to_hub and not _internal_call:
            self.push_to_hub(commit_message="Model save")

    def create_model_card(self, **details: Any) -> None:
        """Write README.md in the output folder. The arguments are the Trainer's, such as `language` and `license`."""
        self._card_details = self._card_details | details
        self._update_card()
        if self.is_world_process_zero() and self.model.card is not None:
            Path(self.args.output_dir).mkdir(parents=True, exist_ok=True)
            update_card(self.args.output_dir, str(self.model.card), self.hub_model_id, insist=True)

    def push_to_hub(
        self,
        commit_message: str | None = "End of training",
        blocking: bool = True,
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
        **details: Any,
    ) -> Any:
        """Save the model, and upload its files and no others. `details` are as for `create_model_card`."""
        self.callback_handler.on_push_begin(self.args, self.state, self.control)
        if self.hub_model_id is None:
            self.init_hf_repo(token=token, private=private)
        self.save_model(_internal_call=True)
        if not self.is_world_process_zero():
            return None
        self.create_model_card(**{"model_name": self.hub_model_id.rpartition("/")[2]} | details)
        options = {"token": token, "revision": revision, "run_as_future": not blocking}
        if blocking:
            self._finish_current_push()
        return upload(self, Path(self.args.output_dir), commit_message, allow_patterns=self._saved_files, **options)

    def _update_card(self) -> None:
        """Keeps the model's `card` and `tokenizer` current, so that it can also be saved or pushed by itself."""
        self.model.tokenizer = self.processing_class.tokenizer
        if summary := self.summary():
            is_current = self._evaluation and self._evaluation.step == self.state.global_step
            evaluation = self._evaluation if is_current else None
            self.model.card = ModelCard(self.model.config, summary, evaluation, self._card_details)
