"""Options of the commands that run a trained model."""

import argparse
from typing import TYPE_CHECKING, Any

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
        choices=["auto", "fp32", "bf16", "fp16"],
        type=str.lower,
        default="auto",
        help="default: auto, which is half precision for a large job on hardware where that is fast",
    )
    group.add_argument("--batch-tokens", type=int, metavar="N", help="tokens in a batch (default: suits the device)")


def add_finding_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "finding entities (default: the model itself if it can, else dslim/bert-base-NER)"
    )
    group.add_argument(
        "--names", "--entities", metavar="FILE", help="your own names, one a line, or a table: id, name, aliases, type"
    )
    group.add_argument("--ignore-case", action="store_true", help="match those names in any letter case")
    group.add_argument("--ner", metavar="NAME", help="a token-classification model")
    group.add_argument("--entity-types", metavar="A,B", help="pair only entities of these types, such as PER,ORG,LOC")
    group.add_argument(
        "--schema", "--descriptions", metavar="FILE", help="JSON: each relation's entity types, and if it is symmetric"
    )


def finding_options(args: argparse.Namespace) -> dict[str, Any]:
    """Those that the user gave."""
    names = "names", "ignore_case", "ner", "entity_types", "schema"
    return {name: vars(args)[name] for name in names if vars(args)[name] not in (None, False)}


def predictor_for(args: argparse.Namespace) -> "Predictor":
    from hf_sslre.inference.files import launched_predictor

    running = {"device": args.device, "precision": args.precision, "batch_tokens": args.batch_tokens}
    predictor = launched_predictor(args.model, **running)
    args.negative_label = predictor.config.negative_label  # For --add-negatives.
    return predictor
