"""hf-sslre summary"""

import argparse
from dataclasses import asdict

from hf_sslre.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=options.ROWS_HELP)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options.add_negative_label_option(parser)
    options.add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from hf_sslre.data.reading import read_rows
    from hf_sslre.data.summary import summarize
    from hf_sslre.data.writing import to_json

    summary = summarize(read_rows(args.file, **options.reading_options(args)), args.negative_label)
    print(to_json(asdict(summary)) if args.json else summary)
