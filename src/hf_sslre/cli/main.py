"""Dispatch to a command's module, and turn faults into one line and a non-zero exit."""

import argparse
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from hf_sslre import __version__
from hf_sslre.cli.allocator import reuse_freed_memory
from hf_sslre.cli.options import refuse_output_as_input
from hf_sslre.errors import SSLREError
from hf_sslre.launch import is_first, is_one_of_several

# Each is a module here with `add_arguments(parser)` and `run(args)`. Only the chosen one is imported.
COMMANDS = {
    "label": "label text or pairs from a schema, rules, a knowledge base or an LLM",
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


class _SettingsParser(argparse.ArgumentParser):
    """For a command that takes the training arguments, whose usage would fill the screen."""

    def error(self, message: str) -> NoReturn:
        raise SSLREError(message)


def parse(argv: Sequence[str]) -> argparse.Namespace:
    words = [_with_dashes(word) for word in argv]
    if not words or words[0] not in COMMANDS:
        parser = argparse.ArgumentParser(prog="hf-sslre", description="Relation extraction from noisy labels.")
        parser.add_argument("--version", action="version", version=__version__)
        commands = parser.add_subparsers(required=True, metavar="COMMAND")
        for name, summary in COMMANDS.items():
            commands.add_parser(name, help=summary)
        return parser.parse_args(words)  # Prints the help, the version or an error, and exits.
    name, *words = words
    module = importlib.import_module(f"hf_sslre.cli.{name}")
    options: dict[str, Any] = {"prog": f"hf-sslre {name}", "description": COMMANDS[name], "allow_abbrev": False}
    if getattr(module, "TAKES_SETTINGS", False) and words and not {"-h", "--help"} & set(words):
        from hf_sslre.cli.settings import settings_parser, with_flag_values

        parser = _SettingsParser(parents=[settings_parser()], conflict_handler="resolve", **options)
        words = with_flag_values(words)
    else:
        parser = argparse.ArgumentParser(**options)
    module.add_arguments(parser)
    parser.set_defaults(run=module.run)
    return parser.parse_args(words)


def main(argv: Sequence[str] | None = None) -> int:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("hf_sslre").setLevel(logging.INFO if is_first() else logging.ERROR)
    try:
        args = parse(sys.argv[1:] if argv is None else argv)
        refuse_output_as_input(args)
        reuse_freed_memory()
        args.run(args)
        if is_one_of_several():
            from hf_sslre.distributed import end_process_group

            end_process_group()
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


def _with_dashes(word: str) -> str:
    name, equals, value = word.partition("=")
    return name.replace("_", "-") + equals + value if word.startswith("--") else word
