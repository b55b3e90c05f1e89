import json
import shutil

import pytest
from safetensors.torch import load_file, save_file

from hf_sslre import Predictor, SSLREForRelationExtraction, SSLREProcessor
from hf_sslre.model.saving_sslre import END, START, merged_card


def test_a_bare_model_saves_its_tokenizer_and_card_after_its_folder_is_gone(tiny_model, tmp_path):
    source = shutil.copytree(tiny_model, tmp_path / "source")
    model, card = SSLREForRelationExtraction.from_pretrained(source), (source / "README.md").read_text()
    shutil.rmtree(source)
    model.save_pretrained(tmp_path / "copy")
    assert SSLREProcessor.from_pretrained(tmp_path / "copy").tokenizer.get_vocab() == model.tokenizer.get_vocab()
    assert (tmp_path / "copy/README.md").read_text() == card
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
