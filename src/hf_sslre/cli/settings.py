"""Every field of `SSLRETrainingArguments` as an option."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from itertools import pairwise
from pathlib import Path
from typing import Any

from transformers import HfArgumentParser

from hf_sslre.errors import SSLREError
from hf_sslre.training.arguments import SSLRETrainingArguments


def settings_parser() -> argparse.ArgumentParser:
    return HfArgumentParser(SSLRETrainingArguments, add_help=False)


def with_flag_values(words: list[str]) -> list[str]:
    """A flag takes an optional value, so in `--bf16 FILE` it would take the file."""
    flags = {f"--{field.name.replace('_', '-')}" for field in fields(SSLRETrainingArguments) if field.type is bool}
    return [
        f"{word}=true" if word in flags and Path(following).is_file() else word
        for word, following in pairwise([*words, ""])
    ]


def training_arguments(args: argparse.Namespace, **overrides: Any) -> SSLRETrainingArguments:
    given = {field.name: getattr(args, field.name) for field in fields(SSLRETrainingArguments) if field.init}
    with as_user_error():
        return SSLRETrainingArguments(**given | overrides)


@contextmanager
def as_user_error() -> Iterator[None]:
    """Transformers raises these for settings that contradict each other or need a package that is missing."""
    try:
        yield
    except (ValueError, ImportError, RuntimeError) as error:
        raise SSLREError(str(error)) from error
