"""Small JSON files that map labels to something."""

import json
from pathlib import Path
from typing import Any

from hf_sslre.data.rows import brief
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath


def load_object(path: StrPath) -> dict[str, Any]:
    try:
        given = json.loads(Path(path).read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise SSLREError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise SSLREError(f"{path}: not valid JSON: {error}") from None
    if not isinstance(given, dict):
        raise SSLREError(f"{path}: expected a JSON object with labels as keys, not {brief(given)}")
    return given


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in members:
        if found.setdefault(key, value) != value:
            raise ValueError(f"the key {brief(key)} has two values")
    return found
