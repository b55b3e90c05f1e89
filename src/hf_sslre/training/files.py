"""From files of rows to a model folder: what `hf-sslre train` does."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from transformers import HfArgumentParser

from hf_sslre.data.reading import read_rows
from hf_sslre.data.rows import labels_of
from hf_sslre.data.writing import StrPath, claim_folder
from hf_sslre.errors import SSLREError
from hf_sslre.metrics.logits import score_logits
from hf_sslre.metrics.tables import format_scores
from hf_sslre.processes import from_first
from hf_sslre.selection.entries import bare_rows, label_names
from hf_sslre.training.arguments import SSLRETrainingArguments
from hf_sslre.training.checkpoints import checkpoint_folders, last_checkpoint
from hf_sslre.training.trainer import SSLRETrainer
from hf_sslre.training.warmup import WARM_UP_FOLDER

logger = logging.getLogger(__name__)


class _Parser(HfArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SSLREError(message)


def parse_settings(words: Sequence[str], **defaults: Any) -> SSLRETrainingArguments:
    parser = _Parser(SSLRETrainingArguments, allow_abbrev=False)
    parser.set_defaults(**defaults)
    try:
        return SSLRETrainingArguments(**vars(parser.parse_args(words)))
    except ValueError as error:
        raise SSLREError(str(error)) from error


def train_from_files(
    train_file: StrPath,
    args: SSLRETrainingArguments,
    *,
    eval_file: StrPath | None = None,
    unlabelled_file: StrPath | None = None,
    encoder: str | None = None,
    descriptions: StrPath | None = None,
    negative_label: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    reading: Mapping[str, Any] | None = None,
) -> SSLRETrainer:
    """Train and save. Every file is read and checked before anything is written or removed."""
    rows, eval_rows, unlabelled = (
        None if path is None else bare_rows(read_rows(path, **(reading or {})))
        for path in (train_file, eval_file, unlabelled_file)
    )
    try:
        label_names(rows or [])
    except SSLREError as error:
        raise SSLREError(f"{train_file}: {error}") from None
    if eval_rows is not None and not any(map(labels_of, eval_rows)):
        raise SSLREError(f"{eval_file}: field 'relation': no row has a label, and evaluation needs them")
    output = Path(args.output_dir)
    resume_from = args.resume_from_checkpoint or resume
    # A finished model that kept no checkpoint is not ours to replace, even with --resume.
    may_reuse = overwrite or bool(resume_from and (last_checkpoint(output) or not (output / "config.json").exists()))
    from_first(lambda: claim_folder(output, may_reuse))
    trainer = SSLRETrainer(
        encoder,
        args,
        train_dataset=rows,
        eval_dataset=eval_rows,
        unlabelled_dataset=unlabelled or (),
        descriptions=descriptions,
        negative_label=negative_label,
    )
    if not resume_from:
        from_first(lambda: _remove_checkpoints(output))
    trainer.train(resume_from)
    if labelled := [row for row in eval_rows or () if labels_of(row)]:
        scores = score_logits(labelled, trainer.logits_for(labelled, "Evaluation"), trainer.model.config)
        if args.should_save:
            logger.info("%s", format_scores(scores))
    trainer.save_model()
    if args.should_save:
        logger.info("Saved the model in %s.", output)
    return trainer


def _remove_checkpoints(output: Path) -> None:
    """Those of an earlier run, which a later --resume would take for this one's."""
    for folder in (*checkpoint_folders(output), output / WARM_UP_FOLDER):
        shutil.rmtree(folder, ignore_errors=True)
