import io
import json
import math
import subprocess
import sys

import pytest
from inference.conftest import tiny_tagger  # noqa: F401
from tiny import make_row, make_rows

from hf_sslre import LLM, SSLREError, align_corpus, label_rows, read_rows
from hf_sslre.cli.main import main
from hf_sslre.data.rows import labels_of, mention_key
from hf_sslre.selection.sources.entailment import Entailment

TEXTS = ["Ada Byron was born in London.", "Ben Okri works for Acme, and never met Ada Byron."]
NAMES = ["Ada Byron", "London", "Ben Okri", "Acme"]
KB = [("Ada Byron", "born in", "London"), ("Ben Okri", "works_for", "Acme"), ("Ben Okri", "founded", "Acme")]
RULES = [{"label": "born_in", "pattern": "{head} was born in {tail}"}]


def facts(rows):
    return {(r["h"]["name"], label, r["t"]["name"]) for r in rows for label in labels_of(r) if label != "NA"}


def test_rules_and_a_knowledge_base_do_not_wait_for_pytorch(schema_file):
    program = (
        "import sys; from hf_sslre import LLM, label_rows;"
        f"rows = label_rows({TEXTS}, {schema_file!r}, rules={RULES}, kb={KB}); print(len(rows), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "8 False\n"


def test_by_default_the_real_entailment_model_labels_raw_text(tmp_path, schema_file, capsys):
    (tmp_path / "text.txt").write_text(" ".join(TEXTS))
    (tmp_path / "names.txt").write_text("\n".join(NAMES))
    assert (
        main(["label", str(tmp_path / "text.txt"), "--schema", schema_file, "--names", str(tmp_path / "names.txt")])
        == 0
    )
    rows = list(read_rows(map(json.loads, capsys.readouterr().out.splitlines())))
    assert len(rows) == 8 and all(vote["source"] == "entailment" for row in rows for vote in row["votes"])
    assert facts(rows) == {("Ada Byron", "born_in", "London"), ("Ben Okri", "works_for", "Acme")}


def test_a_knowledge_base_labels_as_align_does(schema):
    kb = [("Ada Byron", "born_in", "London"), *KB[1:]]
    aligned = {(mention_key(row), row["relation"]) for row in align_corpus(TEXTS, kb, negative_ratio=math.inf)}
    rows = label_rows(TEXTS, schema, kb=KB)
    assert {(mention_key(row), label) for row in rows for label in labels_of(row)} == aligned


def test_a_knowledge_base_abstains_on_strangers_and_follows_ids(schema, caplog):
    names = [{"id": "Q1", "name": "Ada Byron", "aliases": "Ada"}, {"id": "Q2", "name": "London"}, {"name": "Cleo"}]
    kb = [("Q1", "born_in", "Q2"), ("Q1", "likes", "Q2")]
    rows = label_rows(["Ada left London with Cleo."], schema, kb=kb, names=iter(names))
    assert [row.get("relation") for row in rows] == ["born_in", "NA", None, None, None, None]
    assert "lacks 1 of the knowledge base's relations" in caplog.text
    with pytest.raises(SSLREError, match="the schema has none of"):
        label_rows(TEXTS, schema, kb=[("Ben Okri", "likes", "Acme")])


def test_types_prune_the_pairs_unless_they_go_by_other_names(caplog):
    names = [{"name": "Ada Byron", "type": "PER"}, {"name": "London", "type": "LOC"}]

    def sources(head, tail):
        schema = {"born_in": {"description": "{head} was born in {tail}.", "head": head, "tail": tail}}
        rows = label_rows(TEXTS[:1], schema, names=names, rules=lambda row: "born_in")
        return [(vote["source"], vote["label"]) for row in rows for vote in row["votes"]]

    assert sources("per", "loc") == sources("person", "LOC") == [("rule-1", "born_in"), ("types", "NA")]
    assert sources("person", "place") == [("rule-1", "born_in")] * 2 and "No entity has" in caplog.text


def test_earlier_labels_votes_and_checks_are_kept(schema):
    row = make_row(TEXTS[0], "Ada Byron", "London")
    votes = [{"source": "ann", "label": "born_in"}, {"source": "rule-1", "label": "NA"}]
    given = [row | {"relation": "founded", "votes": votes, "page": 3}, row | {"relation": "NA", "checked": True}]
    first, second = label_rows(given, schema, rules=RULES)
    assert (first["relation"], first["original_relation"], first["page"]) == ("born_in", "founded", 3)
    assert first["votes"] == [votes[0], {"source": "rule-1", "label": "born_in"}]
    assert (second["relation"], second["original_relation"], second["checked"]) == ("NA", "born_in", True)


@pytest.mark.parametrize(
    ("name", "content", "count"),
    [
        ("text.txt", "Ada Byron was born in London\nthen, Ben Okri left Acme.\n", 12),
        ("texts.csv", "id,text\n7,Ada Byron was born in London.\n", 2),
        ("texts.jsonl", '{"body": "Ada Byron was born in London."}\n', 2),
        ("rows.csv", "sentence,head,tail\nAda Byron was born in London.,Ada Byron,London\n", 1),
        ("rows.txt", "sentence\thead\ttail\nAda Byron was born in London.\tAda Byron\tLondon\n", 1),
        ("tagged.txt", "<e1>Ada Byron</e1> was born in <e2>London</e2>.\n", 1),
        ("rows.jsonl", json.dumps(make_row(TEXTS[0], "Ada Byron", "London")), 1),
    ],
)
def test_rows_and_raw_text_are_told_apart(tmp_path, schema, name, content, count):
    (tmp_path / name).write_text(content)
    rows = label_rows(
        tmp_path / name, schema, rules=RULES, names=NAMES, text_column="body" if "body" in content else None
    )
    assert len(rows) == count and facts(rows) == {("Ada Byron", "born_in", "London")}


def test_one_sentence_a_line_from_standard_input(tmp_path, schema_file, monkeypatch, capsys):
    text = b"Ada Byron was born in London\nthen, Ben Okri left. Acme closed.\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    (tmp_path / "kb.tsv").write_text("".join("\t".join(fact) + "\n" for fact in KB))
    words = [
        "label",
        "-",
        "--schema",
        schema_file,
        "--kb",
        str(tmp_path / "kb.tsv"),
        "--output",
        str(tmp_path / "o.csv"),
    ]
    assert main([*words, "--lines"]) == 0
    assert [row["relation"] for row in read_rows(tmp_path / "o.csv")] == [
        "born_in",
        "NA",
        ["works_for", "founded"],
        "NA",
    ]
    assert main(words) == 1 and "--overwrite" in capsys.readouterr().err


def test_a_token_classifier_finds_the_entities(schema, tiny_tagger):  # noqa: F811
    rows = label_rows([row["text"] for row in make_rows(30)], schema, ner=tiny_tagger, rules=RULES)
    assert rows == list(read_rows(rows)) and all("type" in row["h"] for row in rows)


def test_text_without_pairs_is_an_error(schema):
    with pytest.raises(SSLREError, match="none of its 1 sentences names two entities"):
        label_rows(["Ada Byron slept."], schema, rules=RULES, names=NAMES)


@pytest.mark.parametrize("name", ["types", "kb", LLM.name, Entailment.name])
def test_a_rule_may_not_take_the_name_of_another_source(schema, name):
    with pytest.raises(SSLREError, match=f"a rule is called '{name}'"):
        label_rows(TEXTS, schema, rules=[RULES[0] | {"name": name}], names=NAMES)
