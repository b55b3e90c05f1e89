"""hf-sslre predict"""

import argparse

from hf_sslre.cli import options
from hf_sslre.cli.model_options import add_model_options, predictor_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("file", metavar="FILE", help=options.ROWS_HELP)
    options.add_output_options(parser)
    options.add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from hf_sslre.inference.files import predict_file

    predictor = predictor_for(args)
    reading = options.reading_options(args)
    predict_file(predictor, args.file, args.output, args.overwrite, reading, threshold=args.threshold)
