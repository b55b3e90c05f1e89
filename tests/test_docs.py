"""Runs the examples of the README and the manual, page by page, on the synthetic sample with tiny models."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import fields
from itertools import islice
from pathlib import Path

import endpoint
import pytest
import stand_in_hub
import tiny
from fastapi.testclient import TestClient
from inference.conftest import tiny_tagger  # noqa: F401
from transformers import AutoModelForSequenceClassification, TrainingArguments

from benchmarks import build_tasks
from examples import serve
from hf_sslre import SSLRETrainer, SSLRETrainingArguments, audit_labels, read_rows
from hf_sslre.cli.main import main, parse
from hf_sslre.data.descriptions import load_schema
from hf_sslre.data.sample import write_sample
from hf_sslre.data.writing import write_rows
from hf_sslre.inference.entities import DEFAULT_NER_MODEL
from hf_sslre.selection.sources.entailment import DEFAULT_ENTAILMENT_MODEL, question
from hf_sslre.training.setup import CPU_ENCODER, GPU_ENCODER

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Its commands take hours or the real data. tests/benchmarks runs them on small files.
SLOW_PAGE = ROOT / "docs/reproducing.md"


def blocks(page, languages="python|bash|sh|json"):
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(block):
    return [words for line in block.replace("\\\n", " ").splitlines() if (words := shlex.split(line, comments=True))]


def save_entailment_model(folder, rows, schema):
    """Random weights, scaled to say yes to a tenth of the questions, so that `label` gives several labels."""
    tiny.save_encoder(folder, auto_class=AutoModelForSequenceClassification, id2label={0: "entailment", 1: "neutral"})
    model = AutoModelForSequenceClassification.from_pretrained(folder)
    asked = [question(row, relation.descriptions[0]) for row in rows for relation in schema.values()]
    inputs = tiny.make_tokenizer()(
        *map(list, zip(*asked, strict=True)), padding=True, truncation=True, return_tensors="pt"
    )
    odds = -model(**inputs).logits.detach().diff()
    model.classifier.weight.data *= 10 / odds.std()
    model.classifier.bias.data[0] -= 10 * odds.quantile(0.9) / odds.std()
    model.save_pretrained(folder)


@pytest.fixture(scope="module")
def workplace(tmp_path_factory, tiny_encoder, tiny_tagger):  # noqa: F811
    """The files that the examples name. A folder with a model's name stands in for that model."""
    folder = write_sample(tmp_path_factory.mktemp("workplace"))
    rows, tagged = list(islice(read_rows(folder / "train.jsonl"), 90)), [row["text"] for row in tiny.make_rows(30)]
    files = {
        "train.jsonl": rows,
        "few.jsonl": rows[:40],
        "pairs.jsonl": [{name: row[name] for name in ("text", "h", "t")} for row in rows[40:]],
        "test.jsonl": list(islice(read_rows(folder / "test.jsonl"), 60)),
        "articles.jsonl": [{"text": row["text"]} for row in rows[:5]],
    }
    for name, content in files.items():
        write_rows(content, folder / name, overwrite=True)
    (folder / "corpus.txt").write_text("\n".join([*dict.fromkeys(row["text"] for row in rows), *tagged]))
    shutil.copy(folder / "story.txt", folder / "book.txt")
    for name, model in {CPU_ENCODER: tiny_encoder, GPU_ENCODER: tiny_encoder, DEFAULT_NER_MODEL: tiny_tagger}.items():
        shutil.copytree(model, folder / name)
    save_entailment_model(folder / DEFAULT_ENTAILMENT_MODEL, rows, load_schema(folder / "schema.json"))
    trainer = SSLRETrainer(tiny_encoder, tiny.quick_arguments(folder / "model", max_steps=2), train_dataset=rows)
    trainer.train()
    trainer.save_model()
    return folder


