"""What a format provides."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from hf_sslre.data.reading.containers.record import Keyed
from hf_sslre.data.reading.formats.cells import text_in, tokens_in
from hf_sslre.data.reading.formats.columns import check_chosen_columns, find_columns
from hf_sslre.data.reading.passage import Passage
from hf_sslre.data.rows import brief
from hf_sslre.errors import SSLREError

_OWN_COLUMNS = ("text", "h", "t", "relation")


class Format(ABC):
    """Made for one file, from a sample of its first records and the columns that the user chose."""

    # How the format usually counts. The file's own evidence overrules it, unless the way is part of the format.
    offsets: str | None = None
    offsets_are_fixed = False
    lists_entities = False

    def __init__(self, sample: Sequence[Any], chosen: Mapping[str, str]) -> None:
        self.sample = sample
        self.chosen = chosen
        self.names = column_names(sample)
        self.columns = find_columns(self.names, chosen)
        self.text_column = self.columns.get("text") or self.columns.get("tokens") or "text"

    @abstractmethod
    def fits(self) -> bool:
        """Whether the sample looks like this format."""

    @abstractmethod
    def parse(self, record: Any) -> Passage: ...

    def prepare(self) -> None:
        """Called once the format is chosen: settle what holds for the whole file, or refuse the file."""
        check_chosen_columns(self.names, self.chosen)

    def first_value(self, column: str | None) -> Any:
        values = (record.get(column) for record in self.sample if isinstance(record, Mapping))
        return next((value for value in values if value), None)

    def passage(self, record: Any, used: Collection[str | None]) -> Passage:
        """The record's text and the columns that pass through, for `parse` to add the pairs."""
        if not isinstance(record, dict):
            raise SSLREError(f"expected an object with a text, not {brief(record)}")
        text, tokens = text_in(record.get(self.text_column), self.text_column)
        if tokens is None and isinstance(listed := record.get(self.columns.get("tokens")), list):
            tokens = tokens_in(listed, self.columns["tokens"])
        return Passage(text, [], other_columns(record, self.text_column, used), tokens)


def other_columns(record: Mapping[str, Any], text_column: str, used: Collection[str | None] = ()) -> dict[str, Any]:
    """The columns that pass through. One whose name a row needs for itself is renamed."""
    return {
        f"original_{name}" if name in _OWN_COLUMNS else name: value
        for name, value in record.items()
        if name not in used and name != text_column
    }


def column_names(sample: Sequence[Any]) -> list[str]:
    records = (record.value if isinstance(record, Keyed) else record for record in sample)
    return list(dict.fromkeys(name for record in records if isinstance(record, Mapping) for name in record))
