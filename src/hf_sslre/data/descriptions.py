"""Relation descriptions: for each label, one sentence that states the relation between {head} and {tail}."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hf_sslre.data.reading.sources import load_object
from hf_sslre.data.rows import brief
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath

_SHIPPED = Path(__file__).with_name("shipped_descriptions")
SHIPPED_NAMES = ("nyt10m", "semeval")
_SLOT = re.compile(r"\{(head|tail)\}")


def load_descriptions(source: StrPath | Mapping[str, str]) -> dict[str, str]:
    """Check descriptions from a JSON file or a mapping, or load the shipped ones: "nyt10m" or "semeval"."""
    if isinstance(source, Mapping):
        return _checked(source, "descriptions")
    shipped = source in SHIPPED_NAMES and not Path(source).is_file()
    return _checked(load_object(_SHIPPED / f"{source}.json" if shipped else source), str(source))


def fill_description(description: str, head: str, tail: str) -> str:
    """Put the names in. Braces anywhere else, in the names too, stay text."""
    return _SLOT.sub(lambda slot: head if slot[1] == "head" else tail, description)


def _checked(given: Mapping[str, Any], origin: str) -> dict[str, str]:
    if not given:
        raise SSLREError(f'{origin}: expected an object such as {{"born_in": "{{head}} was born in {{tail}}."}}')
    for label, sentence in given.items():
        if not isinstance(sentence, str) or set(_SLOT.findall(sentence)) != {"head", "tail"}:
            raise SSLREError(
                f"{origin}: field {brief(label)}: expected a sentence with {{head}} and {{tail}}, not {brief(sentence)}"
            )
    return {str(label).strip(): sentence.strip() for label, sentence in given.items()}
