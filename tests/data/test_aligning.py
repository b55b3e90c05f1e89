import math
from collections import Counter
from itertools import count, islice

import pytest
from data.layouts import json_lines, table, workbook

from hf_sslre.data.aligning import labelling as aligning
from hf_sslre.data.aligning.labelling import align_corpus
from hf_sslre.data.rows import checked_rows
from hf_sslre.errors import SSLREError

KB = [("Ada Quill", "born_in", "Tarford"), ("Ada Quill", "lives_in", "Tarford"), ("Bram", "works_for", "Velora, Inc.")]
TEXT = "Ada Quill left Tarford. Rain fell on Tarford.\nVelora, Inc. hired Bram.\n"
HEADER = ["Subject", "Predicate", "Object"]
IRIS = [[f"<http://example.org/{part.replace(' ', '_').replace(',', '%2C')}>" for part in fact] for fact in KB]
TURTLE = """# Names may follow the facts.
@prefix : <http://example.org/> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:Q1 a :Person ; :born_in :Tarford ; :lives_in "Tarford"@en ; :owns [ :in :Nowhere ] .
:Bram :works_for :Q2 .
:Q1 rdfs:label "Ada Quill"@en, "Rain"@de .
:Q2 rdfs:label "Velora, Inc."@de .
"""


def triples(rows):
    return [(row["h"]["name"], row["relation"], row["t"]["name"]) for row in checked_rows(rows)]


@pytest.mark.parametrize(
    "kb",
    [
        table(KB, delimiter="\t"),
        table(KB),
        table([["My facts"], HEADER, *KB, KB[0]], delimiter=";"),
        json_lines(KB),
        json_lines({"h": {"name": h}, "relation": r, "t": {"name": t}} for h, r, t in KB),
        workbook(facts=[HEADER, *KB]),
        table([(h.replace(" ", "_") + "_(poet)", r, t.replace(" ", "_")) for h, r, t in KB], delimiter="\t"),
        table(IRIS, delimiter="\t"),
        "".join(" ".join(fact) + " .\n" for fact in IRIS),
        TURTLE,
    ],
    ids=range(10),
)
def test_each_fact_gives_a_row_from_any_kind_of_table(save, kb):
    assert triples(align_corpus(save(TEXT), save(kb, "kb"), negative_ratio=0)) == KB


@pytest.mark.parametrize(
    ("name", "content"),
    [("a", json_lines([{"text": TEXT, "page": "7"}])), ("a.csv", table([["page", "Text"], ["7", TEXT], ["8", ""]]))],
)
def test_documents_are_split_and_their_columns_pass_through(save, name, content):
    rows = list(align_corpus(save(content, name), KB, negative_ratio=0))
    assert triples(rows) == KB
    assert (rows[0]["text"], rows[0]["page"]) == ("Ada Quill left Tarford.", "7")


def test_the_text_column_can_be_named():
    with pytest.raises(SSLREError, match=r"row 1: field 'text': is not among 'body'.*--text-column"):
        list(align_corpus([{"body": TEXT}], KB))
    assert triples(align_corpus([{"body": TEXT}], KB, text_column="body", negative_ratio=0)) == KB


def test_aliases_ids_and_types(save):
    kb = "head,head_id,head_type,head_aliases,relation,tail\nAda Quill,Q1,person,Ada|Dr. Quill,born_in,Tarford\n"
    (row,) = align_corpus(["Dr. Quill left Tarford, said Ada."], save(kb), negative_ratio=0)
    assert row["h"] == {"name": "Dr. Quill", "pos": [0, 9], "id": "Q1", "type": "person"}


def test_triples_of_ids_with_a_table_of_entities(save):
    entities = table([["id", "name", "aliases"], ["Q1", "Ada", ""], ["Q2", "Paris", ""], ["Q3", "Lutetia", "Paris"]])
    rows = align_corpus(["Q1 says Ada left Paris."], [("Q1", "born_in", "Q3")], entities=save(entities, "e.csv"))
    assert [(row["relation"], row["h"].get("id"), row["t"].get("id")) for row in rows] == [
        ("born_in", "Q1", "Q3"),
        ("NA", None, "Q1"),
    ]


def test_further_names_give_negatives(save):
    rows = align_corpus(
        ["Ada Quill left Tarford for Oslo, Norway."], KB[:1], entities=save("Oslo, Norway\n"), negative_ratio=math.inf
    )
    assert Counter(label for _, label, _ in triples(rows)) == {"born_in": 1, "NA": 5}


