"""hf-sslre align"""

import argparse

from hf_sslre.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", metavar="CORPUS", help="plain text, or JSON lines or a table with a text column")
    parser.add_argument("kb", metavar="KB", help="a table of head, relation and tail, or N-Triples or Turtle")
    parser.add_argument(
        "--entities", metavar="FILE", help="more names, one a line, or a table: id, name, aliases, type"
    )
    parser.add_argument(
        "--negative-ratio",
        type=float,
        default=1.0,
        metavar="X",
        help="unrelated pairs to keep for each labelled row; inf keeps all (default: %(default)s)",
    )
    parser.add_argument("--negative-label", metavar="LABEL", help="the label of unrelated pairs (default: NA)")
    parser.add_argument("--ignore-case", action="store_true", help="match names in any letter case")
    parser.add_argument("--language", default="en", metavar="CODE", help="for splitting sentences (default: en)")
    parser.add_argument("--text-column", metavar="NAME", help="the corpus's column of text")
    parser.add_argument(
        "--skip-invalid", action="store_true", help="write the corpus's unusable texts aside, and go on"
    )
    options.add_lines_option(parser)
    options.add_seed_option(parser)
    options.add_output_options(parser)
    options.add_table_options(parser.add_argument_group("reading the knowledge base (--encoding: every file)"))


def run(args: argparse.Namespace) -> None:
    from hf_sslre.data.aligning.labelling import align_corpus
    from hf_sslre.data.writing import write_rows

    rows = align_corpus(
        args.corpus,
        args.kb,
        entities=args.entities,
        negative_ratio=args.negative_ratio,
        negative_label=args.negative_label,
        ignore_case=args.ignore_case,
        language=args.language,
        lines=args.lines,
        seed=args.seed,
        text_column=args.text_column,
        columns=dict(args.column),
        sheet=args.sheet,
        encoding=args.encoding,
        skip_invalid=args.skip_invalid,
        invalid_folder=options.folder_beside(args.output),
    )
    write_rows(rows, args.output, args.overwrite)
