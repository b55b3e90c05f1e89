"""A model and a checkpoint of each format, as its release wrote them. Every later release must open them."""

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
from hf_sslre.model.settings_sslre import FORMAT_VERSION
from hf_sslre.training import selecting
from hf_sslre.training.checkpoints import MANIFEST

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMATS = [FIXTURES / f"format{version}" for version in range(1, FORMAT_VERSION + 1)]
each_format = pytest.mark.parametrize("stored", FORMATS, ids=lambda folder: folder.name)


class Steps(TrainerCallback):
    def __init__(self):
        self.taken = []

    def on_step_end(self, args, state, control, **_):
        self.taken.append(state.global_step)


@each_format
def test_the_model_gives_the_scores_that_it_gave(stored):
    expected = list(read_rows(stored / "predictions.jsonl"))
    rows = [{name: row[name] for name in ("text", "h", "t")} for row in expected]
    found = list(Predictor(stored / "model", device="cpu", precision="fp32").predict(rows))
    assert len({row["score"] for row in expected}) > 2
    assert [row["prediction"] for row in found] == [row["prediction"] for row in expected]
    assert [row["score"] for row in found] == pytest.approx([row["score"] for row in expected], abs=1e-4)
    assert isinstance(AutoModel.from_pretrained(stored / "model"), SSLREForRelationExtraction)


@each_format
@pytest.mark.parametrize("new_model", [False, True])
def test_the_checkpoint_resumes_at_its_step_and_finishes(stored, new_model, tmp_path, monkeypatch):
    checkpoint = stored / "checkpoint"
    state = json.loads((checkpoint / "trainer_state.json").read_text())
    # The settings that it was made with, whatever the defaults have become.
    run = json.loads((checkpoint / MANIFEST).read_text())["run"]
    settings = {field.name: run[field.name] for field in fields(SSLRETrainingArguments) if field.name in run}
    if stored != FORMATS[-1]:  # These defaults have changed, and a resumed run keeps the old values by itself.
        settings |= {"context_tokens": None, "num_train_epochs": None, "learning_rate": None}
    rows, steps = list(read_rows(stored / "train.jsonl")), Steps()
    monkeypatch.setattr(selecting.Selector, "warm_up", None)
    model = SSLREForRelationExtraction.from_pretrained(checkpoint)
    if new_model:  # As --resume makes it: from the encoder, with today's defaults.
        model.config.update({"marker_geometry": True, "entity_types": None, "type_limits": None})
        tokenizer, model = model.tokenizer, SSLREForRelationExtraction(model.config)
        model.tokenizer = tokenizer
    trainer = SSLRETrainer(model, tiny.quick_arguments(tmp_path, **settings), train_dataset=rows, callbacks=[steps])
    trainer.train(checkpoint)
    assert 0 < state["global_step"] < state["max_steps"]
    assert steps.taken == list(range(state["global_step"] + 1, state["max_steps"] + 1))
    assert {int(moments["step"]) for moments in trainer.optimizer.state.values()} == {state["max_steps"]}
    assert trainer.model.config.marker_geometry == (stored.name != "format1")


@pytest.mark.parametrize("command", ["predict", "train"])
def test_a_model_of_a_newer_format_is_refused_by_name(tmp_path, capsys, command):
    model, rows = shutil.copytree(FORMATS[0] / "model", tmp_path / "model"), FORMATS[0] / "train.jsonl"
    config = model / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"format_version": 99}))
    words = [model, rows] if command == "predict" else [rows, "--encoder", model, "--output", tmp_path / "new"]
    assert main([command, *map(str, words)]) == 1
    assert "format version 99" in capsys.readouterr().err.splitlines()[-1]
