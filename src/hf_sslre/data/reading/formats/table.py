"""Any table with one pair a row. Entities come as offsets, names or tags in the text."""

import logging
from collections.abc import Mapping
from typing import Any

from hf_sslre.data.reading.containers.record import Keyed
from hf_sslre.data.reading.formats.base import Format
from hf_sslre.data.reading.formats.cells import entity_in, relation_in, set_part
from hf_sslre.data.reading.formats.columns import Columns, listed, locates
from hf_sslre.data.reading.formats.tags import has_role_tags, has_tags, untag
from hf_sslre.data.reading.passage import Mention, Passage, folded
from hf_sslre.data.rows import FieldError, brief
from hf_sslre.errors import SSLREError

logger = logging.getLogger(__name__)
_SIDES = ("head", "tail")


class EntityColumns:
    """The columns that describe the head, or the tail."""

    def __init__(self, columns: Columns, side: str) -> None:
        self._side = side
        self._whole = columns.get(side)
        self._parts = {role.removeprefix(f"{side}_"): name for role, name in columns.items() if f"{side}_" in role}

    def read(self, record: Mapping[str, Any]) -> Mention:
        mention = entity_in(record.get(self._whole), self._whole) if self._whole else Mention(self._side)
        for part, column in self._parts.items():
            set_part(mention, part, record.get(column), column)
        return mention


class Table(Format):
    def fits(self) -> bool:
        return True

    def prepare(self) -> None:
        super().prepare()
        self._refuse_other_shapes()
        self._name_headerless_columns()
        if "text" not in self.columns and "tokens" not in self.columns:
            raise SSLREError(self._no_text())
        self._tagged = self.expects_tags()
        if self._tagged:
            self.offsets, self.offsets_are_fixed = "characters", True
        elif not self._has_entity_columns():
            raise SSLREError(
                f"no head and tail among the columns {listed(self.names)}, and no tags such as <e1>..</e1> in the "
                "text: name them with --column head=NAME --column tail=NAME"
            )
        self._relation = self.columns.get("relation", "relation" if "relation" not in self.chosen else "")
        self._head, self._tail = (EntityColumns(self.columns, side) for side in _SIDES)
        self._used = {name for role, name in self.columns.items() if role != "tokens"} | {self._relation}
        if "relation" not in self.columns and (unused := [name for name in self.names if name not in self._used]):
            logger.info(
                "The rows are unlabelled. If one of %s is the label, give --column relation=NAME", listed(unused)
            )

    def parse(self, record: Any) -> Passage:
        passage = self.passage(record, self._used)
        head, tail = self._head.read(record), self._tail.read(record)
        if self._tagged:
            passage.text, *tagged = untag(passage.text.strip(), self.text_column)
            head, tail = _agreed(tagged[0], head), _agreed(tagged[1], tail)
        passage.pairs.append((head, tail, relation_in(record.get(self._relation), self._relation)))
        return passage

    def expects_tags(self) -> bool:
        texts = [text for record in self.sample[:20] if isinstance(text := _get(record, self.text_column), str)]
        return 2 * sum(map(has_role_tags if self._has_entity_columns() else has_tags, texts)) > len(texts)

    def _no_text(self) -> str:
        if not all(str(name).isdigit() for name in self.names):
            return f"no column of text among {listed(self.names)}: name it with --column text=NAME"
        first = listed(self.sample[0].values() if isinstance(self.sample[0], dict) else [self.sample[0]])
        return (
            f"not a known format: it starts with {first}, which is neither JSON nor a header with a column of text; "
            "for a table, say which column is which by name or number, as in --column text=1"
        )

    def _has_entity_columns(self) -> bool:
        return all(locates(self.columns, side) for side in _SIDES)

    def _refuse_other_shapes(self) -> None:
        if keys := dict.fromkeys(record.key for record in self.sample if isinstance(record, Keyed)):
            raise SSLREError(f"holds lists under {listed(keys)}: expected one list of rows")
        if not self.names:
            raise SSLREError(f"row 1: expected an object with a text, a head and a tail, not {brief(self.sample[0])}")

    def _name_headerless_columns(self) -> None:
        """A tagged sentence, alone or beside its label, needs no header."""
        if self.names in (["1"], ["1", "2"]) and not self.chosen:
            for name in self.names:
                if has_tags(str(self.first_value(name))):
                    self.text_column = name
                    others = [other for other in self.names if other != name]
                    self.columns = dict(zip(("text", "relation"), (name, *others), strict=False))


def _get(record: Any, column: str) -> Any:
    return record.get(column) if isinstance(record, dict) else None


def _agreed(tagged: Mention, from_columns: Mention) -> Mention:
    if from_columns.name is not None and folded(from_columns.name) != folded(tagged.name or ""):
        raise FieldError(from_columns.column, f"is {brief(from_columns.name)}, but {brief(tagged.name)} is tagged")
    tagged.details |= from_columns.details
    return tagged
