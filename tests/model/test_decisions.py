import math

import numpy as np

from hf_sslre import SSLREConfig
from hf_sslre.model.decisions_sslre import decide, found_relations, probabilities


def config(**settings):
    return SSLREConfig(id2label=dict(enumerate(["NA", "capital", "in", "born"])), negative_label="NA", **settings)


def test_temperature_and_bias():
    scores = probabilities(np.log([[1.0, 4.0, 4.0, 1.0]]), config(score_temperature=2.0, negative_bias=math.log(5)))
    np.testing.assert_allclose(scores, [[0.5, 0.2, 0.2, 0.1]])


def test_threshold():
    scores = np.array([[0.5, 0.4, 0.1, 0.0], [0.2, 0.25, 0.3, 0.25]])
    assert decide(scores, config()).tolist() == [0, 2]
    assert decide(scores, config(threshold=0.35)).tolist() == [1, 0]
    assert decide(scores, config(threshold=0.35), threshold=0.9).tolist() == [0, 0]


def test_only_compatible_relations_hold_together():
    scores = np.array([[0.0, 0.3, 0.4, 0.3], [0.0, 0.1, 0.9, 0.0], [0.6, 0.4, 0.0, 0.0]])
    settings = config(compatible_labels=[["capital", "in"]])
    assert found_relations(scores, settings) == {0: [2, 1], 1: [2]}