@pytest.mark.parametrize("ratio", [0, 0.5, 2])
def test_the_negative_ratio_holds_across_blocks(monkeypatch, ratio):
    monkeypatch.setattr(aligning, "_BLOCK_PAIRS", 50)
    corpus = ["Ada Quill left Tarford."] * 40 + ["Bram left Tarford."] * 100
    rows = list(align_corpus(corpus, [KB[0], KB[2]], negative_ratio=ratio, negative_label="none"))
    assert Counter(row["relation"] for row in rows) == +Counter(born_in=40, none=40 * ratio)


def test_the_seed_decides_the_negatives():
    corpus = [f"Ada Quill left Tarford with Bram on day {day}." for day in range(20)]
    first, again, other = (list(align_corpus(corpus, KB, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_chinese_and_letter_case():
    assert triples(align_corpus(["王明住在北京。"], [("王明", "住", "北京")], negative_ratio=0)) == [
        ("王明", "住", "北京")
    ]
    rows = align_corpus(["ADA QUILL left tarford."], KB[:1], negative_ratio=0, ignore_case=True)
    assert triples(rows) == [("ADA QUILL", "born_in", "tarford")]


def test_an_endless_corpus_streams(monkeypatch):
    monkeypatch.setattr(aligning, "_BLOCK_PAIRS", 50)
    assert len(list(islice(align_corpus((TEXT for _ in count()), KB), 200))) == 200


def test_a_sentence_with_too_many_pairs_is_refused_or_set_aside(tmp_path):
    names = [f"N{number}" for number in range(101)]
    corpus = [" ".join(names), TEXT]
    with pytest.raises(SSLREError, match=r"row 1, the sentence 'N0 .*10,100 entity pairs"):
        list(align_corpus(corpus, KB, entities=names))
    rows = align_corpus(corpus, KB, entities=names, negative_ratio=0, skip_invalid=True, invalid_folder=tmp_path)
    assert triples(rows) == KB
    assert len(list(tmp_path.glob("corpus.invalid-*.jsonl"))) == 1


@pytest.mark.parametrize(
    ("kb", "fault"),
    [
        ("", "kb: holds no triples"),
        ("a\tb\n", "kb: expected the columns head, relation and tail"),
        ("a\tb\tc\na\tb\tc\nd\t\tf\n", "kb: row 3: field '2': is missing"),
        ("head,relation,tail\n,b,c\n", r"kb: row 1 \(line 2\): field 'head': has no name"),
        ("Ada Quill\tborn_in\tOslo\n", "no sentence names both ends of a fact"),
        ("Ada Quill\tTarford\tleft\n", "column 3 looks like the relations"),
        ("left\tAda Quill\tTarford\n", "column 1 looks like the relations"),
        ("".join(f"a{n}\tb{n}\tr{n % 3}\n" for n in range(30)), "column 3 looks like the relations"),
        ("<a:a> <a:b> <a:c> .\n<a:a> <a:b> .\n", "kb: not valid N-Triples or Turtle: .*line 2"),
    ],
)
def test_faults_in_the_knowledge_base(save, kb, fault):
    with pytest.raises(SSLREError, match=fault):
        list(align_corpus([TEXT], save(kb, "kb")))


def test_rdf_gives_ids_and_types(save):
    first = next(align_corpus([TEXT], save(TURTLE), negative_ratio=0))
    assert first["h"] == {"name": "Ada Quill", "pos": [0, 9], "id": "http://example.org/Q1", "type": "Person"}


@pytest.mark.parametrize("name", ["names.txt", "names.csv"])
@pytest.mark.parametrize("content", ["/m/1\tAda Quill\n/m/2\tTarford\n", "Ada Quill\t/m/1\nTarford\t/m/2\n"])
def test_ids_and_names_without_a_header(save, name, content):
    rows = align_corpus([TEXT], [("/m/1", "born_in", "/m/2")], entities=save(content, name), negative_ratio=0)
    assert triples(rows) == KB[:1]


def test_one_column_of_names_without_a_header(save):
    rows = align_corpus([TEXT], KB[:1], entities=save("Rain\nOslo\n", "names.csv"), negative_ratio=math.inf)
    assert ("Rain", "NA", "Tarford") in triples(rows)


def test_any_spacing_within_a_name():
    rows = align_corpus(["So  Ada \u2009Quill  left  Tarford."], KB[:1], negative_ratio=0)
    assert triples(rows) == [("Ada \u2009Quill", "born_in", "Tarford")]


def test_one_sentence_a_line(save):
    corpus = save("Ada Quill resigns\nTarford wins.\nAda Quill left. Tarford mourns.\n")
    (found,) = align_corpus(corpus, KB[:1], negative_ratio=0, lines=True)
    assert found["text"] == "Ada Quill left. Tarford mourns."
