import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import ModelCard
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoModelForTokenClassification, PreTrainedModel
from transformers.utils.hub import PushToHubMixin

from hf_sslre import Predictor, SSLREError, SSLREForRelationExtraction, SSLREProcessor
from hf_sslre.lookup import load_pretrained
from hf_sslre.model.saving_sslre import END, START, merged_card


def test_a_bare_model_saves_its_tokenizer_and_card_after_its_folder_is_gone(tiny_model, tmp_path):
    source = shutil.copytree(tiny_model, tmp_path / "source")
    model, card = SSLREForRelationExtraction.from_pretrained(source), (source / "README.md").read_text()
    shutil.rmtree(source)
    model.save_pretrained(tmp_path / "copy")
    assert SSLREProcessor.from_pretrained(tmp_path / "copy").tokenizer.get_vocab() == model.tokenizer.get_vocab()
    assert (tmp_path / "copy/README.md").read_text() == re.sub("(?m)^model_id = .*", 'model_id = "copy"', card)
    stored = json.loads((tmp_path / "copy/config.json").read_text())
    for reference in (*stored["auto_map"].values(), stored["custom_pipelines"]["relation-extraction"]["impl"]):
        module, name = reference.split(".")
        assert f"class {name}(" in (tmp_path / "copy" / f"{module}.py").read_text()


def test_a_users_grown_tokenizer_is_not_overwritten(tiny_model, tmp_path):
    model = SSLREForRelationExtraction.from_pretrained(tiny_model)
    tokenizer = SSLREProcessor.from_pretrained(tiny_model).tokenizer
    tokenizer.add_tokens(["brandnew"])
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    tokenizer.save_pretrained(tmp_path)
    model.save_pretrained(tmp_path)
    assert "brandnew" in SSLREForRelationExtraction.from_pretrained(tmp_path).tokenizer.get_vocab()


def test_missing_heads_are_an_error(tiny_model, tmp_path):
    weights = shutil.copytree(tiny_model, tmp_path / "model") / "model.safetensors"
    save_file({name: value for name, value in load_file(weights).items() if name.startswith("encoder")}, weights)
    with pytest.raises(ValueError, match="weights are missing, such as classifier"):
        SSLREForRelationExtraction.from_pretrained(weights.parent)


def test_a_missing_tokenizer_is_an_error(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer*"))
    for load in (Predictor, SSLREProcessor.from_pretrained):
        with pytest.raises(ValueError, match="no tokenizer came with this model"):
            load(folder)


def test_a_new_card_replaces_only_our_part():
    old = f"---\nlicense: mit\ntags: [mine]\nmodel-index: [old]\n---\nBefore\n{START}\nold\n{END}\nAfter\n"
    new = f"---\ntags: [ours]\n---\n{START}\nnew \\1\n{END}\n"
    merged = merged_card(old, new)
    assert merged.endswith(f"Before\n{START}\nnew \\1\n{END}\nAfter\n")
    assert "license: mit" in merged
    assert "- ours\n- mine" in merged
    assert "old" not in merged
    assert merged_card(merged, new) == merged


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "tokenizer_config.json", "config.json"])
def test_a_cut_off_file_is_named(tiny_model, tiny_encoder, tmp_path, name):
    for source, load in [
        (tiny_model, SSLREForRelationExtraction.from_pretrained),
        (tiny_model, Predictor),
        (tiny_encoder, lambda folder: SSLREForRelationExtraction.from_encoder(folder, ["a", "b"])),
        (tiny_encoder, lambda folder: load_pretrained(AutoModel, folder, "advice")),
    ]:
        file = shutil.copytree(source, tmp_path, dirs_exist_ok=True) / name
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
        with pytest.raises(SSLREError, match=f"{name} is damaged or cut off"):
            load(tmp_path)


def test_an_outside_model_without_its_head_is_refused(tiny_encoder):
    with pytest.raises(SSLREError, match=r"such as classifier\.bias: name a tagger"):
        load_pretrained(AutoModelForTokenClassification, tiny_encoder, "name a tagger")


def test_no_model_takes_kernels_from_the_hub(tiny_model, tiny_encoder):
    ours = SSLREForRelationExtraction
    models = [ours.from_pretrained(tiny_model), ours.from_encoder(tiny_encoder, ["a", "b"])]
    models.append(load_pretrained(AutoModel, tiny_encoder, "")[0])
    assert not any(
        part.use_kernels for model in models for part in model.modules() if isinstance(part, PreTrainedModel)
    )


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_saving_replaces_only_our_own_model(tiny_model, tmp_path, name):
    model = SSLREForRelationExtraction.from_pretrained(tiny_model)
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(SSLREError, match=f"{name} would be replaced"):
        model.save_pretrained(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ['{"mine": 1}']
    for _ in range(2):
        model.save_pretrained(tmp_path / "again")


def test_saving_with_a_push_uploads_only_the_model(tiny_model, tmp_path, monkeypatch):
    model, uploaded = SSLREForRelationExtraction.from_pretrained(tiny_model), {}
    (tmp_path / "README.md").write_text("My notes.")

    def card_from_hub(*_, **__):
        (tmp_path / "train.log").write_text("Written by another program meanwhile.")
        return ModelCard("---\ntags: []\n---\nBlank.")

    def upload(self, folder, *_, **__):
        uploaded.update({file.name: file.read_bytes() for file in Path(folder).iterdir()})

    hub = SimpleNamespace(create_repo=lambda name, **_: SimpleNamespace(repo_id=f"me/{name}"))
    monkeypatch.setattr("transformers.modeling_utils.hf_api", lambda: hub)
    monkeypatch.setattr("transformers.modeling_utils.create_and_tag_model_card", card_from_hub)
    monkeypatch.setattr("hf_sslre.model.saving_sslre.card_on_hub", lambda *_: None)
    monkeypatch.setattr(PushToHubMixin, "_upload_modified_files", upload)
    model.save_pretrained(tmp_path, push_to_hub=True, repo_id="extractor", state_dict=model.state_dict())
    assert set(uploaded) == {file.name for file in tmp_path.iterdir()} - {"train.log"}
    assert uploaded["model.safetensors"] == (tmp_path / "model.safetensors").read_bytes()
    assert b'model_id = "me/extractor"' in uploaded["README.md"]
    assert b"My notes." not in uploaded["README.md"]
    assert "My notes." in (tmp_path / "README.md").read_text()
