"""What a schema, or the one that a model was trained with, says about triples."""

from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np

from hf_sslre.data import descriptions
from hf_sslre.data.rows import match_labels
from hf_sslre.errors import SSLREError
from hf_sslre.model.decisions_sslre import allowed_labels, type_limits
from hf_sslre.model.settings_sslre import Settings


class Constraints:
    """Each relation's entity types, and whether it is symmetric.

    Args:
        schema: As for `load_schema`. It adds to the model's own.
        found_types: The types that the entity finder gives, case-folded.
    """

    def __init__(self, config: Settings, schema: Any, found_types: Collection[str]) -> None:
        self.symmetric, self._config = set(config.symmetric_labels or ()), config
        self._limits = limits = type_limits(config)
        relations = {} if schema is None else descriptions.load_schema(schema)
        matched = match_labels(relations, config.labels, config.negative_label)
        if relations and not set(matched.values()) & (set(config.labels) - {config.negative_label}):
            raise SSLREError(f"the schema names none of the model's labels, which are {', '.join(config.labels)}")
        for name, relation in relations.items():
            if (label := matched[name]) in config.label2id and label != config.negative_label:
                self.symmetric |= {label} if relation.symmetric else set()
                limits.append((label, [(h, t) for h in relation.head or [""] for t in relation.tail or [""]]))
        self._known = {name.casefold() for name in config.entity_types or ()}
        self._known |= {name.casefold() for _, pairs in limits for pair in pairs for name in pair}
        self._found_types = found_types
        self.allowed = cache(self._allowed)

    def _allowed(self, head: str | None, tail: str | None) -> np.ndarray:
        """For each label, whether entities of these case-folded types can have it."""
        return allowed_labels(self._config, (head, tail), self._limits, self.symmetric, self._fits)

    def _fits(self, given: str | None, wanted: str) -> bool:
        # An unknown type may be the finder's own name for the wanted one, as PER is for "person".
        may_be_synonym = given not in self._known and wanted not in self._found_types
        return given is None or wanted in ("", given) or may_be_synonym
