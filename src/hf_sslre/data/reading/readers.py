"""The two shapes of record that every format comes down to: one pair, or a text with its entities and relations."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from hf_sslre.data.reading.fields import (
    EntityColumns,
    check_chosen_columns,
    entity_in,
    find_column,
    find_columns,
    list_in,
    listed,
    locates,
    relation_in,
    structure,
    text_in,
)
from hf_sslre.data.reading.placing import Document, Mention, Pair
from hf_sslre.data.reading.sources import Keyed
from hf_sslre.data.reading.tags import has_role_tags, has_tags, untag
from hf_sslre.data.rows import FieldError, brief
from hf_sslre.errors import SSLREError
from hf_sslre.model.spans_sslre import folded

logger = logging.getLogger(__name__)

_SIDES = ("head", "tail")
_RELATIONS = "relationmentions triplelist triples triplets spolist facts relations"
_ENTITIES = "entitymentions entities"


class Sample:
    """A file's first records, and the columns that they and the user name."""

    def __init__(self, records: Sequence[Any], chosen: Mapping[str, str]) -> None:
        self.records = records
        self.chosen = chosen
        values = (record.value if isinstance(record, Keyed) else record for record in records)
        self.objects = [value for value in values if isinstance(value, Mapping)]
        self.names = list(dict.fromkeys(name for record in self.objects for name in record))
        self.columns = find_columns(self.names, chosen)

    def has(self, names: str) -> bool:
        return set(names.split()).issubset(self.names)

    def first(self, column: str | None) -> Any:
        return next((value for record in self.objects if (value := record.get(column))), None)

    def items(self, column: str | None) -> Iterator[tuple[Mapping[str, Any], Any]]:
        """Each item of the lists in a column, with its record."""
        for record in self.objects:
            if isinstance(value := structure(record.get(column)), list):
                yield from ((record, item) for item in value[:10])

    def relations_column(self) -> str | None:
        column = None if locates(self.columns, "head") else find_column(self.names, _RELATIONS)
        holds_relations = any(isinstance(item, list | dict) for _, item in self.items(column))
        return column if holds_relations or find_column(self.names, _ENTITIES) else None


class Reader:
    """Made for one file. It settles what holds for all its records, or refuses the file."""

    offsets: str | None = None  # Set if the reader makes the offsets itself.

    def __init__(self, sample: Sample) -> None:
        if keys := dict.fromkeys(record.key for record in sample.records if isinstance(record, Keyed)):
            raise SSLREError(f"holds lists under {listed(keys)}: expected one list of rows")
        if not sample.names:
            raise SSLREError(
                f"row 1: expected an object with a text, a head and a tail, not {brief(sample.records[0])}"
            )
        check_chosen_columns(sample.names, sample.chosen)
        self.columns = sample.columns
        self._text = self.columns.get("text") or self.columns.get("tokens") or "text"
        self._used: Collection[str | None] = ()

    def parse(self, record: Any) -> Document:
        """The record's text and the columns that pass through. A subclass adds the pairs."""
        if not isinstance(record, dict):
            raise SSLREError(f"expected an object with a text, not {brief(record)}")
        text, tokens = text_in(record.get(self._text), self._text)
        if tokens is None and isinstance(given := record.get(self.columns.get("tokens")), list):
            tokens = text_in(given, self.columns["tokens"])[1]
        return Document(text, [], other_columns(record, self._text, self._used), tokens)


def other_columns(record: Mapping[str, Any], text_column: str, used: Collection[str | None] = ()) -> dict[str, Any]:
    """The columns that pass through. One whose name a row needs for itself is renamed."""
    return {
        f"original_{name}" if name in ("text", "h", "t", "relation") else name: value
        for name, value in record.items()
        if name not in used and name != text_column
    }


class PairReader(Reader):
    """One pair a record. Entities come as offsets, names or tags in the text."""

    def __init__(self, sample: Sample, tagged: bool = False) -> None:
        super().__init__(sample)
        columns, names = self.columns, sample.names
        if names in (["1"], ["1", "2"]) and not sample.chosen:  # A tagged sentence and its label need no header.
            for name, other in zip(names, ("2", "1"), strict=False):
                if has_tags(str(sample.first(name))):
                    self._text, columns["text"], columns["relation"] = name, name, other
        if "text" not in columns and "tokens" not in columns:
            raise SSLREError(_no_text(sample))
        located = all(locates(columns, side) for side in _SIDES)
        texts = [text for record in sample.objects[:20] if isinstance(text := record.get(self._text), str)]
        has_marks = 2 * sum(map(has_role_tags if located else has_tags, texts)) > len(texts)
        if tagged or (has_marks and not isinstance(sample.first("h"), dict)):
            self.offsets = "characters"
        elif not located:
            raise SSLREError(
                f"no head and tail among the columns {listed(names)}, and no tags such as <e1>..</e1> in the "
                "text: name them with --column head=NAME --column tail=NAME"
            )
        self._relation = columns.get("relation", "" if "relation" in sample.chosen else "relation")
        # In NYT10m's test set the annotators' labels replace the distant one, which becomes `original_relation`.
        self._annotated = "anno_relation_list" if "relation" not in sample.chosen else ""
        self._head, self._tail = (EntityColumns(columns, side) for side in _SIDES)
        self._used = {name for role, name in columns.items() if role != "tokens"} | {self._relation}
        if self._annotated in names:
            self._used = self._used - {self._relation} | {self._annotated}
        elif "relation" not in columns and (unused := [name for name in names if name not in self._used]):
            logger.info(
                "The rows are unlabelled. If one of %s is the label, give --column relation=NAME", listed(unused)
            )

    def parse(self, record: Any) -> Document:
        document = super().parse(record)
        head, tail = self._head.read(record), self._tail.read(record)
        if self.offsets:
            document.text, *tagged = untag(document.text.strip(), self._text)
            head, tail = map(_agreed, tagged, (head, tail))
        column = self._annotated if record.get(self._annotated) else self._relation
        document.pairs.append((head, tail, relation_in(record.get(column), column)))
        return document


