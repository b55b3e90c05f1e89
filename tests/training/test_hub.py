import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import ModelCard
from stand_in_hub import environment, running_hub

SCRIPTS = Path(__file__).parent / "hub_scripts"
OWNERS_CARD = b"---\nlicense: cc-by-4.0\ntags: [news]\n---\nWhat the owner wrote.\n"


def report_of(script, hub, folder, *words):
    env = environment(hub, folder / "home") | {"PYTHONPATH": str(SCRIPTS.parents[1])}
    command = [sys.executable, SCRIPTS / script, *words]
    done = subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def pushed(tiny_encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pushing")
    with running_hub() as hub:
        hub.repos["tester/edited"] = {"README.md": OWNERS_CARD}
        yield SimpleNamespace(hub=hub, folder=folder, report=report_of("publish.py", hub, folder, tiny_encoder, folder))


def card_of(pushed, repo):
    return ModelCard(pushed.hub.repos[f"tester/{repo}"]["README.md"].decode())


@pytest.mark.parametrize("way", ["trainer", "model", "saved", "pipeline"])
def test_each_way_of_pushing_gives_back_the_trained_model(pushed, way):
    assert pushed.report[way] == pushed.report["trained"]
    card = card_of(pushed, way)
    assert f'model_id = "tester/{way}"' in card.text
    assert "Micro F1" in [result.metric_name for result in card.data.eval_results]


def test_a_model_on_the_hub_loads_with_the_installed_code(pushed):
    *ours, tokenizer = pushed.report["modules"]
    assert ours == [f"hf_sslre.model.{name}_sslre" for name in ("configuration", "modeling", "processing")]
    assert tokenizer.startswith("transformers.")
    assert pushed.report["predicted"] in [answer["label"] for answer in pushed.report["trained"]]


def test_an_export_loads_from_the_hub(pushed):
    exported, trained = ([answer["score"] for answer in pushed.report[name]] for name in ("onnx", "trained"))
    assert exported == pytest.approx(trained, abs=1e-4)


def test_a_push_during_training_is_a_whole_model(pushed):
    repo, files = pushed.hub.commits[0]
    assert repo == "tester/trainer"
    assert {"config.json", "model.safetensors", "tokenizer.json", "pipeline_sslre.py", "README.md"} <= files
    assert "last-checkpoint/sslre_checkpoint.json" in pushed.hub.repos[repo]


def test_nothing_private_is_pushed(pushed):
    assert not any("training_args" in name for _, files in pushed.hub.commits for name in files)
    for repo, files in pushed.hub.repos.items():
        for name, content in files.items():
            assert b"hf_secret_token" not in content, (repo, name)
            assert str(pushed.folder.parent).encode() not in content, (repo, name)
            assert b"is a native of" not in content, (repo, name)


def test_the_owners_card_and_tags_survive(pushed):
    edited = card_of(pushed, "edited")
    assert edited.text.startswith("What the owner wrote.")
    assert "## Scores" in edited.text
    assert "news" in edited.data.tags
    assert edited.data.license == "cc-by-4.0"
    assert "mine" in card_of(pushed, "model").data.tags
    assert card_of(pushed, "trainer").data.license == "mit"


def test_a_failed_download_is_reported_as_one(pushed):
    assert "tester/absent is no folder here, and could not be downloaded" in pushed.report["absent"]


def test_the_cards_example_runs_without_the_package(pushed, tmp_path):
    example = re.search(r"```python\n(.*?)```", card_of(pushed, "model").text, re.DOTALL)[1]
    report = report_of("without_package.py", pushed.hub, tmp_path, example, tmp_path / "again")
    assert report["card"] == report["saved_again"] == pushed.report["trained"]
    assert report["logits"] == [1, 4]
