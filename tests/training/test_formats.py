"""A model and a checkpoint of format 1, as the first release wrote them. Every later release must open them."""

import json
import shutil
from dataclasses import fields
from pathlib import Path

import pytest
import tiny
from transformers import AutoModel, TrainerCallback

from hf_sslre import Predictor, SSLREForRelationExtraction, SSLRETrainer, SSLRETrainingArguments
from hf_sslre.cli.main import main
from hf_sslre.data.reading import read_rows
from hf_sslre.training import judging
from hf_sslre.training.checkpoints import MANIFEST

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format1"


class Steps(TrainerCallback):
    def __init__(self):
        self.taken = []

    def on_step_end(self, args, state, control, **_):
        self.taken.append(state.global_step)


def test_the_model_gives_the_scores_that_it_gave():
    expected = list(read_rows(FIXTURES / "predictions.jsonl"))
    rows = [{name: row[name] for name in ("text", "h", "t")} for row in expected]
    found = list(Predictor(FIXTURES / "model", device="cpu", precision="fp32").predict(rows))
    assert len({row["score"] for row in expected}) > 2
    assert [row["prediction"] for row in found] == [row["prediction"] for row in expected]
    assert [row["score"] for row in found] == pytest.approx([row["score"] for row in expected], abs=1e-4)
    assert isinstance(AutoModel.from_pretrained(FIXTURES / "model"), SSLREForRelationExtraction)


def test_the_checkpoint_resumes_at_its_step_and_finishes(tmp_path, monkeypatch):
    checkpoint = FIXTURES / "checkpoint"
    state = json.loads((checkpoint / "trainer_state.json").read_text())
    # The settings that it was made with, whatever the defaults have become.
    run = json.loads((checkpoint / MANIFEST).read_text())["run"]
    settings = {field.name: run[field.name] for field in fields(SSLRETrainingArguments) if field.name in run}
    rows, steps = list(read_rows(FIXTURES / "train.jsonl")), Steps()
    monkeypatch.setattr(judging, "warm_up", None)
    trainer = SSLRETrainer(
        checkpoint, tiny.quick_arguments(tmp_path, **settings), train_dataset=rows, callbacks=[steps]
    )
    trainer.train(checkpoint)
    assert 0 < state["global_step"] < state["max_steps"]
    assert steps.taken == list(range(state["global_step"] + 1, state["max_steps"] + 1))
    assert {int(moments["step"]) for moments in trainer.optimizer.state.values()} == {state["max_steps"]}


@pytest.mark.parametrize("command", ["predict", "train"])
def test_a_model_of_a_newer_format_is_refused_by_name(tmp_path, capsys, command):
    model, rows = shutil.copytree(FIXTURES / "model", tmp_path / "model"), FIXTURES / "train.jsonl"
    config = model / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"format_version": 2}))
    words = [model, rows] if command == "predict" else [rows, "--encoder", model, "--output", tmp_path / "new"]
    assert main([command, *map(str, words)]) == 1
    assert "format version 2" in capsys.readouterr().err.splitlines()[-1]