def _no_text(sample: Sample) -> str:
    if not all(str(name).isdigit() for name in sample.names):
        return f"no column of text among {listed(sample.names)}: name it with --column text=NAME"
    return (
        f"not a known format: it starts with {listed(sample.objects[0].values())}, which is neither JSON nor a header "
        "with a column of text; for a table, say which column is which by name or number, as in --column text=1"
    )


def _agreed(tagged: Mention, from_columns: Mention) -> Mention:
    if from_columns.name is not None and folded(from_columns.name) != folded(tagged.name or ""):
        raise FieldError(from_columns.column, f"is {brief(from_columns.name)}, but {brief(tagged.name)} is tagged")
    tagged.details |= from_columns.details
    return tagged


class DocumentReader(Reader):
    """A text, perhaps its entities, and relations that point at those or spell out their own."""

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        self._relations = sample.relations_column() or "relations"
        self._entities = find_column(sample.names, _ENTITIES) or "entities"
        self._used = (self._relations, self._entities)
        examples = list(sample.items(self._relations))
        columns = find_columns(dict.fromkeys(key for _, item in examples if isinstance(item, dict) for key in item), {})
        self._label = columns.get("relation", "type")
        self._head, self._tail = (EntityColumns(columns, side) for side in _SIDES)
        # In a triple the label is in the middle, unless the texts hold that member and hardly ever another.
        in_text = {1: 0, 2: 0, 0: 0}
        for record, triple in examples:
            for index, member in enumerate(triple[:3] if isinstance(triple, list) else ()):
                in_text[index] += not isinstance(member, str) or member.lower() in str(record.get(self._text)).lower()
        rarest = min(in_text, key=in_text.__getitem__)
        self._label_at = rarest if in_text[rarest] < in_text[1] / 5 else 1

    def parse(self, record: Any) -> Document:
        document = super().parse(record)
        given = enumerate(list_in(record.get(self._entities) or [], self._entities))
        entities = [entity_in(entity, f"{self._entities}[{index}]") for index, entity in given]
        has_ids = all("id" in entity.details for entity in entities)
        pointers = {str(entity.details["id"] if has_ids else index): entity for index, entity in enumerate(entities)}
        relations = enumerate(list_in(record.get(self._relations), self._relations))
        pairs = [self._pair(relation, f"{self._relations}[{index}]", pointers) for index, relation in relations]
        if pairs and pairs[0][0] in entities:
            for entity in entities:  # Such an id holds only inside its record, so it must not key a bag.
                entity.details.pop("id", None)
        elif pairs and pairs[0][0].start is None:  # Relations between names hold for every mention of them.
            entities = [Mention(each.column, each.name, details=each.details) for each in entities if each.name]
        known = {_identity(entity): entity for entity in entities}
        for head, tail, label in pairs:
            head, tail = (known.setdefault(_identity(entity), entity) for entity in (head, tail))
            document.pairs.append((head, tail, label))
        document.entities = list(known.values())
        return document

    def _pair(self, relation: Any, column: str, pointers: dict[str, Mention]) -> Pair:
        if isinstance(relation, dict):
            ends, label = [self._head.pointer(relation), self._tail.pointer(relation)], relation.get(self._label)
        elif isinstance(relation, list | tuple) and len(relation) == 3:
            ends = list(relation)
            label = ends.pop(self._label_at)
        else:
            raise FieldError(column, f"expected [head, relation, tail], not {brief(relation)}")
        if pointers and (type(ends[0]) is int or (type(ends[0]) is str and ends[0] in pointers)):
            if unknown := [end for end in ends if str(end) not in pointers]:
                raise FieldError(column, f"{brief(unknown[0])} points at none of the {len(pointers)} entities")
            head, tail = (pointers[str(end)] for end in ends)
        elif isinstance(relation, dict):
            head, tail = self._head.read(relation), self._tail.read(relation)
            head.column, tail.column = f"{column}.{head.column}", f"{column}.{tail.column}"
        else:
            head, tail = (entity_in(end, column) for end in ends)
        if (label := relation_in(label, column)) is None:
            raise FieldError(column, "has no relation")
        return head, tail, label


def _identity(entity: Mention) -> object:
    return entity.name or entity if entity.start is None else (entity.start, entity.end)
