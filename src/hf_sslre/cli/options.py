"""Options that several commands share."""

import argparse
from typing import Any


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading files")
    group.add_argument("--encoding", help="the text encoding (default: UTF-8)")


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments for `read_rows` and `load_relations`."""
    return {"encoding": args.encoding} if args.encoding else {}


def add_output_options(parser: argparse.ArgumentParser, folder: bool = False) -> None:
    """--output and --overwrite. A folder is required; a file defaults to standard output."""
    if folder:
        parser.add_argument("--output", required=True, metavar="DIR", help="the folder to write")
    else:
        parser.add_argument("--output", metavar="FILE", help="the file to write (default: standard output)")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier output")


def add_negative_label_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--negative-label",
        metavar="LABEL",
        help="the label that means 'no relation' (default: a usual spelling, such as NA, Other or no_relation)",
    )
