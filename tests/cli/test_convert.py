import json
from pathlib import Path

import pytest
from data.layouts import FACTS, LAYOUTS, ROWS, json_lines, row, table

from hf_sslre.cli.main import main
from hf_sslre.data.reading import read_rows


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def convert(content, *options):
    Path("input").write_text(content, encoding="utf-8")
    return main(["convert", "input", *options])


def test_rows_go_to_standard_output(capsys):
    assert convert(table([["Satz", "head", "tail", "label"], *FACTS]), "--column", "text=Satz") == 0
    assert capsys.readouterr().out == json_lines(ROWS)


def test_a_bad_row_stops_the_run_or_is_set_aside_beside_the_output(capsys, tmp_path):
    content = LAYOUTS["csv"] + "Ada left.,Ada,Rome,left\n"
    assert convert(content, "--output", "out/rows.jsonl") == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert "input: row 3 (line 4): field 'Entity 2'" in message
    assert not (tmp_path / "out/rows.jsonl").exists()
    assert convert(content, "--output", "out/rows.jsonl", "--skip-invalid") == 0
    assert list(read_rows("out/rows.jsonl")) == ROWS
    assert len(list(tmp_path.glob("out/input.invalid-*.jsonl"))) == 1


def test_negatives_take_the_named_label(capsys):
    assert convert(LAYOUTS["spert"], "--add-negatives", "--negative-label", "none") == 0
    labels = [json.loads(line)["relation"] for line in capsys.readouterr().out.splitlines()]
    assert labels == ["born_in", "none", "works_for", "none"]


def test_a_validation_file():
    rows = [row(f"A{n} B{n}", f"A{n}", f"B{n}", "x") for n in range(20)]
    assert convert(json_lines(rows), "--output", "a", "--validation-output", "a") == 1
    assert convert(json_lines(rows), "--output", "a", "--validation-output", "b", "--validation-fraction", "0.25") == 0
    held_out = list(read_rows("b"))
    assert len(held_out) == 5
    assert list(read_rows("a")) == [given for given in rows if given not in held_out]


def test_parquet_export():
    assert convert(LAYOUTS["csv"], "--parquet") == 1
    assert convert(LAYOUTS["csv"], "--parquet", "--output", "export") == 0
    assert list(read_rows("export/data/train.parquet")) == ROWS


@pytest.mark.parametrize("name", ["README.md", "data/train.parquet", "data/mine.txt"])
def test_an_export_replaces_only_its_own_unedited_files(name, capsys):
    export = ("--parquet", "--output", "export", "--overwrite")
    assert convert(LAYOUTS["csv"], *export) == convert(json_lines(ROWS[:1]), *export) == 0
    Path("export", name).write_text("mine")
    assert convert(LAYOUTS["csv"], *export) == 1
    assert "would be replaced" in capsys.readouterr().err
    assert Path("export", name).read_text() == "mine"


@pytest.mark.parametrize("options", [[], ["--parquet"]])
def test_a_disk_that_fills_up_is_reported_under_the_outputs_name(options, capsys):
    resource = pytest.importorskip("resource")
    Path("input").write_text(json_lines(ROWS[0] | {"n": str(n**9)} for n in range(2_000)))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, before[1]))
    try:
        code = main(["convert", "input", "--output", "out", *options])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert code == 1 and "cannot write out (File too large)" in capsys.readouterr().err


def test_duplicates_go_only_when_asked_and_twins_stay(capsys):
    twin = ROWS[0] | {"relation": "another"}
    content = json_lines([ROWS[0], twin, ROWS[0]])
    assert convert(content) == 0
    assert capsys.readouterr().out == content
    assert convert(content, "--drop-duplicates") == 0
    assert capsys.readouterr().out == json_lines([ROWS[0], twin])
