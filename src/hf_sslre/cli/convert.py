"""hf-sslre convert"""

import argparse
import logging

from hf_sslre.cli import options
from hf_sslre.errors import SSLREError

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=options.ROWS_HELP)
    options.add_output_options(parser)
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "--parquet", action="store_true", help="make --output a folder of Parquet files that load_dataset opens"
    )
    instead.add_argument(
        "--validation-output", metavar="FILE", help="hold out rows here that share no sentence or pair with the rest"
    )
    parser.add_argument(
        "--validation-fraction", type=float, default=0.1, metavar="X", help="their share (default: %(default)s)"
    )
    parser.add_argument(
        "--drop-duplicates", action="store_true", help="keep the first of rows with the same text, spans and labels"
    )
    options.add_seed_option(parser)
    options.add_negative_label_option(parser)
    options.add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from hf_sslre.data.reading import read_rows
    from hf_sslre.data.splitting import without_duplicates
    from hf_sslre.data.writing import write_rows

    if args.parquet:
        _export(args)
        return
    rows = read_rows(args.file, **options.reading_options(args))
    if args.drop_duplicates:
        rows = without_duplicates(rows)
    if args.validation_output:
        from hf_sslre.data.splitting import write_split

        write_split(rows, args.output, args.validation_output, args.validation_fraction, args.seed, args.overwrite)
    else:
        logger.info("Rows written: %s", f"{write_rows(rows, args.output, args.overwrite):,}")


def _export(args: argparse.Namespace) -> None:
    from hf_sslre.data.exporting import export_dataset
    from hf_sslre.data.loading import load_relations

    if args.output is None:
        raise SSLREError("--parquet needs --output DIR")
    if args.drop_duplicates:
        raise SSLREError("--drop-duplicates writes one file: convert that file with --parquet afterwards")
    export_dataset(load_relations(args.file, **options.reading_options(args)), args.output, args.overwrite)
