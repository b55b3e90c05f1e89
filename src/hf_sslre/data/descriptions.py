"""Relation descriptions: for each label, one sentence that states the relation between {head} and {tail}."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hf_sslre.data.rows import brief
from hf_sslre.data.writing import StrPath
from hf_sslre.errors import SSLREError

_SHIPPED = Path(__file__).with_name("shipped_descriptions")
SHIPPED_NAMES = ("nyt10m", "semeval")
_SLOT = re.compile(r"\{(head|tail)\}")


def load_descriptions(source: StrPath | Mapping[str, str]) -> dict[str, str]:
    """Check descriptions from a JSON file or a mapping, or load the shipped ones: "nyt10m" or "semeval"."""
    if isinstance(source, Mapping):
        return _checked(source, "descriptions")
    path = Path(source)
    if not path.is_file() and source in SHIPPED_NAMES:
        path = _SHIPPED / f"{source}.json"
    try:
        given = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise SSLREError(f"{source}: {error.strerror}; name a JSON file or one of {', '.join(SHIPPED_NAMES)}") from None
    except (ValueError, RecursionError) as error:
        raise SSLREError(f"{source}: not a JSON object of descriptions: {error}") from None
    return _checked(given, str(source))


def fill_description(description: str, head: str, tail: str) -> str:
    """Put the names in. Braces anywhere else, in the names too, stay text."""
    return _SLOT.sub(lambda slot: head if slot[1] == "head" else tail, description)


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for label, sentence in members:
        if found.setdefault(label, sentence) != sentence:
            raise ValueError(f"{brief(label)} is described twice")
    return found


def _checked(given: Any, origin: str) -> dict[str, str]:
    if not isinstance(given, Mapping) or not given:
        raise SSLREError(f'{origin}: expected an object such as {{"born_in": "{{head}} was born in {{tail}}."}}')
    for label, sentence in given.items():
        if not isinstance(sentence, str) or set(_SLOT.findall(sentence)) != {"head", "tail"}:
            raise SSLREError(
                f"{origin}: field {brief(label)}: expected a sentence with {{head}} and {{tail}}, not {brief(sentence)}"
            )
    return {str(label).strip(): sentence.strip() for label, sentence in given.items()}
