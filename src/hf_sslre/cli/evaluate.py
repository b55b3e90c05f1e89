"""hf-sslre evaluate"""

import argparse

from hf_sslre.cli import options
from hf_sslre.cli.model_options import add_model_options, predictor_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("file", metavar="FILE", help=options.ROWS_HELP)
    parser.add_argument("--json", action="store_true", help="write one JSON object in place of the table")
    parser.add_argument(
        "--bag-pooling",
        choices=["one", "avg"],
        type=str.lower,
        default="one",
        help="score an entity pair by its best sentence or by their mean (default: one)",
    )
    parser.add_argument("--curve", metavar="FILE", help="write the bags' precision-recall curve there, as CSV")
    options.add_output_options(parser)
    options.add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from hf_sslre.inference.files import evaluate_file

    with predictor_for(args) as predictor:
        reading, scoring = options.reading_options(args), {"threshold": args.threshold, "bag_pooling": args.bag_pooling}
        evaluate_file(predictor, args.file, args.output, args.overwrite, reading, args.curve, args.json, **scoring)