class Shell:
    def __init__(self, monkeypatch):
        monkeypatch.setattr(serve.uvicorn, "run", lambda app, **_: setattr(self, "client", TestClient(app)))
        self.monkeypatch = monkeypatch

    def run(self, words):
        match words:
            case ["hf-sslre", *options] if "--push-to-hub" in options:
                with stand_in_hub.running_hub() as hub:
                    environment = stand_in_hub.environment(hub, "home") | {"PYTHONPATH": str(ROOT / "src")}
                    subprocess.run([sys.executable, "-m", "hf_sslre", *options], env=environment, check=True)
                    assert all("model.safetensors" in files for files in hub.repos.values()) and hub.repos
            case ["hf-sslre", "demo", *_]:  # tests/test_demo.py runs it.
                assert parse(words[1:]).run
            case ["hf-sslre", *options]:
                assert main(options) == 0, words
            case ["torchrun" | "accelerate", *_]:  # In one process: the launchers have tests of their own.
                assert all((ROOT / word).is_file() for word in words if word.endswith(".yaml"))
                self.run(["hf-sslre", *words[words.index("hf_sslre") + 1 :]])
            case ["python", "examples/serve.py", *_]:
                self.monkeypatch.setattr(sys, "argv", words[1:])
                serve.main()
            case ["curl", url, "--json", body]:
                assert self.client.post(url[url.index("/") :], json=json.loads(body)).status_code == 200
            case ["make", target, *_]:
                assert f"\n{target}:" in (ROOT / "Makefile").read_text()
            case ["python", "-m", script, *_]:
                assert (ROOT / f"{script.replace('.', '/')}.py").is_file()
            case _:
                assert words[:2] == ["pip", "install"], f"no way to run {words}"


def check_json(block):
    """A row must be readable, and a schema must load. The rest must be JSON."""
    value = json.loads(block)
    if "h" in value:
        assert next(read_rows([value]))["h"]["pos"] == value["h"]["pos"]
    elif "{head}" in block and "pattern" not in block:
        assert load_schema(value).keys() == value.keys()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page) and page != SLOW_PAGE], ids=lambda p: p.name)
def test_the_examples_run(page, workplace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(workplace, tmp_path / "work"))
    shell, namespace = Shell(monkeypatch), {"__name__": "__main__"}
    with endpoint.serving() as llm:
        for language, block in blocks(page):
            if language == "json":
                check_json(block)
                continue
            block = re.sub(r"https?://[^\s\"']+", llm.url, block)
            if language == "python":
                exec(compile(block, page, "exec"), namespace)
            else:
                for words in commands(block):
                    shell.run(words)


def test_the_slow_commands_use_real_options(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for _, block in blocks(SLOW_PAGE):
        for words in commands(block):
            if words[0] == "hf-sslre":
                assert parse(words[1:]).run
            else:
                assert build_tasks.main(words[3:]) == 1
                assert "is missing" in capsys.readouterr().err


def undocumented(names, page):
    return sorted(name for name in names if f"`{name}`" not in (ROOT / "docs" / page).read_text())


def test_every_setting_is_documented():
    own = {field.name for field in fields(SSLRETrainingArguments)} - {field.name for field in fields(TrainingArguments)}
    assert undocumented(own, "settings.md") == []


def test_every_stored_file_and_column_is_documented(workplace, tmp_path):
    rows = list(read_rows(workplace / "train.jsonl"))
    audit_labels(rows, model=workplace / "model", output=tmp_path, review=5, checked=rows[:2])
    names = set()
    for file in [*tmp_path.iterdir(), *(workplace / "model").iterdir()]:
        names.add(re.sub(r"\w+(?=_sslre\.py)", "*", file.name))
        if file.suffix == ".jsonl":
            names.update(*map(json.loads, file.read_text().splitlines()))
        elif file.name.endswith("summary.json"):
            names.update(json.loads(file.read_text()))
    assert undocumented(names - {"text", "h", "t"}, "files.md") == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[ -]+", "-", re.sub(r"[^\w -]", "", text.lower())) for text in headings], name
