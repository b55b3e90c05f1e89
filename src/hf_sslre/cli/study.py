"""hf-sslre study"""

import argparse
from dataclasses import fields

from hf_sslre.audit.anomaly import choices
from hf_sslre.cli.options import add_output_options, add_reading_options, reading_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the rows to fit on")
    parser.add_argument("--test", metavar="FILE", help="the rows to score (default: FILE itself)")
    add_output_options(parser, folder=True)
    outliers = parser.add_mutually_exclusive_group(required=True)
    outliers.add_argument("--outlier-label", metavar="LABEL", help="rows with this label are the outliers")
    outliers.add_argument("--outlier-column", metavar="COLUMN", help="a column that is true for the outliers")
    grid = parser.add_argument_group("the grid")
    for name, known in [("representations", choices.REPRESENTATIONS), ("detectors", choices.DETECTORS)]:
        grid.add_argument(f"--{name}", nargs="+", metavar="NAME", help=f"{', '.join(known)} (default: all)")
    grid.add_argument("--encoders", nargs="+", metavar="NAME", help=f"default: {choices.DEFAULT_ENCODER}")
    grid.add_argument("--replications", type=int, metavar="N", help="runs of every pair (default: 5)")
    grid.add_argument("--final-replications", type=int, metavar="N", help="runs of the ten best (default: 20)")
    grid.add_argument("--epochs", type=int, metavar="N", help=f"of each autoencoder (default: {choices.EPOCHS})")
    grid.add_argument("--fit-rows", type=int, metavar="N", help=f"fit on at most N (default: {choices.FIT_ROWS})")
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from hf_sslre.audit.anomaly.study import StudyPlan, run_study
    from hf_sslre.audit.anomaly.study_output import format_study
    from hf_sslre.data.reading import read_rows

    given = {field.name: getattr(args, field.name) for field in fields(StudyPlan)}
    plan = StudyPlan(**{name: value for name, value in given.items() if value is not None})
    train = list(read_rows(args.file, **reading_options(args)))
    test = list(read_rows(args.test, **reading_options(args))) if args.test else None
    print(format_study(run_study(train, test, plan, args.output, args.overwrite)))
