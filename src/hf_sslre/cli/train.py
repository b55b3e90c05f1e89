"""hf-sslre train"""

import argparse
import logging
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from hf_sslre.cli import options
from hf_sslre.data.rows import labels_of
from hf_sslre.errors import SSLREError
from hf_sslre.files import STAGING_FOLDER, claim_folder

logger = logging.getLogger(__name__)

TAKES_SETTINGS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("train", metavar="TRAIN", help="a file of rows, or the name of a standard data set")
    options.add_output_options(parser, folder=True)
    parser.add_argument("--resume", action="store_true", help="go on from the last saved point in the output folder")
    parser.add_argument("--eval", metavar="FILE", help="clean rows, to score each epoch and to calibrate the scores")
    parser.add_argument(
        "--checked", action="append", metavar="FILE", help="rows or decisions from a review; repeatable"
    )
    parser.add_argument("--unlabelled", "--unlabeled", metavar="FILE", help="more rows, to use without labels")
    parser.add_argument("--encoder", metavar="NAME", help="default: MiniLM-L6 on a CPU, RoBERTa-base on a GPU")
    parser.add_argument("--method", choices=["sslre", "paper", "supervised"], default="sslre", help="default: sslre")
    parser.add_argument(
        "--descriptions", "--schema", metavar="FILE", help="a JSON object, label to sentence; or nyt10m, semeval"
    )
    parser.add_argument("--seed", type=int, default=42, metavar="N", help="default: 42")
    options.add_negative_label_option(parser)
    options.add_llm_options(parser, "to judge the most doubtful labels")
    options.add_reading_options(parser)
    parser.epilog = "Any field of SSLRETrainingArguments is an option too: --num-train-epochs 4, --mixup false."


def run(args: argparse.Namespace) -> None:
    """Every file is read and checked, by the first process, before anything is written or removed."""
    from tqdm.contrib.logging import logging_redirect_tqdm

    from hf_sslre.cli.settings import as_user_error, training_arguments
    from hf_sslre.data.descriptions import load_schema
    from hf_sslre.distributed import broadcast_result, gather_results, set_timeout
    from hf_sslre.metrics.scoring import score_labelled
    from hf_sslre.metrics.tables import format_scores
    from hf_sslre.training.checkpoints import remove_checkpoints
    from hf_sslre.training.trainer import SSLRETrainer

    each = ("steps" if args.eval_steps else "epoch") if args.eval and args.eval_strategy == "no" else args.eval_strategy
    settings = training_arguments(args, output_dir=args.output, eval_strategy=each)
    set_timeout(settings.ddp_timeout)
    inputs = broadcast_result(lambda: _read(args))
    descriptions = args.descriptions and broadcast_result(lambda: load_schema(args.descriptions))
    llm = options.llm_from(args, descriptions)
    output, resume = Path(args.output), settings.resume_from_checkpoint or args.resume
    with ExitStack() as stack:
        broadcast_result(lambda: _claim(stack, output, resume, args.overwrite))
        with as_user_error():
            given = {
                "descriptions": descriptions,
                "negative_label": args.negative_label,
                "sources": [llm] if llm else [],
            }
            trainer = SSLRETrainer(args.encoder, settings, **inputs, **given)
            trainer.get_optimizer_cls_and_kwargs(settings, trainer.model)  # Its package may be missing.
        if not resume:  # A later --resume would take an earlier run's checkpoints for this one's.
            broadcast_result(lambda: remove_checkpoints(output))
        with logging_redirect_tqdm():
            trainer.train(resume)
        rows = inputs.get("eval_dataset")
        if rows and (scores := score_labelled(rows, trainer.logits_for(rows, "Evaluation"), trainer.model.config)):
            logger.info("%s", format_scores(scores))
        gather_results(trainer.save_model)
    logger.info("Saved the model in %s.", output)


def _read(args: argparse.Namespace) -> dict[str, Any]:
    from hf_sslre.data.reading import read_rows
    from hf_sslre.review.checked import apply_checked
    from hf_sslre.training.setup import bare_rows, label_names

    files = {"train_dataset": args.train, "eval_dataset": args.eval, "unlabelled_dataset": args.unlabelled}
    inputs = {name: bare_rows(read_rows(file, **options.reading_options(args))) for name, file in files.items() if file}
    inputs["train_dataset"] = apply_checked(inputs["train_dataset"], args.checked, args.negative_label)
    try:
        label_names(inputs["train_dataset"])
    except SSLREError as error:
        raise SSLREError(f"{args.train}: {error}") from None
    if args.eval and not any(map(labels_of, inputs["eval_dataset"])):
        raise SSLREError(f"{args.eval}: field 'relation': no row has a label, and evaluation needs them")
    return inputs


def _claim(stack: ExitStack, output: Path, resume: str | bool, overwrite: bool) -> None:
    """Resuming may reuse the folder of the run that it continues, and no other."""
    from hf_sslre.training.checkpoints import WARM_UP_FOLDER, list_checkpoints
    from hf_sslre.training.record import check_model_folder

    with suppress(OSError):  # A run that failed before it saved anything leaves this, empty.
        (output / WARM_UP_FOLDER).rmdir()
    begun = (
        (output / WARM_UP_FOLDER).exists() or any(output.glob(f"{STAGING_FOLDER}*")) or any(list_checkpoints(output))
    )
    continues = Path(resume).resolve().parent == output.resolve() if isinstance(resume, str) else resume
    stack.enter_context(claim_folder(output, overwrite or begun))
    if begun and not (continues or overwrite):
        raise SSLREError(f"{output} holds an earlier run: choose another folder, or give --resume or --overwrite")
    check_model_folder(output)
