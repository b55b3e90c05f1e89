import csv
import json
import shutil

import forked
import pytest
import tiny

from hf_sslre.cli.main import main
from hf_sslre.data.writing import write_rows


@pytest.fixture
def rows_file(tmp_path):
    write_rows(tiny.make_rows(120, seed=3), tmp_path / "rows.jsonl")
    return str(tmp_path / "rows.jsonl")


def output_rows(text):
    return [json.loads(line) for line in text.splitlines()]


def test_predict_and_evaluate_agree(tiny_model, rows_file, capsys):
    assert main(["predict", tiny_model, rows_file]) == 0
    captured = capsys.readouterr()
    rows = output_rows(captured.out)
    assert [row["text"] for row in rows] == [row["text"] for row in tiny.make_rows(120, seed=3)]
    assert "Rows 1 to 120" in captured.err
    assert main(["evaluate", tiny_model, rows_file, "--json", "--batch_tokens", "64"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["accuracy"] == sum(row["prediction"] == row["relation"] for row in rows) / 120 > 0.7
    assert {"micro_precision", "micro_recall", "micro_f1", "macro_f1", "per_relation", "bag"} <= set(scores)


def test_evaluate_writes_a_table_and_a_curve(tiny_model, rows_file, tmp_path, capsys):
    curve = tmp_path / "curve.csv"
    assert main(["evaluate", tiny_model, rows_file, "--bag-pooling", "AVG", "--curve", str(curve)]) == 0
    assert "AVG pooling" in capsys.readouterr().out
    points = list(csv.DictReader(curve.read_text().splitlines()))
    assert list(points[0]) == ["rank", "precision", "recall"]
    assert float(points[-1]["recall"]) == 1


def test_a_used_output_is_kept(tiny_model, rows_file, tmp_path, capsys):
    used = shutil.copyfile(rows_file, tmp_path / "used.jsonl")
    for command in (["predict", "--output"], ["evaluate", "--curve"]):
        assert main([command[0], tiny_model, rows_file, command[1], str(used)]) == 1
        assert "already exists" in capsys.readouterr().err


def test_evaluate_names_the_row_without_a_label(tiny_model, tmp_path, capsys):
    write_rows([*tiny.make_rows(2), tiny.make_row("ada founded ben", "ada", "ben")], tmp_path / "rows.jsonl")
    assert main(["evaluate", tiny_model, str(tmp_path / "rows.jsonl")]) == 1
    assert "rows.jsonl: row 3: field 'relation'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--threshold", "50"], "from 0 to 1"),
        (["--threshold", "nan"], "from 0 to 1"),
        (["--device", "gpu"], "is no device"),
        (["--device", "cuda:99"], "has no device"),
        (["--batch-tokens", "0"], "at least 1 token"),
    ],
)
def test_bad_settings(tiny_model, rows_file, capsys, options, message):
    assert main(["predict", tiny_model, rows_file, *options]) == 1
    assert message in capsys.readouterr().err


def test_what_is_no_model_gets_advice(tiny_model, tiny_encoder, rows_file, tmp_path, capsys):
    cut = shutil.copytree(tiny_model, tmp_path / "cut")
    (cut / "model.safetensors").write_bytes((cut / "model.safetensors").read_bytes()[:5000])
    for model, message in [
        (tmp_path / "absent", "there is no folder"),
        (tmp_path, "has no config.json"),
        (rows_file, "is a file and no model"),
        (tiny_encoder, "not a trained relation extractor: train on it"),
        (cut, "damaged or cut off"),
    ]:
        assert main(["predict", str(model), rows_file]) == 1
        captured = capsys.readouterr()
        assert message in captured.err.splitlines()[-1]
        assert not captured.out


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_two_processes_write_what_one_does(tiny_model, rows_file, capsys, command):
    words = [command, tiny_model, rows_file, "--batch-tokens", "100", "--device", "cpu"]
    ended = forked.run_ranks(main, words)
    assert main(words) == 0
    assert [(one.code, one.out) for one in ended] == [(0, capsys.readouterr().out), (0, "")]


def test_two_processes_extract_what_one_does(tiny_model, tmp_path, capsys, caplog):
    rows = tiny.make_rows(300)
    (tmp_path / "text.txt").write_text("\n\n".join(row["text"] for row in rows))
    (tmp_path / "names.txt").write_text("\n".join(sorted({row[side]["name"] for row in rows for side in "ht"})))
    words = ["extract", tiny_model, str(tmp_path / "text.txt"), "--names", str(tmp_path / "names.txt")]
    words += ["--batch-tokens", "100", "--device", "cpu", "--threshold", "0"]
    ended = forked.run_ranks(main, words)
    assert main(words) == 0
    assert [(one.code, one.out) for one in ended] == [(0, capsys.readouterr().out), (0, "")]
    assert (count := len(output_rows(ended[0].out))) > 1
    assert f"Triples found: {count}." in caplog.text


def test_a_bad_file_stops_both_processes(tiny_model, tmp_path):
    ended = forked.run_ranks(main, ["predict", tiny_model, str(tmp_path / "absent.jsonl")])
    assert [(one.code, "absent.jsonl: No such file" in one.last_line) for one in ended] == [(1, True)] * 2
