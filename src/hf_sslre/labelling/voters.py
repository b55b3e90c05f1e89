"""A voter says, for each row, which labels it is for. The simplest two are here: entity types and a knowledge base."""

import logging
from collections.abc import Sequence
from itertools import product
from typing import Any

from hf_sslre.data.aligning.knowledge_base import KnowledgeBase
from hf_sslre.data.descriptions import Schema
from hf_sslre.data.names import name_form
from hf_sslre.data.rows import SIDES, Row, brief, match_labels
from hf_sslre.errors import SSLREError

logger = logging.getLogger(__name__)

# One voter's labels for one row, each with a score from 0 to 1, or None where it has no scores. Empty abstains.
Ballot = dict[str, float | None]


def types_in(rows: Sequence[Row]) -> set[str]:
    return {str(row[side]["type"]).casefold() for row in rows for side in SIDES if "type" in row[side]}


def with_row_types(schema: Schema, found: set[str]) -> Schema:
    """A type that no entity has may go by another name, as "person" does by PER: any that the schema lacks."""
    named = {name.casefold() for relation in schema.values() for name in relation.head + relation.tail}
    missing, unnamed = named - found, tuple(sorted(found - named))
    if not (missing and unnamed):
        return schema
    logger.warning(
        "No entity has the schema's types %s, so any of %s counts as those. Using the entities' own is more exact.",
        *(brief(sorted(missing)), brief(list(unnamed))),
    )

    def widened(types: tuple[str, ...]) -> tuple[str, ...]:
        return types if missing.isdisjoint(map(str.casefold, types)) else types + unnamed

    return {label: one._replace(head=widened(one.head), tail=widened(one.tail)) for label, one in schema.items()}


def kb_ballots(kb: KnowledgeBase, rows: Sequence[Row], schema: Schema, negative_label: str) -> list[Ballot]:
    """A pair's facts. If it has none though both entities are known, the negative label, as in `align`."""
    labels = {name: label for name, label in match_labels(kb.labels, schema, None).items() if label in schema}
    if not labels:
        raise SSLREError(f"the schema has none of the knowledge base's relations, which are {brief(kb.labels)}")
    if unused := [name for name in kb.labels if name not in labels]:
        logger.warning("The schema lacks %d of the knowledge base's relations: %s", len(unused), brief(unused))
    known = {key for pair in kb.facts for key in pair}

    def keys(entity: dict[str, Any]) -> list[str]:
        if (key := str(entity.get("id"))) in known:
            return [key]
        return [key for key in kb.entities_named.get(name_form(entity["name"], kb.ignore_case), ()) if key in known]

    def facts(pairs: list[tuple[str, str]]) -> list[str]:
        return [labels[name] for pair in pairs for name in kb.facts.get(pair, ()) if name in labels]

    def ballot(row: Row) -> Ballot:
        pairs = list(product(keys(row["h"]), keys(row["t"])))
        mirrored = [label for label in facts([(tail, head) for head, tail in pairs]) if schema[label].symmetric]
        return dict.fromkeys(facts(pairs) + mirrored or [negative_label] * bool(pairs))

    return [ballot(row) for row in rows]
