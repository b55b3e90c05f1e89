"""hf-sslre corrupt"""

import argparse

from hf_sslre.cli import options
from hf_sslre.data.noise import NOISE_KINDS, corrupt_labels
from hf_sslre.data.writing import write_rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=options.ROWS_HELP)
    parser.add_argument("--rate", type=float, required=True, help="the share of rows to mislabel, from 0 to 1")
    how = parser.add_mutually_exclusive_group()
    how.add_argument(
        "--kind",
        choices=NOISE_KINDS,
        default="uniform",
        help="any other label, or one fixed wrong label for each class (default: %(default)s)",
    )
    how.add_argument("--confusions", metavar="FILE", help='JSON: {"true label": {"wrong label": weight, ...}, ...}')
    options.add_seed_option(parser)
    options.add_output_options(parser)
    options.add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from hf_sslre.data.reading import read_rows

    rows = read_rows(args.file, **options.reading_options(args))
    write_rows(corrupt_labels(rows, args.rate, args.kind, args.confusions, args.seed), args.output, args.overwrite)
