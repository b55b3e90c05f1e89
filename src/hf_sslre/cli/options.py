"""Options that several commands share."""

import argparse
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from hf_sslre.data.reading import FORMAT_NAMES, OFFSETS
from hf_sslre.data.writing import is_stream
from hf_sslre.errors import SSLREError

ROWS_HELP = "a file in any known format, - for standard input, or a data set such as nyt10m, nyt10m:test or owner/name"
_OUTPUTS = ("output", "curve", "validation_output")
# What commands read from the folder of a model or an audit.
_READ_IN_FOLDERS = ("*config.json", "tokenizer.json", "*.safetensors", "*.onnx", "scores.jsonl", "summary.json")


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading files (by default, recognised from the content)")
    group.add_argument("--format", choices=FORMAT_NAMES, type=str.lower, metavar="NAME", help="one of %(choices)s")
    add_table_options(group)
    group.add_argument("--subset", metavar="NAME", help="the config of a data set on the Hub")
    group.add_argument("--offsets", choices=OFFSETS, metavar="UNIT", help="what offsets count: %(choices)s")
    group.add_argument(
        "--add-negatives", action="store_true", help="where a format lists entities, add their unrelated pairs"
    )
    group.add_argument("--skip-invalid", action="store_true", help="write unreadable rows aside, and go on")


def add_column_option(group: Any, name: str, meaning: str) -> None:
    options = {"action": "append", "default": [], "type": _role_and_column, "metavar": "ROLE=NAME"}
    group.add_argument(name, help=f"{meaning}; may be repeated", **options)


def add_table_options(group: Any) -> None:
    add_column_option(group, "--column", "the column that holds text, relation, head, head_start, head_id, tail, ...")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of an Excel workbook")
    group.add_argument("--encoding", metavar="NAME", help="the text encoding (default: UTF-8)")


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments for `read_rows` and `load_relations`: those that the user gave."""
    options = {
        "format": args.format,
        "columns": dict(args.column),
        "offsets": args.offsets,
        "sheet": args.sheet,
        "subset": args.subset,
        "encoding": args.encoding,
        "add_negatives": args.add_negatives,
        "negative_label": getattr(args, "negative_label", None),
        "skip_invalid": args.skip_invalid,
        "invalid_folder": args.skip_invalid and folder_beside(getattr(args, "output", None)),
    }
    return {name: value for name, value in options.items() if value}


def add_output_options(parser: argparse.ArgumentParser, folder: bool = False) -> None:
    """--output and --overwrite. A folder is required; a file defaults to standard output."""
    if folder:
        parser.add_argument("--output", required=True, metavar="DIR", help="the folder to write")
    else:
        parser.add_argument("--output", metavar="FILE", help="the file to write (default: standard output)")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier output")


def add_negative_label_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--negative-label",
        metavar="LABEL",
        help="the label that means 'no relation' (default: a usual spelling, such as NA, Other or no_relation)",
    )


def add_lines_option(parser: Any) -> None:
    parser.add_argument("--lines", action="store_true", help="the text has one sentence a line: split nothing else")


def add_llm_options(parser: argparse.ArgumentParser, purpose: str) -> None:
    group = parser.add_argument_group(f"an LLM, {purpose} (its key, if any, is read from OPENAI_API_KEY)")
    group.add_argument("--llm", metavar="URL", help="an OpenAI-compatible endpoint, such as http://localhost:8000/v1")
    group.add_argument("--llm-model", metavar="NAME", help="the model's name there")
    group.add_argument("--llm-max-requests", type=int, metavar="N", help="default: 1000; 0 only counts them")
    group.add_argument("--llm-max-tokens", type=int, metavar="N", help="in one reply (default: 4000)")
    group.add_argument("--llm-concurrency", type=int, metavar="N", help="requests at once (default: 4)")
    group.add_argument("--llm-timeout", type=float, metavar="SECONDS", help="for one request (default: 120)")


def llm_from(args: argparse.Namespace, schema: Any = None) -> Any:
    """The `LLM` that the options name, or None."""
    given = {name[4:]: value for name, value in vars(args).items() if name.startswith("llm_") and value is not None}
    if args.llm is None and not given:
        return None
    if args.llm is None or "model" not in given:
        raise SSLREError("an LLM needs both --llm URL and --llm-model NAME")
    from hf_sslre.selection.sources.llm import LLM

    return LLM(args.llm, schema=schema, **given)


def add_seed_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for random choices (default: %(default)s)")


def refuse_output_as_input(args: argparse.Namespace) -> None:
    """Refuse an output file that the same command reads, or writes twice, under whatever path."""
    outputs = {f"--{name.replace('_', '-')}": vars(args).get(name) for name in _OUTPUTS}
    given = (value for name, value in vars(args).items() if name not in _OUTPUTS)
    words = [word for value in given for word in (value if isinstance(value, list) else [value]) if type(word) is str]
    taken: dict[str, str] = {}
    for option, output in outputs.items():
        if not output or output == "-" or is_stream(output):
            continue
        if (first := taken.setdefault(os.path.realpath(output), option)) != option:
            raise SSLREError(f"{first} and {option} both name {output}: choose another name")
        if Path(output).is_file() and any(_reads(word, Path(output)) for word in words):
            raise SSLREError(f"{output} is an input of this command, and {option} would replace it: name another file")


def _reads(word: str, file: Path) -> bool:
    with suppress(OSError, ValueError):  # Most words name no file.
        if word == "-":
            return os.path.samestat(os.fstat(0), file.stat())
        return file.samefile(word) or (file.resolve().parent.samefile(word) and any(map(file.match, _READ_IN_FOLDERS)))
    return False


def _role_and_column(given: str) -> tuple[str, str]:
    role, equals, name = given.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected ROLE=NAME, such as text=Sentence, not {given!r}")
    return role.strip().lower().replace("-", "_"), name.strip()


def folder_beside(output: str | None) -> str:
    """Where skipped rows go."""
    return str(Path(output).parent) if output and not is_stream(output) else "."
