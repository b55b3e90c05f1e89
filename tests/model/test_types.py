import numpy as np
import pytest
import tiny
import torch
from transformers import pipeline

from hf_sslre import Predictor, SSLREForRelationExtraction, SSLREProcessor, export_onnx, extract_triples
from hf_sslre.model.packing_sslre import pack
from hf_sslre.model.running_sslre import run_model

TEXT = "ada founded ben ."


def typed_row(head, tail):
    row = tiny.make_row(TEXT, "ada", "ben")
    return row | {"h": row["h"] | {"type": head}, "t": row["t"] | {"type": tail}}


ROWS = [typed_row(*types) for types in [("PERSON", "firm"), ("firm", "person"), ("person", "river"), (None, None)]]


@pytest.fixture
def model(tiny_encoder):
    model = SSLREForRelationExtraction.from_encoder(tiny_encoder, ["NA", "a", "b"], negative_label="NA")
    model.use_entity_types(["Person", "firm", "person"])
    torch.nn.init.normal_(model.marker_types.weight[1:])
    return model


def logits(model, rows=ROWS, **options):
    return run_model(model, SSLREProcessor.for_model(model).tokenise(rows), **options).logits


def test_types_become_ids_that_training_can_hide(model):
    passages = SSLREProcessor.for_model(model).tokenise(ROWS)
    assert passages.types.tolist() == [[1, 2], [2, 1], [1, 0], [0, 0]]
    batch = pack(passages, np.array([1, 0]), "floating", typed=np.array([True, False, True, True]))
    assert batch["type_ids"].tolist() == [[0, 0], [1, 2]]


@pytest.mark.parametrize("markers", ["floating", "inline"])
def test_new_types_change_nothing_until_trained_and_no_type_never_does(tiny_encoder, markers):
    model = SSLREForRelationExtraction.from_encoder(tiny_encoder, ["NA", "a"], markers=markers)
    before = logits(model)
    model.use_entity_types(["person", "firm"])
    assert np.array_equal(logits(model), before)
    model(**SSLREProcessor.for_model(model)([ROWS[0], ROWS[3]])).logits.sum().backward()
    # No type; person as head and as tail; firm as head and as tail.
    assert model.marker_types.weight.grad.any(1).tolist() == [False, True, False, False, True]


def test_more_types_leave_the_known_ones_alone(model):
    before = logits(model)
    model.use_entity_types(["river", "FIRM"])
    assert model.config.entity_types == ["Person", "firm", "river"]
    assert np.array_equal(logits(model), before)
    assert len(np.unique(before[:, 0])) == 4


def test_limits_rule_out_labels_for_known_types_only(model):
    model.config.type_limits = {"a": [["person", "Firm"], ["firm", "city"]]}
    ruled_out = logits(model) != logits(model, type_limits=False)
    assert np.argwhere(ruled_out).tolist() == [[1, 1]]
    parts = [logits(model, share=(rank, 2), max_tokens=1) for rank in (0, 1)]
    np.testing.assert_allclose(sum(parts), logits(model), atol=1e-5)


def test_types_and_limits_reach_every_route(model, tmp_path):
    model.config.type_limits = {"a": [["person", "firm"]]}
    model.classifier.bias.data[1] = 3
    expected = torch.tensor(logits(model)).softmax(1).numpy()
    assert expected[1, 1] == 0 < expected[0, 1]
    model.save_pretrained(folder := tmp_path / "model")
    for stored in (folder, export_onnx(folder, tmp_path / "onnx")):
        np.testing.assert_allclose(Predictor(stored).probabilities(ROWS), expected, atol=1e-5)
    (answer,) = pipeline("relation-extraction", model=str(folder))(ROWS[0])
    (triple,) = [
        triple
        for triple in extract_triples(folder, TEXT, names=[ROWS[0]["h"], ROWS[0]["t"]])
        if triple["relation"] == "a"
    ]
    assert [answer["score"], triple["score"]] == pytest.approx([expected[0, 1]] * 2, abs=1e-5)
