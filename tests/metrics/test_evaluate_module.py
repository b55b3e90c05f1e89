import re
from pathlib import Path

import evaluate
import numpy as np
import pytest

import hf_sslre
from hf_sslre.errors import SSLREError

LABELS = ["NA", "a", "b"]


@pytest.fixture
def metric(tmp_path):
    return evaluate.load(hf_sslre.METRIC_PATH, cache_dir=str(tmp_path))


@pytest.mark.parametrize(
    "inputs",
    [
        {"predictions": ["a", "NA", "b", "NA"], "references": ["a", "a", "NA", "NA"]},
        {"predictions": ["a", "NA", "b", "NA"], "references": ["a", ["a"], ["NA"], "NA"]},
        {"predictions": ["a", "-", "b", "-"], "references": ["a", "a", "-", "-"], "negative_label": "-"},
        {"predictions": [1, 0, 2, 0], "references": [1, 1, 0, 0], "negative_label": 0},
        {"predictions": np.array([1, 0, 2, 0]), "references": np.array([1, 1, 0, 0]), "labels": LABELS},
        {"predictions": [1, 0, 2, 0], "references": ["a", "a", "NA", "NA"], "labels": dict(enumerate(LABELS))},
    ],
)
def test_names_and_ids_give_the_same_scores(metric, inputs):
    scores = metric.compute(**inputs)
    assert (scores["micro_f1"], scores["macro_f1"]) == pytest.approx((0.5, 1 / 3))


def test_rows_may_be_added_piecemeal(metric):
    metric.add(prediction="a", reference=["a", "b"])
    metric.add_batch(predictions=["b"], references=["b"])
    scores = metric.compute()
    assert (scores["micro_precision"], scores["micro_recall"]) == (1, 2 / 3)


def test_bag_scores(metric):
    probabilities = [[0.1, 0.8, 0.1], [0.9, 0.1, 0.0], [0.3, 0.0, 0.7]]
    inputs = {"predictions": [1, 0, 2], "references": [1, 1, 2], "labels": LABELS, "probabilities": probabilities}
    bags = [["x", "y"], ["x", "y"], ["y", "x"]]
    assert metric.compute(**inputs, bags=bags)["bag"]["micro_recall"] == 1
    assert metric.compute(**inputs, bags=bags, bag_pooling="avg")["bag"]["micro_recall"] == 0.5


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"predictions": [[0.1, 0.9]], "references": [1]}, "argmax"),
        ({"predictions": [1], "references": ["a"]}, "pass labels="),
        ({"predictions": [1], "references": [1], "negative_label": "NA"}, "pass labels="),
        ({"predictions": [1], "references": [-100], "labels": LABELS}, "id -100 is outside"),
        ({"predictions": [1], "references": [1], "bags": [0]}, "need all of"),
    ],
)
def test_bad_input_is_named(metric, inputs, message):
    with pytest.raises(SSLREError, match=message):
        metric.compute(**inputs)


def test_the_card_example_runs():
    card = (Path(hf_sslre.METRIC_PATH) / "README.md").read_text()
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1], namespace)
    assert namespace["scores"]["micro_f1"] == 0.5


def test_rows_are_added_one_by_one_to_a_combination():
    combined = evaluate.combine([hf_sslre.METRIC_PATH])
    combined.add(prediction="born_in", reference="BORN IN")
    combined.add(predictions="NA", references="no_relation")
    assert combined.compute()["micro_f1"] == 1
