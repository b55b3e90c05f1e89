"""hf-sslre extract"""

import argparse

from hf_sslre.cli.model_options import add_model_options, predictor_for
from hf_sslre.cli.options import add_output_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument(
        "text",
        metavar="TEXT_FILE",
        help="plain text, JSON lines or a table with a text column, or - for standard input",
    )
    add_output_options(parser)
    parser.add_argument("--csv", action="store_true", help="write CSV, as an --output that ends in .csv does")
    parser.add_argument(
        "--merge",
        choices=["all", "document", "sentence"],
        type=str.lower,
        default="all",
        help="make one triple of the findings in this much input, and write it once that is read (default: all)",
    )
    group = parser.add_argument_group("finding entities")
    group.add_argument(
        "--names", "--entities", metavar="FILE", help="your own names, one a line, or a table: id, name, aliases, type"
    )
    group.add_argument("--ignore-case", action="store_true", help="match those names in any letter case")
    group.add_argument("--ner", metavar="NAME", help="a token-classification model (default: dslim/bert-base-NER)")
    group.add_argument("--entity-types", metavar="A,B", help="pair only entities of these types, such as PER,ORG,LOC")
    group = parser.add_argument_group("reading the text")
    group.add_argument("--language", default="en", metavar="CODE", help="for splitting sentences (default: en)")
    group.add_argument("--text-column", metavar="NAME", help="a table's column of text")
    group.add_argument("--encoding", metavar="NAME", help="the text encoding (default: UTF-8)")


def run(args: argparse.Namespace) -> None:
    from hf_sslre.inference.files import extract_file

    finding = "names", "ner", "entity_types", "ignore_case"
    options = {
        name: vars(args)[name] for name in (*finding, "threshold", "merge", "language", "text_column", "encoding")
    }
    with predictor_for(args) as predictor:
        extract_file(predictor, args.text, args.output, args.overwrite, args.csv, **options)
