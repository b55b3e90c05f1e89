"""hf-sslre demo"""

import argparse

from hf_sslre.cli.options import add_output_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_options(parser, folder=True)
    parser.add_argument("--encoder", metavar="NAME", help="default: MiniLM-L6")


def run(args: argparse.Namespace) -> None:
    from hf_sslre.demo import run_demo

    for text in run_demo(args.output, args.encoder, args.overwrite):
        print(text, flush=True)
