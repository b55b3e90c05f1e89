"""Write triples as JSON lines, JSON, CSV, Turtle, GraphML or Neo4j's import files."""

import codecs
import csv
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from hf_sslre.data.writing import json_line, open_output, output_folder, to_json, write_rows
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath, claim_file, claim_folder
from hf_sslre.inference.triples import Triple

_COLUMNS = (
    *("head", "relation", "tail", "score", "head_id", "tail_id", "head_type", "tail_type", "document"),
    *("sentence", "sentence_score", "start", "end", "head_start", "head_end", "tail_start", "tail_end"),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NAMESPACE = "urn:hf-sslre:"
_IRI = re.compile(r"""https?://[^\x00-\x20<>"{}|^`\\]+""")
# XML cannot hold these, and UTF-8 cannot hold a lone surrogate.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def triple_writer(path: StrPath | None, overwrite: bool, as_csv: bool) -> Callable[[Iterable[Triple]], object]:
    """The extension chooses the format. An unknown one, or an output in use, is refused now, before the work."""
    extension = Path(str(path or "").lower().removesuffix(".gz")).suffix
    writers = {".csv": _write_csv} if as_csv else _WRITERS
    if extension in ("", ".txt", ".out"):  # These promise no format.
        extension = next(iter(writers))
    if extension not in writers:
        raise SSLREError(f"{path}: the extension chooses the format of the triples, so use {', '.join(writers)}")
    if extension == ".neo4j":
        with claim_folder(str(path), overwrite):
            pass
    elif path not in (None, "-"):
        claim_file(str(path), overwrite)
    return partial(writers[extension], path=path, overwrite=overwrite)


def _write_json(triples: Iterable[Triple], path: StrPath, overwrite: bool) -> None:
    """One array, with a triple on each line."""
    with open_output(path, overwrite) as stream:
        stream.write(b"[\n")
        stream.writelines(b"," * bool(number) + json_line(triple) for number, triple in enumerate(triples))
        stream.write(b"]\n")


def _write_csv(triples: Iterable[Triple], path: StrPath | None, overwrite: bool) -> None:
    """A line for each supporting sentence."""
    with open_output(path, overwrite) as stream:
        writer = csv.writer(codecs.getwriter("utf-8")(stream, "backslashreplace"))
        writer.writerow(_COLUMNS)
        writer.writerows(map(_as_text, line) for triple in triples for line in _lines(triple))


def _lines(triple: Triple) -> Iterator[list[Any]]:
    head, tail = triple["head"], triple["tail"]
    details = [entity.get(key) for key in ("id", "type") for entity in (head, tail)]
    for support in triple["sentences"]:
        sentence = [support.get(key) for key in ("document", "text", "score", "start", "end")]
        places = [*support["head"], *support["tail"]]
        yield [head["name"], triple["relation"], tail["name"], triple["score"], *details, *sentence, *places]


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run such text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def _write_turtle(triples: Iterable[Triple], path: StrPath, overwrite: bool) -> None:
    """Each triple, and its reification with the score and the supporting sentences."""
    from rdflib import RDF, RDFS, BNode, Graph, Literal, Namespace, URIRef

    graph, (nodes, edges) = Graph(), _graph(triples)
    entity, relation, kind, ours = (
        Namespace(f"{_NAMESPACE}{part}:") for part in ("entity", "relation", "type", "term")
    )
    for prefix, namespace in {"entity": entity, "relation": relation, "type": kind, "sslre": ours}.items():
        graph.bind(prefix, namespace)
    iris = {key: URIRef(key) if _IRI.fullmatch(key) else entity[quote(key, safe="")] for key in nodes}
    for key, node in nodes.items():
        graph.add((iris[key], RDFS.label, Literal(node["name"])))
        if "type" in node:
            graph.add((iris[key], RDF.type, kind[quote(node["type"], safe="")]))
    for number, (head, tail, triple) in enumerate(edges):
        fact, statement = (iris[head], relation[quote(triple["relation"], safe="")], iris[tail]), BNode(f"t{number}")
        graph.add(fact)
        graph.add((fact[1], RDFS.label, Literal(triple["relation"])))
        for role, term in zip((RDF.type, RDF.subject, RDF.predicate, RDF.object), (RDF.Statement, *fact), strict=True):
            graph.add((statement, role, term))
        graph.add((statement, ours.score, Literal(triple["score"])))
        for place, support in enumerate(triple["sentences"]):
            graph.add((statement, ours.sentence, sentence := BNode(f"t{number}s{place}")))
            for name in support.keys() & {"text", "score", "document", "start", "end"}:
                graph.add((sentence, ours[name], Literal(support[name])))
    with open_output(path, overwrite) as stream:
        graph.serialize(stream, "turtle")


def _write_graphml(triples: Iterable[Triple], path: StrPath, overwrite: bool) -> None:
    import networkx

    graph, (nodes, edges) = networkx.MultiDiGraph(), _graph(triples)
    graph.add_nodes_from(nodes.items())
    for number, (head, tail, triple) in enumerate(edges):
        details = {"relation": triple["relation"], "score": triple["score"], "sentences": to_json(triple["sentences"])}
        graph.add_edge(head, tail, f"e{number}", **details)
    with open_output(path, overwrite) as stream:
        networkx.write_graphml(graph, stream, named_key_ids=True)


def _write_neo4j(triples: Iterable[Triple], path: StrPath, overwrite: bool) -> None:
    """For `neo4j-admin database import`. No formula is escaped, since that would change the name in the database."""
    nodes, edges = _graph(triples)
    tables: dict[str, list[tuple]] = {
        "nodes.csv": [
            ("id:ID", "name", "type", ":LABEL"),
            *((key, node["name"], node.get("type", ""), "Entity") for key, node in nodes.items()),
        ],
        "relationships.csv": [
            (":START_ID", ":END_ID", ":TYPE", "score:double", "sentences"),
            *((head, tail, one["relation"], one["score"], to_json(one["sentences"])) for head, tail, one in edges),
        ],
    }
    with output_folder(path, overwrite) as folder:
        for name, lines in tables.items():
            with (folder / name).open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(lines)


def _graph(triples: Iterable[Triple]) -> tuple[dict[str, dict[str, str]], list[tuple[str, str, Triple]]]:
    """Each entity's name and type by its id, or else by its name; and each triple after the keys of its ends."""
    nodes: dict[str, dict[str, str]] = {}
    edges = []
    for triple in map(_writable, triples):
        head, tail = (str(triple[side].get("id", triple[side]["name"])) for side in ("head", "tail"))
        for key, entity in ((head, triple["head"]), (tail, triple["tail"])):
            nodes.setdefault(key, {name: entity[name] for name in ("name", "type") if name in entity})
        edges.append((head, tail, triple))
    return nodes, edges


def _writable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _writable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_writable, value))
    return _UNWRITABLE.sub("\ufffd", value) if isinstance(value, str) else value


_WRITERS: dict[str, Callable] = {
    ".jsonl": write_rows,
    ".ndjson": write_rows,
    ".json": _write_json,
    ".csv": _write_csv,
    ".ttl": _write_turtle,
    ".graphml": _write_graphml,
    ".neo4j": _write_neo4j,
}
