"""The two shapes of record that every format comes down to: one pair, or a text with its entities and relations."""

import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from hf_sslre.data.reading.fields import (
    EntityColumns,
    check_chosen_columns,
    entity_in,
    find_column,
    find_columns,
    is_blank,
    list_in,
    listed,
    locates,
    relation_in,
    structure,
    text_in,
    vector_in,
)
from hf_sslre.data.reading.placing import Document, Mention, Pair
from hf_sslre.data.reading.sources import Keyed
from hf_sslre.data.reading.tags import has_role_tags, has_tags, untag
from hf_sslre.data.rows import LABEL_COLUMNS, FieldError, brief
from hf_sslre.errors import SSLREError
from hf_sslre.model.spans_sslre import folded

logger = logging.getLogger(__name__)

_SIDES = ("head", "tail")
_RELATIONS = "relationmentions triplelist triples triplets spolist relationlist facts relations"
_ENTITIES = "entitymentions entities entitylist"
_SPANS = "ner spans mentions"  # Entities only if they hold offsets, and not a tag for each token.
# Inside a relation these are unambiguous too.
_RELATION_SIDES = (("from", "to"), ("s", "o"), ("head", "child"), ("src", "dst"), ("src", "tgt"))
_RELATION_LABELS = f"{LABEL_COLUMNS} relationtext type r p pred relationid"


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
        """The first items of each list in a column, with their record."""
        for record in self.objects:
            if isinstance(value := structure(record.get(column)), list | dict):
                with suppress(FieldError):
                    yield from ((record, item) for item in list_in(value, "")[:10])

    def first_item(self, column: str | None) -> Any:
        return next((item for _, item in self.items(column)), None)

    @cached_property
    def entities_column(self) -> str | None:
        spans = find_column(self.names, _SPANS)
        return find_column(self.names, _ENTITIES) or (
            spans if isinstance(self.first_item(spans), list | dict) else None
        )

    @cached_property
    def relations_column(self) -> str | None:
        """The column that lists relations: by its name, or else by what it holds."""
        if all(locates(self.columns, side) for side in _SIDES):
            return None
        chosen = "relation" in self.chosen
        named = self.columns.get("relation") if chosen else find_column(self.names, _RELATIONS)
        item = self.first_item(named)
        if named and (isinstance(item, list | dict) or _is_relation(item) or (item is None and self.entities_column)):
            return named
        taken = (self.entities_column, self.columns.get("text"), self.columns.get("tokens"))
        others = [] if chosen else [name for name in self.names if name not in taken]
        if len(found := [name for name in others if _is_relation(self.first_item(name))]) > 1:
            raise SSLREError(f"the columns {listed(found)} all hold relations: choose one with --column relation=NAME")
        return found[0] if found else None

    def share_in_text(self, column: str | None) -> float:
        records = self.objects[:50]
        text = self.columns.get("text") or self.columns.get("tokens")
        return sum(folded(str(each.get(column))) in folded(str(each.get(text))) for each in records) / len(records)

    def unknown_layout(self, advice: str) -> SSLREError:
        """Advice on columns helps only if some cell is a text whose entities the other cells give."""
        for cells in ([str(cell) for cell in record.values()] for record in self.objects[:20]):
            text = max(cells, key=len, default="")
            names = sum(1 < len(cell) < len(text) and cell.lower() in text.lower() for cell in cells)
            offsets = sum(len(re.findall(r"\d+", cell)) for cell in cells if re.fullmatch(r"[\d\W]{1,24}", cell))
            if len(text) > 9 and len(cells) > 1 and "{" not in text and (names > 1 or offsets > 3 or has_tags(text)):
                return SSLREError(advice)
        headerless = all(str(name).isdigit() for name in self.names)
        found = f"starts with {listed(self.objects[0].values())}" if headerless else f"has {listed(self.names)}"
        return SSLREError(
            f"hf_sslre does not read this layout, or it holds no entity pairs: it {found}. Write each pair as a row "
            "with text, head, tail and relation"
        )


