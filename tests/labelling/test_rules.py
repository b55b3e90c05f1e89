import json
import logging

import pytest
from tiny import make_row

from hf_sslre import SSLREError, label_rows

ROW = make_row("As we know, Ada Byron (a poet’s child) was BORN in old London in 1815.", "Ada Byron", "London")


def typed(row, head, tail):
    return row | {"h": row["h"] | {"type": head}, "t": row["t"] | {"type": tail}}


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("{head} ... born in * {tail}", True),
        ("{Head}…born in *{tail}", True),
        ("know, {head} (a poet's ... raised | born in old|new {tail} in", True),
        ("{head} ... bor* in very| old {tail}", True),
        ("{head} * born in * {tail}", False),
        ("{head} ... born in {tail}", False),
        ("{head} ... bor in * {tail}", False),
        ("now, {head} ... {tail}", False),
        ("{tail} ... {head}", False),
    ],
)
def test_patterns(schema, pattern, matches):
    (row,) = label_rows([ROW], schema, rules=[{"label": "Born In", "pattern": pattern}])
    assert row["votes"] == [{"source": "rule-1", "label": "born_in"}] * matches
    assert ("relation" in row) == matches


def test_a_script_without_spaces(schema):
    rules = [{"label": "born_in", "pattern": "{head}出生于{tail}"}]
    assert label_rows([make_row("鲁迅出生于绍兴。", "鲁迅", "绍兴")], schema, rules=rules)[0]["relation"] == "born_in"


def test_types_and_symmetry(caplog):
    schema = {"wed": {"description": "{head} wed {tail}.", "symmetric": True}}
    rules = [{"label": "wed", "pattern": "{head} wed {tail}", "head": "per|god"}, {"label": "none", "tail": ["LOC"]}]
    row = make_row("Ada wed Ben", "Ben", "Ada")
    rows = [typed(row, "ORG", "PER"), typed(row, "PER", "ORG"), row, typed(row, "PER", "loc")]
    assert [one.get("relation") for one in label_rows(rows, schema, rules=rules)] == ["wed", None, None, "NA"]
    assert "rule-1 asks for the type 'god', which no entity has" in caplog.text
    with pytest.raises(SSLREError, match="rule 1: field 'pattern': is missing"):
        label_rows(rows, schema, rules=[{"label": "wed", "patern": "{head} wed {tail}", "head": "per"}])


def test_functions_and_the_table_of_coverage_and_conflicts(schema, caplog):
    def mentions_birth(row):
        return "born_in" if "BORN" in row["text"] else None

    caplog.set_level(logging.INFO, "hf_sslre")
    rows = label_rows([ROW, make_row("Ada saw Ben", "Ada", "Ben")], schema, rules=[mentions_birth, lambda row: "NA"])
    assert [row["relation"] for row in rows] == ["born_in", "NA"]
    lines = [line.split() for line in caplog.text.splitlines()]
    assert ["1", "50.0%", "1", "1", "mentions_birth"] in lines and ["2", "100.0%", "1", "1", "rule-2"] in lines
    with pytest.raises(SSLREError, match="the rule rule-1: 'True' is not among the schema's labels"):
        label_rows([ROW], schema, rules=lambda row: True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rules.csv", "\ufeffMy rules;;\r\n\r\nName;Relation;Pattern\r\nborn; BORN_IN ;{head} ... {tail}\r\n;;\r\n"),
        ("rules.txt", "label\tpattern\tname\tnote\nborn_in\t{head} ... {tail}\tborn\tfirst try\n"),
        ("rules.json", json.dumps([{"name": "born", "label": "born_in", "pattern": "{head} ... {tail}"}], indent=1)),
    ],
)
def test_files_as_people_save_them(tmp_path, schema, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert label_rows([ROW], schema, rules=tmp_path / name)[0]["votes"] == [{"source": "born", "label": "born_in"}]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("x,wed,{head} wed {tail}", r"row 1 \(line 2\): field 'label': 'wed' is not among"),
        ("x,,{head} wed {tail}", "field 'label': is missing"),
        ("x,born_in,", "field 'pattern': is missing"),
        ("x,born_in,{head} was born", "once each"),
        ("x,born_in,{head} .* {tail}", "looks like a regular expression"),
        ("x,born_in,{head} * {tail}\nx,founded,{head} * {tail}", "an earlier rule is called 'x'"),
        ("", "holds no rules"),
    ],
)
def test_faults_name_the_file_row_and_field(tmp_path, schema, lines, message):
    (tmp_path / "rules.csv").write_text(f"name,label,pattern\n{lines}\n")
    with pytest.raises(SSLREError, match=f"rules.csv: .*{message}"):
        label_rows([ROW], schema, rules=tmp_path / "rules.csv")
