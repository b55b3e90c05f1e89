"""A text with a list of triples and no offsets: in a column such as `triple_list`, or filed under the text itself."""

from collections.abc import Iterator
from typing import Any

from hf_sslre.data.reading.containers.record import Keyed
from hf_sslre.data.reading.formats.base import Format
from hf_sslre.data.reading.formats.cells import entity_in, list_in, relation_in, structure
from hf_sslre.data.reading.formats.columns import find_column, find_columns, locates
from hf_sslre.data.reading.formats.table import EntityColumns
from hf_sslre.data.reading.passage import Mention, Pair, Passage
from hf_sslre.data.rows import FieldError, brief


class Triples(Format):
    lists_entities = True
    spellings = "triplelist triples triplets spolist facts relations"

    def fits(self) -> bool:
        if isinstance(self.sample[0], Keyed):
            return isinstance(self.sample[0].value, list) and isinstance(self.sample[0].value[0], list)
        return not locates(self.columns, "head") and any(isinstance(item, list | dict) for item in self._examples())

    def prepare(self) -> None:
        super().prepare()
        self._column = find_column(self.names, self.spellings) or "triples"
        self._label_at = self._settle_order()
        keys = dict.fromkeys(key for item in self._examples() if isinstance(item, dict) for key in item)
        self._columns = find_columns(keys, {})
        self._label = self._columns.get("relation", "type")
        self._head, self._tail = EntityColumns(self._columns, "head"), EntityColumns(self._columns, "tail")

    def parse(self, record: Any) -> Passage:
        record = self._as_object(record)
        passage = self.passage(record, (self._column, self.entities_column()))
        entities = {_identity(entity): entity for entity in self.listed_entities(record)}
        for index, triple in enumerate(list_in(record.get(self._column), self._column)):
            head, tail, label = self._pair(triple, f"{self._column}[{index}]")
            head, tail = (entities.setdefault(_identity(entity), entity) for entity in (head, tail))
            passage.pairs.append((head, tail, label))
        passage.entities = list(entities.values())
        return passage

    def entities_column(self) -> str | None:
        return None

    def listed_entities(self, record: dict[str, Any]) -> list[Mention]:
        return []

    def _pair(self, triple: Any, column: str) -> Pair:
        if isinstance(triple, dict):
            head, tail, label = self._head.read(triple), self._tail.read(triple), triple.get(self._label)
            head.column, tail.column = f"{column}.{head.column}", f"{column}.{tail.column}"
        elif isinstance(triple, list | tuple) and len(triple) == 3:
            head, tail = (entity_in(name, column) for index, name in enumerate(triple) if index != self._label_at)
            label = triple[self._label_at]
        else:
            raise FieldError(column, f"expected [head, relation, tail], not {brief(triple)}")
        if (relation := relation_in(label, column)) is None:
            raise FieldError(column, "has no relation")
        return head, tail, relation

    def _as_object(self, record: Any) -> Any:
        return {self.text_column: record.key, self._column: record.value} if isinstance(record, Keyed) else record

    def _examples(self) -> Iterator[Any]:
        column = find_column(self.names, self.spellings)
        for record in self.sample:
            if isinstance(record, dict) and isinstance(triples := structure(record.get(column)), list):
                yield from triples

    def _settle_order(self) -> int:
        """The label is in the middle, unless the texts hold that member and hardly ever another."""
        in_text = {1: 0, 2: 0, 0: 0}
        for record in map(self._as_object, self.sample):
            if isinstance(record, dict) and isinstance(triples := structure(record.get(self._column)), list):
                text = str(record.get(self.text_column)).casefold()
                for triple in triples[:10]:
                    for index, member in enumerate(triple[:3] if isinstance(triple, list) else ()):
                        in_text[index] += not isinstance(member, str) or member.casefold() in text
        rarest = min(in_text, key=in_text.__getitem__)
        return rarest if in_text[rarest] < in_text[1] / 5 else 1


def _identity(entity: Mention) -> tuple[str | None, int | None, int | None]:
    return entity.name, entity.start, entity.end
