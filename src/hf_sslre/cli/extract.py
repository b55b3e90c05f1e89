"""hf-sslre extract"""

import argparse

from hf_sslre.cli.model_options import add_finding_options, add_model_options, finding_options, predictor_for
from hf_sslre.cli.options import add_lines_option, add_output_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument(
        "text",
        metavar="TEXT_FILE",
        help="plain text, JSON lines or a table with a text column, or - for standard input",
    )
    add_output_options(parser)
    parser.epilog = "--output chooses the format by its extension: .jsonl, .json, .csv, .ttl, .graphml or .neo4j."
    parser.add_argument("--csv", action="store_true", help="write CSV, as an --output that ends in .csv does")
    parser.add_argument(
        "--merge",
        choices=["all", "document", "sentence"],
        type=str.lower,
        default="all",
        help="make one triple of the findings in this much input, and write it once that is read (default: all)",
    )
    add_finding_options(parser)
    add_lines_option(parser)
    group = parser.add_argument_group("reading the text")
    group.add_argument("--language", default="en", metavar="CODE", help="for splitting sentences (default: en)")
    group.add_argument("--text-column", metavar="NAME", help="a table's column of text")
    group.add_argument("--encoding", metavar="NAME", help="the text encoding (default: UTF-8)")


def run(args: argparse.Namespace) -> None:
    from hf_sslre.inference.files import extract_file

    names = "threshold", "merge", "language", "lines", "text_column", "encoding"
    options = finding_options(args) | {name: vars(args)[name] for name in names}
    predictor = predictor_for(args)
    extract_file(predictor, args.text, args.output, args.overwrite, args.csv, **options)
