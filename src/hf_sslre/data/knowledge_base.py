"""The entities and facts from which distant labels come."""

import sys
from collections.abc import Iterable

from hf_sslre.data.names import name_form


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

    @property
    def labels(self) -> list[str]:
        return sorted({label for labels in self._label_sets for label in labels})
