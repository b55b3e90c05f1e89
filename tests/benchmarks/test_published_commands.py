"""The commands of docs/reproducing.md, as written there."""

import json
import re
from pathlib import Path

import datasets
import pytest
import tiny

from benchmarks import accuracy, audit_quality, selection_quality
from hf_sslre.cli.main import main
from hf_sslre.data.reading.catalog import MIRROR_VARIABLE, split_files

PAGE = (Path(__file__).parents[2] / "docs/reproducing.md").read_text()
ENCODER = "google-bert/bert-base-uncased"


def opennre_line(row, name, split):
    """NYT10m has text and character offsets, Wiki20m tokens and token offsets. Test rows list their labels."""
    tokens = row["text"].split()
    line = {"text": row["text"]} if name == "nyt10m" else {"token": tokens}
    for side in "ht":
        start = tokens.index(row[side]["name"])
        place = row[side]["pos"] if name == "nyt10m" else [start, start + 1]
        line[side] = {"id": f"m.{row[side]['name']}", "name": row[side]["name"], "pos": place}
    annotated = {"anno_relation_list": [row["gold"]]} if (name, split) == ("nyt10m", "test") else {}
    return json.dumps(line | {"relation": row["relation"]} | annotated) + "\n"


@pytest.mark.parametrize("name", ["nyt10m", "wiki20m"])
def test_the_paper_s_experiment_runs_on_files_of_the_same_form(name, tiny_encoder, tmp_path, monkeypatch, capsys):
    (tmp_path / "mirror" / name).mkdir(parents=True)
    for seed, (split, file) in enumerate(split_files(name).items()):
        rows = tiny.make_rows(100 if split == "train" else 30, noise=0.2, seed=seed)
        (tmp_path / "mirror" / file).write_text("".join(opennre_line(row, name, split) for row in rows))
    monkeypatch.setenv(MIRROR_VARIABLE, str(tmp_path / "mirror"))
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.chdir(tmp_path)

    train, evaluate = re.findall(rf"^hf-sslre (.*{name}.*)$", PAGE, re.MULTILINE)
    assert f"--method paper --encoder {ENCODER}" in train
    for command in (train, evaluate):
        assert main([tiny_encoder if word == ENCODER else word for word in command.split()]) == 0
    printed = capsys.readouterr().out
    assert "Sentences (30 rows, without NA)" in printed
    assert "AUC" in printed
    assert json.loads(Path("runs", name, "config.json").read_text())["markers"] == "inline"
    assert "precision" in Path("runs", f"{name}-curve.csv").read_text()


@pytest.mark.parametrize("script", [accuracy, selection_quality, audit_quality])
def test_the_table_commands_are_accepted(script, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SSLRE_DATA", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    commands = re.findall(rf"`python -m {script.__name__}(.*?)`", PAGE)
    assert commands
    for command in commands:
        assert script.main([*command.split(), "--table-only"]) == 0
        assert "| system | seeds |" in capsys.readouterr().out
