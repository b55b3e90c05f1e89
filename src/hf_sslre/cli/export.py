"""hf-sslre export"""

import argparse

from hf_sslre.cli.options import add_output_options, add_reading_options, reading_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a folder from train, or a name on the Hub")
    add_output_options(parser, folder=True)
    parser.add_argument(
        "--precision",
        choices=["fp32", "int8"],
        type=str.lower,
        default="fp32",
        help="int8 is faster on a CPU, and moves the scores a little (default: fp32)",
    )
    parser.add_argument(
        "--distil", metavar="FILE", help="export a model with fewer layers, trained on these rows' pairs"
    )
    parser.add_argument("--layers", type=int, metavar="N", help="that model's layers (default: half)")
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from hf_sslre.data.reading import read_rows
    from hf_sslre.inference.onnx_export import export_onnx

    rows = read_rows(args.distil, **reading_options(args)) if args.distil else None
    export_onnx(args.model, args.output, args.precision, args.overwrite, distil_on=rows, layers=args.layers)
