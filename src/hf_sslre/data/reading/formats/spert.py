"""SpERT's JSON, as for CoNLL04 and SciERC: `entities` with offsets, and `relations` that point into that list."""

from typing import Any

from hf_sslre.data.reading.formats.base import Format
from hf_sslre.data.reading.formats.cells import entity_in, list_in, object_in, relation_in
from hf_sslre.data.reading.formats.columns import find_column, locates
from hf_sslre.data.reading.passage import Mention, Passage
from hf_sslre.data.rows import FieldError, brief


class Spert(Format):
    lists_entities = True

    def fits(self) -> bool:
        return {"entities", "relations"}.issubset(self.names) and not locates(self.columns, "head")

    def prepare(self) -> None:
        super().prepare()
        self.offsets = None if "text" in self.columns else "tokens"

    def parse(self, record: Any) -> Passage:
        passage = self.passage(record, ("entities", "relations"))
        listed = list_in(record.get("entities"), "entities")
        passage.entities = [entity_in(entity, f"entities[{index}]") for index, entity in enumerate(listed)]
        entities = _by_pointer(passage.entities)
        for index, given in enumerate(list_in(record.get("relations"), "relations")):
            column = f"relations[{index}]"
            relation = object_in(given, column)
            head, tail = (_pointed_at(entities, relation.get(side), f"{column}.{side}") for side in ("head", "tail"))
            label = relation_in(relation.get(find_column(relation, "type relation label") or ""), column)
            if label is None:
                raise FieldError(f"{column}.type", "is missing")
            passage.pairs.append((head, tail, label))
        return passage


def _by_pointer(entities: list[Mention]) -> dict[str, Mention]:
    """Annotation tools point by id instead. Such an id holds only inside its record, so it must not key a bag."""
    if all("id" in entity.details for entity in entities):
        return {str(entity.details.pop("id")): entity for entity in entities}
    return {str(index): entity for index, entity in enumerate(entities)}


def _pointed_at(entities: dict[str, Mention], pointer: Any, column: str) -> Mention:
    if str(pointer) not in entities:
        raise FieldError(column, f"{brief(pointer)} points at none of the {len(entities)} entities")
    return entities[str(pointer)]
