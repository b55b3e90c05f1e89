"""FewRel: an object from label to rows, whose entities are [name, id, [token numbers of each mention]]."""

from typing import Any

from hf_sslre.data.reading.containers.record import Keyed
from hf_sslre.data.reading.formats.base import Format
from hf_sslre.data.reading.formats.cells import list_in, name_in, offset_in, relation_in
from hf_sslre.data.reading.passage import Mention, Passage, Span, closest_pair
from hf_sslre.data.rows import FieldError, brief


class FewRel(Format):
    offsets = "tokens"
    offsets_are_fixed = True

    def fits(self) -> bool:
        record = self.sample[0].value if isinstance(self.sample[0], Keyed) else self.sample[0]
        return isinstance(record, dict) and _is_entity(record.get("h"))

    def parse(self, record: Any) -> Passage:
        fields = record.value if isinstance(record, Keyed) else record
        passage = self.passage(fields, ("h", "t", "relation"))
        spans = closest_pair(_spans(fields.get("h"), "h"), _spans(fields.get("t"), "t"))
        head, tail = (
            Mention(side, name_in(fields[side][0], side), *span, details={"id": fields[side][1]})
            for side, span in zip("ht", spans, strict=True)
        )
        label = record.key if isinstance(record, Keyed) else fields.get("relation")
        passage.pairs.append((head, tail, relation_in(label, "relation")))
        return passage


def _is_entity(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 3 and isinstance(value[2], list) and bool(value[2])


def _spans(entity: Any, side: str) -> list[Span]:
    if not _is_entity(entity):
        raise FieldError(side, f"expected [name, id, [[token numbers]]], not {brief(entity)}")
    spans = []
    for mention in entity[2]:
        numbers = [number for item in list_in(mention, side) if (number := offset_in(item, side)) is not None]
        if not numbers:
            raise FieldError(side, "a mention has no token numbers")
        spans.append((min(numbers), max(numbers) + 1))
    return sorted(spans)