def _is_relation(item: Any) -> bool:
    if isinstance(item, dict):
        return all(locates(find_columns(item, {}, _RELATION_SIDES), side) for side in _SIDES)
    if isinstance(item, str):
        return item.count(" | ") == 2
    kinds = [type(member) for member in item] if isinstance(item, list | tuple) else []
    return kinds == [str] * 3 or (len(kinds) == 5 and kinds.count(int) == 4)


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
            raise sample.unknown_layout(_no_text(sample))
        located = all(locates(columns, side) for side in _SIDES)
        texts = [text for record in sample.objects[:20] if isinstance(text := record.get(self._text), str)]
        has_marks = 2 * sum(map(has_role_tags if located else has_tags, texts)) > len(texts)
        if tagged or (has_marks and not isinstance(sample.first("h"), dict)):
            self.offsets = "characters"
        elif not located:
            raise sample.unknown_layout(
                f"no head and tail among the columns {listed(names)}, and no tags such as <e1>..</e1> in the "
                "text: name them with --column head=NAME --column tail=NAME"
            )
        for side in _SIDES:  # Beside `sub`, which holds an id, `sub_label` is the name and not the type.
            label = columns.get(f"{side}_type", "")
            if side in columns and side not in sample.chosen and label.lower().endswith("label"):  # noqa: SIM102
                if sample.share_in_text(label) > 0.5 > sample.share_in_text(columns[side]):
                    columns[f"{side}_id"], columns[side] = columns[side], columns.pop(f"{side}_type")
        self._relation = columns.get("relation", "" if "relation" in sample.chosen else "relation")
        # In NYT10m's test set the annotators' labels replace the distant one, which becomes `original_relation`.
        self._annotated = "anno_relation_list" if "relation" not in sample.chosen else ""
        self._head, self._tail = (EntityColumns(columns, side) for side in _SIDES)
        self._used = {name for role, name in columns.items() if role != "tokens"} | {self._relation}
        self._renamed = {role: columns[role] for role in ("votes", "checked") if role in columns}
        given = [value for record in sample.objects if not is_blank(value := record.get(self._relation))]
        # A list of class numbers varies in length, and seldom stays below 2.
        self._vectors = (
            bool(given) and all(map(vector_in, given)) and len({len(vector_in(x) or ()) for x in given}) == 1
        )
        if self._vectors:
            logger.info(
                "%s holds a number for each class: the label is the place of the highest", brief(self._relation)
            )
        if self._annotated in names:
            self._used = self._used - {self._relation} | {self._annotated}
        elif not {"relation", "votes"} & columns.keys() and (
            unused := [name for name in names if name not in self._used]
        ):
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
        label = _likeliest(record.get(column), column) if self._vectors else relation_in(record.get(column), column)
        document.pairs.append((head, tail, label))
        for role, column in self._renamed.items():
            if column in record:
                document.other_columns[role] = structure(record[column])
        return document


