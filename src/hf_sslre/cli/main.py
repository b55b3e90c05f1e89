"""Dispatch to a command's module, and turn faults into one line and a non-zero exit."""

import argparse
import importlib
import logging
import os
import sys
from collections.abc import Sequence

from hf_sslre import __version__
from hf_sslre.errors import SSLREError
from hf_sslre.launch import is_first

# Each is a module here with `add_arguments(parser)` and `run(args)`. Only the chosen one is imported.
COMMANDS = {
    "train": "train a relation extractor on noisy labels",
    "evaluate": "score a model on labelled rows",
    "predict": "add a model's prediction to each row",
    "extract": "find triples in raw text",
    "audit": "find wrong labels and write a report",
    "clean": "apply an audit's flags, or your decisions, to the rows",
    "convert": "rewrite a file of any known format as rows",
    "align": "label a corpus from a knowledge base",
    "summary": "count a file's rows, labels, pairs and duplicates",
    "corrupt": "inject label noise, for experiments",
    "study": "compare anomaly detectors on a file with known outliers",
    "export": "write a model for ONNX Runtime",
    "demo": "run the whole road on a small synthetic corpus",
}


def parse(argv: Sequence[str]) -> argparse.Namespace:
    words = [_with_dashes(word) for word in argv]
    parser = argparse.ArgumentParser(prog="hf-sslre", description="Relation extraction from noisy labels.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if words[:1] == [name]:
            module = importlib.import_module(f"hf_sslre.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args, unknown = parser.parse_known_args(words)
    # A command that sets the default `more_options` parses those itself.
    if unknown and "more_options" not in args:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if (place := _value_taken_for_file(words, unknown, args)) is not None:
        return parse([*words[: place - 1], "=".join(words[place - 1 : place + 1]), *words[place + 1 :]])
    args.more_options = unknown
    return args


def main(argv: Sequence[str] | None = None) -> int:
    args = parse(sys.argv[1:] if argv is None else argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("hf_sslre").setLevel(logging.INFO if is_first() else logging.ERROR)
    try:
        args.run(args)
    except BrokenPipeError:
        # The reader left, as `| head` does; keep the interpreter's last flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (SSLREError, OSError) as error:
        print("hf-sslre: error:", " ".join(str(error).splitlines()), file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print("hf-sslre:", str(interrupt) or "interrupted", file=sys.stderr)
        return 130
    return 0


def _value_taken_for_file(words: list[str], unknown: list[str], args: argparse.Namespace) -> int | None:
    """In `train --max-steps 5 FILE`, argparse takes 5 for the file, and leaves FILE over. The place of that 5."""
    values = {place for place, word in enumerate(words, 1) if word in unknown and word[:2] == "--" and "=" not in word}
    left_over = any(word in unknown and word[:1] != "-" and place not in values for place, word in enumerate(words))
    return min((place for place in values if left_over and words[place : place + 1] == [args.train]), default=None)


def _with_dashes(word: str) -> str:
    name, equals, value = word.partition("=")
    return name.replace("_", "-") + equals + value if word.startswith("--") else word
