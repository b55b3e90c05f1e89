"""hf-sslre clean"""

import argparse

from hf_sslre.cli import options
from hf_sslre.data.writing import write_rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audit", metavar="AUDIT", help="the folder that `hf-sslre audit` wrote")
    parser.add_argument(
        "--decisions", action="append", default=[], metavar="FILE", help="the report's, or checked rows; repeatable"
    )
    parser.add_argument(
        "--flagged",
        choices=("relabel", "unlabel", "drop", "keep"),
        help="what to do with flagged rows that have no decision (default: unlabel, or keep with --decisions)",
    )
    options.add_output_options(parser)


def run(args: argparse.Namespace) -> None:
    from hf_sslre.audit.cleaning import clean_rows

    write_rows(clean_rows(args.audit, args.decisions, args.flagged), args.output, args.overwrite)
