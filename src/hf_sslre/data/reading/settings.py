"""How a user can steer the reading of a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath

OFFSETS = ("characters", "characters-inclusive", "tokens", "tokens-inclusive")
FORMAT_NAMES = (
    "semeval",
    "fewrel",
    "gids",
    "cotype",
    "spert",
    "triples",
    "tacred",
    "sent",
    "opennre",
    "deepke",
    "table",
)
DEFAULT_NEGATIVE_LABEL = "NA"


@dataclass(frozen=True)
class ReadingOptions:
    """The keyword arguments of `read_rows` and `load_relations`. By default all is recognised from the content."""

    format: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    offsets: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    add_negatives: bool = False
    negative_label: str | None = None
    skip_invalid: bool = False
    invalid_folder: StrPath = "."

    def __post_init__(self) -> None:
        for option, given, known in (("format", self.format, FORMAT_NAMES), ("offsets", self.offsets, OFFSETS)):
            if given not in (None, *known):
                raise SSLREError(f"{option} is {given!r}; choose from {', '.join(known)}")
