"""The entities and facts from which distant labels come."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain, islice
from typing import Any

from hf_sslre.data.aligning.rdf import is_rdf, local_name, rdf_records
from hf_sslre.data.names import name_form
from hf_sslre.data.reading.fields import (
    Columns,
    EntityColumns,
    check_chosen_columns,
    entity_in,
    entity_parts,
    find_columns,
    list_in,
    listed,
    name_in,
    object_in,
    relation_in,
    structure,
)
from hf_sslre.data.reading.placing import Mention
from hf_sslre.data.reading.readers import Sample
from hf_sslre.data.reading.records import Input, holds_records, open_input, read_records
from hf_sslre.data.reading.sources import Records, Source, place, usable
from hf_sslre.data.rows import FieldError, brief, labels_of
from hf_sslre.errors import SSLREError

_BY_POSITION = {"head": "1", "relation": "2", "tail": "3"}
_IRI = re.compile(r"<(\S+)>|(https?://\S+)")
_DISAMBIGUATED = re.compile(r"(.+)_\([^()]+\)")  # As in Wikipedia's titles.
_ID = re.compile(r"\S*[\d/:_]\S*")
_SAMPLE_TRIPLES = 1_000


class KnowledgeBase:
    """An entity is known by its id or, without one, by its name. One name may stand for several entities."""

    def __init__(self, ignore_case: bool = False) -> None:
        self.ignore_case = ignore_case
        self.entities_named: dict[str, tuple[str, ...]] = {}
        self.types: dict[str, str] = {}
        self.facts: dict[tuple[str, str], tuple[str, ...]] = {}
        self._label_sets: dict[tuple[str, ...], tuple[str, ...]] = {}

    def add_entity(self, key: str, names: Iterable[str], kind: str | None = None) -> str:
        key = sys.intern(key)  # Held once, however many facts name it.
        for name in names:
            if key in self.entities_named.get(name, ()):
                continue
            name = name_form(name, self.ignore_case)
            known = self.entities_named.get(name, ())
            if key not in known:
                self.entities_named[key if name == key else name] = (*known, key)
        if kind is not None:
            self.types.setdefault(key, sys.intern(kind))
        return key

    def add_fact(self, head: str, label: str, tail: str) -> None:
        labels = self.facts.get((head, tail), ())
        if label not in labels:
            labels = (*labels, label)
            self.facts[head, tail] = self._label_sets.setdefault(labels, labels)

    def entities(self) -> list[dict[str, Any]]:
        """In the form that `add_entities` reads."""
        named = ((name, key) for name, keys in self.entities_named.items() for key in keys)
        return [{"id": key, "name": name, "type": self.types.get(key)} for name, key in named]

    @property
    def labels(self) -> list[str]:
        return sorted({label for labels in self._label_sets for label in labels})


def load_knowledge_base(
    triples: Input,
    entities: Input | None,
    ignore_case: bool,
    columns: Mapping[str, str] | None,
    encoding: str | None,
    sheet: str | None,
    language: str,
) -> KnowledgeBase:
    kb = KnowledgeBase(ignore_case)
    named = set() if entities is None else add_entities(kb, entities, encoding)
    add_triples(kb, triples, named, columns or {}, encoding, sheet, language)
    return kb


def add_entities(kb: KnowledgeBase, entities: Input, encoding: str | None) -> set[str]:
    """Add a table with `name` and perhaps `id`, `type` and `aliases`, or plain names. Returns the entities' keys."""
    keys = set()
    with open_input(entities, encoding, _entity_records) as records:
        for number, (line, record) in enumerate(records, start=1):
            try:
                keys.add(_add(kb, entity_in(usable(record), "name")))
            except SSLREError as error:
                raise SSLREError(f"{place(number, line)}: {error}") from None
    return keys


def add_triples(
    kb: KnowledgeBase,
    triples: Input,
    named: set[str],
    chosen: Mapping[str, str],
    encoding: str | None,
    sheet: str | None,
    language: str = "en",
) -> None:
    """A head or tail that is among the `named` keys refers to that entity, and is not itself a name."""

    def read(source: Source) -> Records:
        if is_rdf(source):
            return rdf_records(source, language, named)
        return read_records(source, partial(_is_triple_header, chosen=chosen), sheet)

    with open_input(triples, encoding, read) as given:
        records = ((line, _by_position(record)) for line, record in given)
        first = list(islice(records, _SAMPLE_TRIPLES))
        sample = Sample([record for _, record in first], {})
        columns = _triple_columns(sample.names, chosen) if first else {}
        if columns is _BY_POSITION:
            _check_order([[str(record.get(n, "")).strip() for record in sample.objects] for n in "123"], named)
        heads, tails = EntityColumns(columns, "head"), EntityColumns(columns, "tail")
        for number, (line, record) in enumerate(chain(first, records), start=1):
            try:
                record = object_in(usable(record), "triple")
                head, tail = _add(kb, heads.read(record), named), _add(kb, tails.read(record), named)
                labels = labels_of({"relation": relation_in(record.get(columns["relation"]), columns["relation"])})
                if not labels:
                    raise FieldError(columns["relation"], "is missing")
            except SSLREError as error:
                raise SSLREError(f"{place(number, line)}: {error}") from None
            for label in labels:
                kb.add_fact(head, _unwrapped(label), tail)
        if not kb.facts:
            raise SSLREError("holds no triples")


