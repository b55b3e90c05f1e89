"""CoType's JSON lines: `sentText`, `relationMentions` by name, and `entityMentions`."""

from typing import Any

from hf_sslre.data.reading.formats.cells import entity_in, list_in
from hf_sslre.data.reading.formats.triples import Triples
from hf_sslre.data.reading.passage import Mention


class CoType(Triples):
    spellings = "relationmentions"

    def fits(self) -> bool:
        return "relationMentions" in self.names

    def entities_column(self) -> str:
        return "entityMentions"

    def listed_entities(self, record: dict[str, Any]) -> list[Mention]:
        listed = list_in(record.get("entityMentions") or [], "entityMentions")
        entities = [entity_in(entity, f"entityMentions[{index}]") for index, entity in enumerate(listed)]
        for entity in entities:
            entity.start = entity.end = None  # `start` is the mention's rank in the list, not an offset.
        return entities