def _likeliest(value: Any, column: str) -> str | list[str] | None:
    """Several ones are several labels. Any other tie, as when a label model abstains, is no label."""
    if (vector := vector_in(value)) is None:
        if is_blank(value):
            return None
        raise FieldError(column, f"expected a number from 0 to 1 for each class, not {brief(value)}")
    most = max(vector)
    highest = [str(index) for index, number in enumerate(vector) if number == most]
    return highest[0] if len(highest) == 1 else highest if most == 1 else None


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
        if "text" not in self.columns and "tokens" not in self.columns:
            raise SSLREError(_no_text(sample))
        self._relations = sample.relations_column or "relations"
        self._entities = sample.entities_column or "entities"
        self._used = (self._relations, self._entities)
        examples = list(sample.items(self._relations))
        keys = list(dict.fromkeys(key for _, item in examples if isinstance(item, dict) for key in item))
        keys = keys or ["head", "tail", "type"]
        columns = find_columns(keys, {}, _RELATION_SIDES)
        self._label = find_column(keys, _RELATION_LABELS) or "type"
        self._arguments = find_column(keys, "args arguments")
        if not self._arguments and not all(locates(columns, s) or f"{s}_id" in columns for s in _SIDES):
            raise SSLREError(f"hf_sslre does not read this layout: no head and tail among a relation's {listed(keys)}")
        self._head, self._tail = (EntityColumns(columns, side) for side in _SIDES)
        # In a triple the label is in the middle, unless the texts hold that member and hardly ever another.
        in_text = {1: 0, 2: 0, 0: 0}
        for record, triple in examples:
            for index, member in enumerate(triple[:3] if isinstance(triple, list | tuple) else ()):
                in_text[index] += not isinstance(member, str) or _is_in(member, str(record.get(self._text)))
        rarest = min(in_text, key=in_text.__getitem__)
        self._label_at = rarest if in_text[rarest] < in_text[1] / 5 else 1

    def parse(self, record: Any) -> Document:
        document = super().parse(record)
        given = enumerate(list_in(record.get(self._entities) or [], self._entities))
        entities = [entity_in(entity, f"{self._entities}[{index}]") for index, entity in given]
        has_ids = all("id" in entity.details for entity in entities)
        pointers = {
            str(_whole(entity.details["id"]) if has_ids else index): entity for index, entity in enumerate(entities)
        }
        relations = enumerate(list_in(record.get(self._relations), self._relations))
        pairs = [self._pair(relation, f"{self._relations}[{index}]", pointers) for index, relation in relations]
        ends = {end for pair in pairs for end in pair[:2]}
        if not ends or not ends.isdisjoint(entities):
            for entity in entities:  # Such an id holds only inside its record, so it must not key a bag.
                entity.details.pop("id", None)
                if "uri" in entity.details:
                    entity.details["id"] = entity.details.pop("uri")
        elif all(end.start is None for end in ends):  # Relations between names hold for every mention of them.
            entities = [Mention(each.column, each.name, details=each.details) for each in entities if each.name]
        known = {_identity(entity): entity for entity in entities}
        for pair in pairs:
            head, tail = (known.setdefault(_identity(end), end) for end in pair[:2])
            for entity, end in ((head, pair[0]), (tail, pair[1])):
                entity.name, entity.details = end.name or entity.name, entity.details | end.details
            document.pairs.append((head, tail, pair[2]))
        document.entities = [entity for entity in known.values() if not entity.fault]
        return document

    def _pair(self, relation: Any, column: str, pointers: dict[str, Mention]) -> Pair:
        relation = relation.split(" | ") if isinstance(relation, str) else relation
        in_columns = isinstance(relation, dict) and not self._arguments
        if isinstance(relation, dict):
            if self._label not in relation:
                raise FieldError(column, "has no relation")
            ends, label = [self._head.pointer(relation), self._tail.pointer(relation)], relation[self._label]
            if self._arguments:
                ends = list_in(relation.get(self._arguments), column)
                ends = [end.get("entity_id", end) if isinstance(end, dict) else end for end in ends]
        elif isinstance(relation, list | tuple) and len(relation) >= 5:  # Two spans, a label, and perhaps scores.
            ends = list(relation[:5])
            label = ends.pop(next((index for index, member in enumerate(ends) if isinstance(member, str)), 4))
            ends = [ends[:2], ends[2:]]
        elif isinstance(relation, list | tuple) and len(relation) == 3:
            ends = list(relation)
            label = ends.pop(self._label_at)
        else:
            ends, label = [], None
        if len(ends) != 2:
            raise FieldError(column, f"expected [head, relation, tail], not {brief(relation)}")
        ends = list(map(_whole, ends))
        is_id = (type(end) is str and end in pointers and not end.isdigit() for end in ends)
        if type(ends[0]) is type(ends[1]) is int or any(is_id) or all(type(e) is str and e in pointers for e in ends):
            fault = f"{{}} points at none of the {len(pointers)} entities"
            head, tail = (pointers.get(str(end)) or Mention(column, fault=fault.format(brief(end))) for end in ends)
        elif in_columns:
            head, tail = self._head.read(relation), self._tail.read(relation)
            head.column, tail.column = f"{column}.{head.column}", f"{column}.{tail.column}"
        else:
            head, tail = (entity_in(end, column) for end in ends)
        if isinstance(label, dict):
            predicate = entity_in(label, column)
            label = predicate.name or predicate.details.get("id", label)
        return head, tail, relation_in(label, column)


def _whole(pointer: Any) -> Any:
    return int(pointer) if type(pointer) is float and pointer.is_integer() else pointer


def _is_in(name: str, text: str) -> bool:
    """Underscores may join a name, but "born_in" is not taken for the words "born in"."""
    return (name if name.islower() else name.replace("_", " ")).strip('"').lower() in text.lower()


def _identity(entity: Mention) -> object:
    return entity.name or entity if entity.start is None else (entity.start, entity.end)
