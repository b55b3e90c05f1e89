"""hf-sslre label"""

import argparse
from collections.abc import Iterator

from hf_sslre.cli import options
from hf_sslre.data.rows import Row


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help="rows in any known format, or raw text; - for standard input")
    parser.add_argument(
        "--schema", "--descriptions", required=True, metavar="FILE", help="JSON: a sentence for each relation"
    )
    options.add_output_options(parser)
    parser.add_argument("--negative-label", metavar="LABEL", help="the label of unrelated pairs (default: NA)")
    parser.add_argument("--checked", action="append", metavar="FILE", help="rows that a person has checked; repeatable")
    group = parser.add_argument_group("sources (default: entailment)")
    group.add_argument("--rules", metavar="FILE", help="a table or JSON: label, pattern, and perhaps head and tail")
    group.add_argument("--kb", metavar="FILE", help="a table of head, relation and tail, or N-Triples or Turtle")
    options.add_column_option(group, "--kb-column", "the column of that table that holds head, relation or tail")
    group.add_argument("--entailment", action="store_true", default=None, help="use it beside the other sources")
    group.add_argument("--entailment-model", metavar="NAME", help="an NLI model (default: a DeBERTa-v3-xsmall)")
    options.add_llm_options(parser, "as a source")
    group = parser.add_argument_group("raw text (default: the knowledge base's names, else dslim/bert-base-NER)")
    group.add_argument(
        "--names", "--entities", metavar="FILE", help="your own names, one a line, or a table: id, name, aliases, type"
    )
    group.add_argument("--ignore-case", action="store_true", help="match names in any letter case")
    group.add_argument("--ner", metavar="NAME", help="a token-classification model")
    group.add_argument("--entity-types", metavar="A,B", help="pair only entities of these types, such as PER,ORG,LOC")
    group.add_argument("--language", default="en", metavar="CODE", help="for splitting sentences (default: en)")
    group.add_argument("--text-column", metavar="NAME", help="a table's column of text")
    options.add_lines_option(group)
    options.add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from hf_sslre.data.writing import write_rows
    from hf_sslre.labelling.voting import label_rows

    names = "rules kb entailment entailment_model checked names ner entity_types ignore_case language lines text_column"
    given = {name: vars(args)[name] for name in names.split() if vars(args)[name] is not None}
    given |= options.reading_options(args) | {"llm": options.llm_from(args), "kb_columns": dict(args.kb_column)}

    def rows() -> Iterator[Row]:  # The output is claimed before the slow work begins.
        yield from label_rows(args.input, args.schema, **given)

    write_rows(rows(), args.output, args.overwrite)
