"""From findings to a graph: the schema, short names, and the files."""

import csv
import json

import networkx
import pytest
import rdflib
import torch

from hf_sslre import Predictor, SSLREError, extract_triples
from hf_sslre.inference.triple_files import triple_writer

NAME, TEXT = '=A "b" <c>; d\\ é', "one\r\nline; <two> \x07"
SUPPORT = {"text": TEXT, "start": 0, "end": 9, "score": 0.75, "head": [0, 1], "tail": [2, 3], "document": "d"}
HEAD, TAIL = {"name": NAME, "type": "big firm"}, {"name": "ben", "id": "Q1"}
TRIPLES = [
    {"head": HEAD, "relation": label, "tail": TAIL, "score": 0.75, "sentences": [SUPPORT]} for label in ("/a/b c", "x")
]
STORED = SUPPORT | {"text": TEXT.replace("\x07", "\ufffd")}


@pytest.fixture
def eager(tiny_model):
    """A predictor that gives every pair `works_for`, or else no relation."""
    predictor = Predictor(tiny_model)
    config, layer = predictor.config, predictor.model.classifier
    config.threshold, config.negative_bias, config.type_limits = None, 0.0, None
    torch.nn.init.zeros_(layer.weight)
    layer.bias.data = torch.tensor([{"works_for": 9.0, "NA": 4.0}.get(label, 0.0) for label in config.labels])
    return predictor


def facts(predictor, text, types, **options):
    names = [{"name": name, "type": kind} for name, kind in types.items()]
    triples = extract_triples(predictor, text, names=names, **options)
    return sorted((triple["head"]["name"], triple["tail"]["name"]) for triple in triples)


def schema(**fields):
    return {"works_for": {"description": "{head} works for {tail}.", **fields}}


def test_a_schemas_types_are_honoured(eager):
    typed = schema(head=["Person"], tail=["firm"])
    assert facts(eager, "a b c", {"a": "person", "b": "FIRM", "c": "river"}, schema=typed) == [("a", "b")]
    assert facts(eager, "a b", {"a": None, "b": "firm"}, schema=typed) == [("a", "b")]
    firms = [{"name": name, "type": "firm"} for name in "ab"]
    forced = extract_triples(eager, "a b", names=firms, schema=typed, threshold=0)
    assert {triple["relation"] for triple in forced} == {"born_in"}
    with pytest.raises(SSLREError, match="names none of the model's labels"):
        facts(eager, "a b", {"a": None}, schema={"other": "{head} {tail}"})


def test_a_finders_own_name_for_a_type_is_not_ruled_out(eager):
    eager.config.type_limits = {"works_for": [["Peop", "Org"]]}
    assert facts(eager, "a b c", {"a": "PER", "b": "PER", "c": "ORG"}) == [("a", "c"), ("b", "c")]


def test_a_symmetric_relation_gives_one_triple(eager):
    text = "a b .\n\nb a ."
    assert len(facts(eager, text, {"a": None, "b": None})) == 2
    (triple,) = extract_triples(eager, text, names=["a", "b"], schema=schema(symmetric=True))
    assert [text[slice(*support["head"])] for support in triple["sentences"]] == [triple["head"]["name"]] * 2
    eager.config.symmetric_labels = ["works_for"]
    assert list(extract_triples(eager, text, names=["a", "b"])) == [triple]


@pytest.mark.parametrize(
    ("kind", "others", "short", "resolved"),
    [
        ("Peop", ["Lee Harvey Oswald", "Harvey Oswald"], "Oswald", "Lee Harvey Oswald"),
        (None, ["Lee Harvey Oswald"], "Oswald", "Lee Harvey Oswald"),
        ("PER", ["Ada Quill"], "Ada", "Ada Quill"),
        ("PER", ["Lee Oswald", "Marina Oswald"], "Oswald", "Oswald"),
        ("PER", ["Mrs. Oswald"], "Oswald", "Oswald"),
        ("LOC", ["Baja California"], "California", "California"),
        (None, ["New Mexico"], "Mexico", "Mexico"),
    ],
)
def test_a_short_name_merges_where_that_is_unambiguous(eager, kind, others, short, resolved):
    types, text = dict.fromkeys([short, *others], kind) | {"x": "firm"}, "\n\n".join([f"{short} x", *others])
    assert facts(eager, text, types) == sorted([(resolved, "x"), ("x", resolved)])
    assert facts(eager, text.split("\n\n"), types) == sorted([(short, "x"), ("x", short)])  # Other documents.


def test_no_entity_is_related_to_itself(eager):
    assert facts(eager, "Lee Oswald , or Oswald , or OSWALD", {"Lee Oswald": "PER", "Oswald": "PER"}) == []
    assert facts(eager, "Acme or ACME", {"Acme": None, "ACME": None}) == []


def written(path, overwrite=False):
    triple_writer(path, overwrite, False)(iter(TRIPLES))
    return path


def test_json_is_one_array(tmp_path):
    assert json.loads(written(tmp_path / "kg.json").read_bytes()) == TRIPLES


def test_turtle_reads_back(tmp_path):
    query = """SELECT ?head ?relation ?tail ?score ?text WHERE {
        ?h ?r ?t; rdfs:label ?head. ?r rdfs:label ?relation. ?t rdfs:label ?tail.
        [] rdf:subject ?h; rdf:predicate ?r; rdf:object ?t; sslre:score ?score; sslre:sentence/sslre:text ?text }"""
    found = rdflib.Graph().parse(written(tmp_path / "kg.TTL"), format="turtle").query(query)
    expected = [(NAME, triple["relation"], "ben", 0.75, STORED["text"]) for triple in TRIPLES]
    assert sorted(tuple(term.toPython() for term in line) for line in found) == expected


def test_graphml_reads_back(tmp_path):
    graph = networkx.read_graphml(written(tmp_path / "kg.graphml"))
    assert dict(graph.nodes) == {NAME: HEAD, "Q1": {"name": "ben"}}
    edges = [(h, one["relation"], t, one["score"], json.loads(one["sentences"])) for h, t, one in graph.edges.data()]
    assert edges == [(NAME, triple["relation"], "Q1", 0.75, [STORED]) for triple in TRIPLES]


def test_neo4j_files_read_back_and_replace_only_our_own(tmp_path):
    folder = written(written(tmp_path / "kg.neo4j"), overwrite=True)
    nodes, edges = (
        list(csv.DictReader((folder / name).read_text("utf-8").splitlines()))
        for name in ("nodes.csv", "relationships.csv")
    )
    assert [(node["id:ID"], node["name"], node["type"]) for node in nodes] == [
        (NAME, NAME, "big firm"),
        ("Q1", "ben", ""),
    ]
    assert [[*list(edge.values())[:4], json.loads(edge["sentences"])] for edge in edges] == [
        [NAME, "Q1", triple["relation"], "0.75", [STORED]] for triple in TRIPLES
    ]
    (folder / "nodes.csv").write_text("mine")
    with pytest.raises(SSLREError, match="would be replaced"):
        written(folder, overwrite=True)
