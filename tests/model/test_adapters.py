import json

import numpy as np
import pytest
import tiny
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModel

from hf_sslre import Predictor, SSLREForRelationExtraction, SSLREProcessor

ROWS = tiny.make_rows(8)


def new_model(encoder):
    model = SSLREForRelationExtraction.from_encoder(encoder, ["NA", "a"])
    model.use_entity_types(["person"])
    return model


def lora(**settings):
    return LoraConfig(r=2, **settings)


def trained(model):
    """The scores after two steps, and the names of the weights that moved."""
    before = {name: values.clone() for name, values in model.named_parameters()}
    optimizer = torch.optim.SGD(model.parameters(), 1.0)
    for _ in range(2):
        model.train()(**SSLREProcessor.for_model(model)(ROWS), labels=torch.arange(8) % 2).loss.backward()
        optimizer.step()
    return scores(model), [name for name, values in model.named_parameters() if not torch.equal(values, before[name])]


def scores(model):
    return Predictor(model).probabilities(ROWS)


@pytest.mark.parametrize("way", ["add_adapter", "get_peft_model"])
@pytest.mark.parametrize("targets", [None, "all-linear"])
def test_lora_trains_saves_loads_and_merges(tiny_encoder, tmp_path, way, targets):
    model = new_model(tiny_encoder)
    if way == "add_adapter":
        model.add_adapter(lora(target_modules=targets))
    else:
        get_peft_model(model, lora(target_modules=targets)).get_base_model().prepare_adapters()
    expected, moved = trained(model)
    assert {name.split(".")[0] for name in moved} == {"encoder", "classifier", "geometry", "marker_roles"}
    assert all("lora_" in name for name in moved if name.startswith("encoder"))

    model.save_pretrained(tmp_path / "lora")
    assert str(tmp_path.parent) not in (tmp_path / "lora/config.json").read_text()
    loaded = AutoModel.from_pretrained(tmp_path / "lora")
    assert np.array_equal(scores(loaded), expected)
    loaded.prepare_adapters()
    trainable = [{name for name, values in one.named_parameters() if values.requires_grad} for one in (model, loaded)]
    assert trainable[0] == trainable[1]

    loaded.merge_and_unload().save_pretrained(tmp_path / "merged")
    assert json.loads((tmp_path / "merged/config.json").read_text())["adapters"] is None
    assert loaded.state_dict().keys() == new_model(tiny_encoder).state_dict().keys()
    np.testing.assert_allclose(scores(tmp_path / "merged"), expected, atol=1e-5)


def test_pefts_own_saving_and_merging_keep_the_heads(tiny_encoder, tmp_path):
    model = get_peft_model(new_model(tiny_encoder), lora(task_type="SEQ_CLS"))
    model.prepare_adapters()
    expected, _ = trained(model)
    model.save_pretrained(tmp_path / "adapter")
    loaded = PeftModel.from_pretrained(new_model(tiny_encoder), tmp_path / "adapter")
    assert np.array_equal(scores(loaded), expected)
    loaded.merge_and_unload().save_pretrained(tmp_path / "merged")
    np.testing.assert_allclose(scores(tmp_path / "merged"), expected, atol=1e-5)
