import json

import pytest

from examples import audit_then_retrain, train_with_trainer
from hf_sslre import Predictor, load_relations
from hf_sslre.cli.main import main
from hf_sslre.data.writing import write_rows


@pytest.fixture
def rows_file(sample_rows, tmp_path):
    write_rows(sample_rows[:64], tmp_path / "rows.jsonl")
    return str(tmp_path / "rows.jsonl")


def test_train_with_trainer(rows_file, tiny_encoder, tmp_path):
    files = ["--train_file", rows_file, "--validation_file", rows_file, "--output_dir", str(tmp_path / "model")]
    train_with_trainer.main([*files, "--model_name_or_path", tiny_encoder, "--max_steps", "3"])
    reported = json.loads((tmp_path / "model" / "eval_results.json").read_text())
    scores = Predictor(tmp_path / "model").evaluate(load_relations(rows_file))
    assert scores["accuracy"] == pytest.approx(reported["eval_accuracy"], abs=0.04)


def test_audit_then_retrain(rows_file, tiny_encoder, tmp_path, capsys):
    audit_then_retrain.main([rows_file, str(tmp_path / "model"), "--encoder", tiny_encoder])
    assert capsys.readouterr().out.count(" -> ") == 5
    assert json.loads((tmp_path / "model" / "training_summary.json").read_text())["rows"] == 64


def test_train_reads_a_cleaned_file(rows_file, tiny_encoder, tiny_model, tmp_path):
    audit, cleaned, model = (str(tmp_path / name) for name in ("audit", "cleaned.jsonl", "model"))
    assert main(["audit", rows_file, "--output", audit, "--model", tiny_model]) == 0
    assert main(["clean", audit, "--flagged", "unlabel", "--output", cleaned]) == 0
    assert main(["train", cleaned, "--output", model, "--encoder", tiny_encoder, "--max-steps", "2"]) == 0
    assert json.loads((tmp_path / "model" / "training_summary.json").read_text())["rows_without_label"] > 0
