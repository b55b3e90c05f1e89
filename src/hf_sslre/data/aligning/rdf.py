"""N-Triples and Turtle, as the facts and the entities of a knowledge base."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from hf_sslre.data.reading.sources import Records, Source
from hf_sslre.errors import SSLREError

_START = re.compile(r"\s*(#.*\s+)*+(@prefix\s|@base\s|(?i:prefix)\s+\S*:\s*<|(<\S+>|_:\S+)\s+<\S+>\s.*[.;,]\s*$)", re.M)
_NAMES = {"label", "prefLabel", "altLabel", "name", "alternateName"}
_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"


def is_rdf(source: Source) -> bool:
    named = not {".nt", ".ttl", ".n3"}.isdisjoint(map(str.lower, source.path.suffixes))
    return not source.is_binary and (named or _START.match(source.head) is not None)


def local_name(iri: str) -> str:
    """The last part of an IRI. DBpedia's names may hold a slash themselves."""
    _, resource, name = iri.partition("/resource/")
    return unquote(name if resource else re.split("[/#]", iri.rstrip("/#"))[-1])


def rdf_records(source: Source, language: str, named: set[str]) -> Records:
    """Each fact, with its entities' ids, names and types. The file is read twice, since names may come last.

    An entity without a label is named after its IRI, unless it is among the `named` ids.
    """
    names: dict[str, dict[bool, list[str]]] = defaultdict(dict)
    types: dict[str, str] = {}
    for subject, predicate, value in _statements(source):
        if predicate == _TYPE:
            if local_name(value.value) not in ("Thing", "NamedIndividual"):
                types.setdefault(subject.value, local_name(value.value))
        elif _is_name(predicate, value):
            is_wanted = (value.language or language).split("-")[0] == language.split("-")[0].lower()
            names[subject.value].setdefault(is_wanted, []).append(value.value)

    def entity(term: Any) -> dict[str, Any] | None:
        key, kind = term.value, type(term).__name__
        if kind == "Literal":
            return {"name": key} if key.strip() else None
        if known := next((each for each in (key, local_name(key)) if each in named), None):
            return {"id": known}
        labels = (
            names[key].get(True) or names[key][False] if key in names else [local_name(key)] * (kind == "NamedNode")
        )
        labels = [label for label in labels if label.strip()]
        return {"id": key, "name": labels[0], "aliases": labels[1:], "type": types.get(key)} if labels else None

    for subject, predicate, value in _statements(source):
        if (
            predicate != _TYPE
            and not _is_name(predicate, value)
            and (head := entity(subject))
            and (tail := entity(value))
        ):
            yield None, {"head": head, "relation": local_name(predicate), "tail": tail}


def _is_name(predicate: str, value: Any) -> bool:
    return hasattr(value, "language") and local_name(predicate) in _NAMES


def _statements(source: Source) -> Iterator[tuple[Any, str, Any]]:
    import pyoxigraph

    with source.open_text() as text:
        try:
            for each in pyoxigraph.parse(text, pyoxigraph.RdfFormat.TURTLE, base_iri="file:///", lenient=True):
                if hasattr(each.object, "value"):  # Not a statement about a statement.
                    yield each.subject, each.predicate.value, each.object
        except SyntaxError as error:
            raise SSLREError(f"not valid N-Triples or Turtle: {' '.join(str(error.msg).split())[:300]}") from None