def _by_position(record: Any) -> Any:
    if isinstance(record, list | tuple):
        return {str(number): cell for number, cell in enumerate(record, start=1)}
    return record


def _is_triple_header(names: Iterable[str], chosen: Mapping[str, str]) -> bool:
    columns = find_columns(names, chosen)
    return not any(map(str.isdigit, chosen.values())) and _has_entities(columns)


def _has_entities(columns: Columns) -> bool:
    return all(side in columns or f"{side}_id" in columns for side in ("head", "tail"))


def _triple_columns(names: list[str], chosen: Mapping[str, str]) -> Columns:
    check_chosen_columns(names, chosen)
    columns = _BY_POSITION if names == ["1", "2", "3"] and not chosen else find_columns(names, chosen)
    if "relation" not in columns or not _has_entities(columns):
        raise SSLREError(
            f"expected the columns head, relation and tail, but found {listed(names) or 'none'}: "
            "name them with --column head=NAME --column relation=NAME --column tail=NAME"
        )
    return columns


def _check_order(columns: list[list[str]], named: set[str]) -> None:
    """Refuse three columns without a header if the first or the last looks more like relations than the middle."""

    def share(cells: list[str], test: Callable[[str], object]) -> float:
        return sum(bool(test(cell)) for cell in cells) / len(cells)

    def is_name(cell: str) -> bool:
        return cell in named or (cell[:1].isupper() and not cell.isupper() and not re.fullmatch(r"P\d+", cell))

    middle = columns[1]
    for number, labels, others in ((3, columns[2], columns[0]), (1, columns[0], columns[2])):
        entities, distinct, between = set(others), len(set(labels)), len(set(middle))
        if (
            (number == 3 and between > max(4 * distinct, 0.3 * len(middle), 20))
            or (share(middle, entities.__contains__) > 0.3 and share(labels, entities.__contains__) == 0)
            or (
                distinct <= between
                and min(share(middle, is_name), share(others, is_name)) > 0.7
                and share(labels, lambda cell: is_name(cell) or cell[:1].isdigit()) < 0.3
            )
        ):
            head, tail = (1, 2) if number == 3 else (2, 3)
            raise SSLREError(
                f"without a header the order is head, relation, tail, but column {number} looks like the relations "
                f"({brief(labels[0])}): add a header, or give --column head={head} --column tail={tail} "
                f"--column relation={number}"
            )


def _entity_records(source: Source) -> Records:
    """Without a header, a table holds names alone, or an id beside each, or a name and its type."""
    if not holds_records(source) and "\t" not in source.head.strip().partition("\n")[0]:
        yield from ((number, line.strip()) for number, line in enumerate(source.lines(), start=1) if line.strip())
        return
    records = read_records(source, lambda names: "name" in entity_parts(names))
    first = list(islice(records, _SAMPLE_TRIPLES))
    sample = Sample([record for _, record in first], {})
    roles = ["name"]
    if sample.names[:2] == ["1", "2"]:
        one, two = ([str(record.get(name, "")).strip() for record in sample.objects] for name in "12")
        ids = [sum(bool(_ID.fullmatch(cell)) for cell in cells) / len(cells) for cells in (one, two)]
        if max(ids) >= 0.5:
            roles = ["id", "name"] if ids[0] >= ids[1] else ["name", "id"]
        elif len(set(two)) < len(set(one)):
            roles = ["name", "type"]
        else:
            raise SSLREError(f"cannot tell what {listed((one[0], two[0]))} are: add a header, such as id and name")
    for line, record in chain(first, records):
        if isinstance(record, dict) and sample.names[0] == "1":
            cells = list(record.values())
            record = dict(zip(roles, cells, strict=False)) | {"aliases": cells[2:] if "id" in roles else []}
        yield line, record


def _unwrapped(name: str) -> str:
    """Tables made from RDF keep its IRIs."""
    iri = _IRI.fullmatch(name) if name[:1] in "<h" else None
    return local_name(iri[1] or iri[2]) if iri else name


def _spellings(name: str) -> tuple[str, ...]:
    name = _unwrapped(name)
    bare = _DISAMBIGUATED.fullmatch(name) if name[-1:] == ")" else None
    return (name, bare[1]) if bare else (name,)


def _add(kb: KnowledgeBase, mention: Mention, named: frozenset[str] | set[str] = frozenset()) -> str:
    name, details = mention.name and mention.name.strip(), mention.details
    if name and not details and name not in named:
        return kb.add_entity(name, _spellings(name))
    given_id = name_in(details.get("id"), "id")
    if given_id is None and name in named:
        given_id, name = name, None
    if name is None and given_id not in named:
        raise FieldError(mention.column, "has no name" if given_id is None else f"{brief(given_id)} has no name")
    names = list(_spellings(name)) if name else []
    if "aliases" in details:
        names += _aliases(details["aliases"])
    return kb.add_entity(given_id or name or "", names, name_in(details.get("type"), "type"))


def _aliases(value: Any) -> list[str]:
    value = structure(value)
    given = list_in(value, "aliases") if isinstance(value, list | tuple) else str(value).split("|")
    return [alias for item in given if (alias := name_in(item, "aliases"))]
