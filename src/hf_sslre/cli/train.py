"""hf-sslre train"""

import argparse

from hf_sslre.cli.options import add_negative_label_option, add_output_options, add_reading_options, reading_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("train", metavar="TRAIN", help="a file of rows, or the name of a standard data set")
    add_output_options(parser, folder=True)
    parser.add_argument("--resume", action="store_true", help="go on from the last saved point in the output folder")
    parser.add_argument("--eval", metavar="FILE", help="clean rows, to score each epoch and to calibrate the scores")
    parser.add_argument("--unlabelled", "--unlabeled", metavar="FILE", help="more rows, to use without labels")
    parser.add_argument("--encoder", metavar="NAME", help="default: MiniLM-L6 on a CPU, RoBERTa-base on a GPU")
    parser.add_argument("--method", choices=["sslre", "paper", "supervised"], default="sslre", help="default: sslre")
    parser.add_argument("--descriptions", metavar="FILE", help="a JSON object, label to sentence; or nyt10m, semeval")
    parser.add_argument("--seed", type=int, default=42, metavar="N", help="default: 42")
    add_negative_label_option(parser)
    add_reading_options(parser)
    parser.epilog = "Any field of SSLRETrainingArguments is an option too: --num-train-epochs 4, --mixup false."
    parser.set_defaults(more_options=[])


def run(args: argparse.Namespace) -> None:
    from hf_sslre.training.files import parse_settings, train_from_files

    known = {"output_dir": args.output, "method": args.method, "seed": args.seed}
    interval = "steps" if any(word.startswith("--eval-steps") for word in args.more_options) else "epoch"
    train_from_files(
        args.train,
        parse_settings(args.more_options, **known, eval_strategy=interval if args.eval else "no"),
        eval_file=args.eval,
        unlabelled_file=args.unlabelled,
        encoder=args.encoder,
        descriptions=args.descriptions,
        negative_label=args.negative_label,
        resume=args.resume,
        overwrite=args.overwrite,
        reading=reading_options(args),
    )
