"""From files of rows to a model folder: what `hf-sslre train` does."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from tqdm.contrib.logging import logging_redirect_tqdm
from transformers import HfArgumentParser

from hf_sslre.data.descriptions import load_descriptions
from hf_sslre.data.reading import read_rows
from hf_sslre.data.rows import Row, labels_of
from hf_sslre.distributed import broadcast_result, gather_results, set_timeout
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath, claim_folder
from hf_sslre.metrics.logits import score_logits
from hf_sslre.metrics.tables import format_scores
from hf_sslre.selection.entries import bare_rows, label_names
from hf_sslre.training.arguments import SSLRETrainingArguments
from hf_sslre.training.checkpoints import WARM_UP_FOLDER, sealed_checkpoints
from hf_sslre.training.drafts import DRAFTS_FOLDER, discard
from hf_sslre.training.progress import without_transformers_bars
from hf_sslre.training.trainer import SSLRETrainer

logger = logging.getLogger(__name__)


class _Parser(HfArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SSLREError(message)


def parse_settings(words: Sequence[str], **defaults: Any) -> SSLRETrainingArguments:
    parser = _Parser(SSLRETrainingArguments, allow_abbrev=False)
    parser.set_defaults(**defaults)
    with _users_fault():
        return SSLRETrainingArguments(**vars(parser.parse_args(words)))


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
    """Train and save. Every file is read and checked, by the first process, before anything is written or removed."""
    set_timeout(args.ddp_timeout)
    if args.process_index > 0:  # The first process speaks for all.
        logging.getLogger("hf_sslre").setLevel(logging.WARNING)
    rows, eval_rows, unlabelled = broadcast_result(lambda: _read(train_file, eval_file, unlabelled_file, reading or {}))
    sentences = None if descriptions is None else broadcast_result(lambda: load_descriptions(descriptions))
    output, resume_from = Path(args.output_dir), args.resume_from_checkpoint or resume
    broadcast_result(lambda: _claim(output, resume_from, overwrite))
    with _users_fault(), without_transformers_bars():
        trainer = SSLRETrainer(
            encoder,
            args,
            train_dataset=rows,
            eval_dataset=eval_rows,
            unlabelled_dataset=unlabelled or (),
            descriptions=sentences,
            negative_label=negative_label,
        )
        trainer.get_optimizer_cls_and_kwargs(args, trainer.model)  # Its package may be missing.
    if not resume_from:
        broadcast_result(lambda: _remove_checkpoints(output))
    with logging_redirect_tqdm():
        trainer.train(resume_from)
    if labelled := [row for row in eval_rows or () if labels_of(row)]:
        scores = score_logits(labelled, trainer.logits_for(labelled, "Evaluation"), trainer.model.config)
        logger.info("%s", format_scores(scores))
    gather_results(trainer.save_model)
    logger.info("Saved the model in %s.", output)
    return trainer


@contextmanager
def _users_fault() -> Iterator[None]:
    """Transformers raises these for settings that contradict each other or need a package that is missing."""
    try:
        yield
    except (ValueError, ImportError, RuntimeError) as error:
        raise SSLREError(str(error)) from error


def _read(
    train_file: StrPath, eval_file: StrPath | None, unlabelled_file: StrPath | None, reading: Mapping[str, Any]
) -> tuple[list[Row], list[Row] | None, list[Row] | None]:
    rows = bare_rows(read_rows(train_file, **reading))
    eval_rows, unlabelled = (
        None if path is None else bare_rows(read_rows(path, **reading)) for path in (eval_file, unlabelled_file)
    )
    try:
        label_names(rows)
    except SSLREError as error:
        raise SSLREError(f"{train_file}: {error}") from None
    if eval_rows is not None and not any(map(labels_of, eval_rows)):
        raise SSLREError(f"{eval_file}: field 'relation': no row has a label, and evaluation needs them")
    return rows, eval_rows, unlabelled


def _claim(output: Path, resume_from: str | bool, overwrite: bool) -> None:
    """Resuming may reuse the folder of the run that it continues, and no other."""
    with suppress(OSError):  # A run that failed before it saved anything leaves this, empty.
        (output / WARM_UP_FOLDER).rmdir()
    begun = any((output / name).exists() for name in (WARM_UP_FOLDER, DRAFTS_FOLDER)) or any(sealed_checkpoints(output))
    continues = Path(resume_from).resolve().parent == output.resolve() if isinstance(resume_from, str) else resume_from
    if begun and not (continues or overwrite):
        raise SSLREError(f"{output} holds an earlier run: choose another folder, or give --resume or --overwrite")
    with claim_folder(output, overwrite or begun):
        pass


def _remove_checkpoints(output: Path) -> None:
    """Those of an earlier run, which a later --resume would take for this one's. Its model stays for now."""
    for folder in (output / WARM_UP_FOLDER, *sealed_checkpoints(output)):
        discard(folder)
