"""hf-sslre evaluate"""

import argparse

from hf_sslre.cli import options
from hf_sslre.cli.model_options import add_finding_options, add_model_options, finding_options, predictor_for
from hf_sslre.errors import SSLREError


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
    parser.add_argument(
        "--end-to-end", action="store_true", help="score the triples extracted from the rows' bare texts"
    )
    add_finding_options(parser)
    options.add_output_options(parser)
    options.add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from hf_sslre.inference.files import evaluate_end_to_end, evaluate_file

    if (finding := finding_options(args)) and not args.end_to_end:
        raise SSLREError(f"--{min(finding).replace('_', '-')} needs --end-to-end")
    if args.curve and args.end_to_end:
        raise SSLREError("--curve is of bags, which --end-to-end does not score")
    predictor = predictor_for(args)
    common = predictor, args.file, args.output, args.overwrite, options.reading_options(args)
    if args.end_to_end:
        evaluate_end_to_end(*common, args.json, threshold=args.threshold, **finding)
    else:
        evaluate_file(*common, args.curve, args.json, threshold=args.threshold, bag_pooling=args.bag_pooling)
