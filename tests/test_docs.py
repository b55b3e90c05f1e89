"""Runs the Python in the README and the manual, page by page, and checks the commands shown there."""

import re
import shlex
import shutil
from dataclasses import fields
from itertools import islice
from pathlib import Path

import pytest
import tiny
from transformers import TrainingArguments

from hf_sslre import SSLRETrainer, SSLRETrainingArguments
from hf_sslre.cli.main import parse
from hf_sslre.data.reading import read_rows
from hf_sslre.data.sample import write_sample
from hf_sslre.data.writing import write_rows
from hf_sslre.training import setup

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def workplace(tmp_path_factory, tiny_encoder):
    folder = write_sample(tmp_path_factory.mktemp("workplace"))
    for name, count in (("train.jsonl", 90), ("test.jsonl", 60)):
        write_rows(list(islice(read_rows(folder / name), count)), folder / name, overwrite=True)
    args = tiny.quick_arguments(folder / "model", max_steps=2)
    trainer = SSLRETrainer(tiny_encoder, args, train_dataset=read_rows(folder / "train.jsonl"))
    trainer.train()
    trainer.save_model()
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, workplace, tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(workplace, tmp_path / "work"))
    monkeypatch.setattr(setup, "CPU_ENCODER", tiny_encoder)
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block.replace("sentence-transformers/all-MiniLM-L6-v2", tiny_encoder), page, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_use_real_options(page):
    for block in blocks(page, "bash|sh|shell"):
        for line in re.findall(r"(?:^hf-sslre|-m hf_sslre) ([^|>#\n]*)", block.replace("\\\n", " "), re.MULTILINE):
            assert parse(shlex.split(line)).run


def test_every_setting_is_documented():
    own = {field.name for field in fields(SSLRETrainingArguments)} - {field.name for field in fields(TrainingArguments)}
    page = (ROOT / "docs" / "training.md").read_text()
    assert sorted(name for name in own if f"`{name}`" not in page) == []
