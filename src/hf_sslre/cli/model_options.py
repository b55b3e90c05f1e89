"""Options of the commands that run a trained model."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hf_sslre.inference.predictor import Predictor


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """MODEL, and how to run it."""
    parser.add_argument("model", metavar="MODEL", help="a folder from train or export, or a name on the Hub")
    parser.add_argument(
        "--threshold", type=float, metavar="X", help="the score that a relation needs (default: the model's own rule)"
    )
    group = parser.add_argument_group("running the model")
    group.add_argument("--device", metavar="NAME", help="such as cpu or cuda:1 (default: an accelerator, if any)")
    group.add_argument(
        "--precision",
        choices=["auto", "fp32", "bf16"],
        type=str.lower,
        default="auto",
        help="default: auto, which is bf16 for a large job on hardware where that is fast",
    )
    group.add_argument("--batch-tokens", type=int, metavar="N", help="tokens in a batch (default: suits the device)")


@contextmanager
def predictor_for(args: argparse.Namespace) -> Iterator["Predictor"]:
    from hf_sslre.inference.files import launched_predictor

    running = {"device": args.device, "precision": args.precision, "batch_tokens": args.batch_tokens}
    with launched_predictor(args.model, **running) as predictor:
        args.negative_label = predictor.config.negative_label  # For --add-negatives.
        yield predictor
