"""hf-sslre audit"""

import argparse
from dataclasses import fields
from pathlib import Path

from hf_sslre.audit.anomaly.choices import DETECTORS, INPUTS, REPRESENTATIONS, LabelFree
from hf_sslre.cli import options
from hf_sslre.errors import SSLREError
from hf_sslre.launch import is_first

TAKES_SETTINGS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=options.ROWS_HELP)
    options.add_output_options(parser, folder=True)
    parser.add_argument("--encoder", metavar="NAME", help="the pretrained encoder to start from")
    parser.add_argument("--model", metavar="MODEL", help="judge with this trained model instead")
    parser.add_argument(
        "--descriptions", "--schema", metavar="FILE", help="JSON: a sentence with {head} and {tail} for each label"
    )
    parser.add_argument("--review", type=int, metavar="N", help="write the N rows most worth checking to review.jsonl")
    parser.add_argument(
        "--checked", action="append", metavar="FILE", help="checked rows, or the report's decisions; repeatable"
    )
    options.add_negative_label_option(parser)
    parser.add_argument("--seed", type=int, default=42, metavar="N", help="for random choices (default: %(default)s)")
    group = parser.add_argument_group("without labels (needs the anomaly extra)")
    group.add_argument("--label-free", action="store_true", help="flag the most unusual rows, whatever their labels")
    for name, known in [("representation", REPRESENTATIONS), ("input", INPUTS), ("detector", DETECTORS)]:
        default = getattr(LabelFree, name)
        group.add_argument(f"--{name}", metavar="NAME", help=f"{', '.join(known)} (default: {default})")
    group.add_argument("--flag-share", type=float, metavar="SHARE", help=f"default: {LabelFree.flag_share}")
    group.add_argument("--cache-dir", metavar="DIR", help="keep the pretrained vectors there, for a second audit")
    options.add_llm_options(parser, "to judge the most doubtful labels")
    options.add_reading_options(parser)
    parser.epilog = "Any field of SSLRETrainingArguments is an option too, as in `train`."


def run(args: argparse.Namespace) -> None:
    settings = {field.name: value for field in fields(LabelFree) if (value := getattr(args, field.name)) is not None}
    if settings and not args.label_free:
        raise SSLREError(f"--{next(iter(settings)).replace('_', '-')} applies only with --label-free")

    from hf_sslre.audit.folder import REPORT
    from hf_sslre.audit.labels import run_audit
    from hf_sslre.audit.summary import format_summary
    from hf_sslre.cli.settings import settings_parser, training_arguments
    from hf_sslre.review.exporting import REVIEW

    names = ("output", "overwrite", "encoder", "model", "descriptions", "review", "checked", "negative_label")
    given = options.reading_options(args) | {name: getattr(args, name) for name in names}
    if llm := options.llm_from(args, args.descriptions):
        given["sources"] = [llm]
    if args.label_free:
        defaults = vars(settings_parser().parse_args([]))
        changed = {name: getattr(args, name) for name, value in defaults.items() if getattr(args, name) != value}
        audit = run_audit(args.file, label_free=LabelFree(**settings), **given | changed)
    else:
        audit = run_audit(args.file, args=training_arguments(args, output_dir=args.output), **given)
    if is_first():
        print(format_summary(audit.summary))
        print(f"The report is {Path(args.output, REPORT)}")
        if args.review:
            print(f"Correct `relation` in {Path(args.output, REVIEW)}, or its spreadsheet, and give it to --checked.")
