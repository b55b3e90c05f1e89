import json
import math

import numpy as np
import pytest
import tiny

from hf_sslre import SSLREConfig, SSLREProcessor
from hf_sslre.metrics.scoring import score_logits
from hf_sslre.selection.entries import Entries
from hf_sslre.selection.evidence import Split
from hf_sslre.training.calibration import calibrate, compatible_labels, negative_shift, set_decision_rule

LABELS = ["NA", "in", "capital"]


def entries_of(*triples, texts=("ada ben cleo",)):
    rows = [tiny.make_row(text, *triple) for text in texts for triple in triples]
    return Entries.from_rows(rows, LABELS, 0, SSLREProcessor(tiny.make_tokenizer()))


def test_the_shift_counts_the_pairs_that_the_rows_leave_out():
    # Three of six ordered pairs are listed, two of them negative: (2 + 3) / 2.
    sampled = entries_of(("ada", "ben", "in"), ("ben", "ada", "NA"), ("ada", "cleo", "NA"))
    assert negative_shift(sampled) == pytest.approx(math.log(2.5))
    assert negative_shift(entries_of(("ada", "ben", "NA"))) == 0


def test_labels_that_the_selection_makes_negative_do_not_lower_the_shift():
    sampled = entries_of(("ada", "ben", "in"), ("ben", "ada", "NA"), ("ada", "cleo", "NA"))
    doubted = Split(sampled.given, np.array([[1, 0], [0, 0], [0, 0]]), np.full((3, 2), 0.5))
    config = SSLREConfig(id2label=dict(enumerate(LABELS)), negative_label="NA")
    set_decision_rule(config, sampled, doubted, None, shift_negative=True)
    assert config.negative_bias == pytest.approx(math.log(2.5))


def test_relations_that_share_mentions_are_compatible():
    triples = [("ada", "ben", "in"), ("ada", "ben", "capital"), ("ada", "ben", "NA")]
    assert compatible_labels(entries_of(*triples, texts=["ada ben", "ben ada"])) == [["in", "capital"]]
    assert compatible_labels(entries_of(("ada", "ben", "in"), ("ben", "ada", "capital"))) == []


def test_calibration_recovers_a_known_temperature_and_bias():
    random = np.random.default_rng(0)
    true_logits = 2 * random.normal(size=(3000, 3))
    gold = (true_logits + random.gumbel(size=true_logits.shape)).argmax(axis=1)
    rows = [tiny.make_row(f"ada ben {index}", "ada", "ben", LABELS[label]) for index, label in enumerate(gold)]
    config = SSLREConfig(id2label=dict(enumerate(LABELS)), negative_label="NA")
    calibrate(config, rows, 2.5 * (true_logits - [1.0, 0, 0]))
    assert (config.score_temperature, config.negative_bias) == pytest.approx((2.5, 1.0), abs=0.15)
    assert 0.3 < config.threshold < 0.45


def test_no_row_is_scored_by_a_rule_that_was_fitted_on_it():
    random = np.random.default_rng(0)
    logits, gold = random.normal(size=(60, 3)), random.integers(3, size=60)
    rows = [tiny.make_row(f"ada ben {index}", "ada", "ben", LABELS[label]) for index, label in enumerate(gold)]

    def decisions(training_rows):
        config = SSLREConfig(id2label=dict(enumerate(LABELS)), negative_label="NA")
        calibrate(config, training_rows, logits)
        config = SSLREConfig.from_dict(json.loads(config.to_json_string()))
        # Many logits under one row's text show the whole rule that scores it.
        probe = np.random.default_rng(1).normal(size=(400, 3))
        fitted = rows[0] | {"relation": "in"}
        both = (fitted, fitted | {"text": "ada ben"})
        return [score_logits([row] * 400, probe, config)["bag"]["best_threshold"] for row in both]

    (own, unseen), (own_after, unseen_after) = (
        decisions([rows[0] | {"relation": label}, *rows[1:]]) for label in ("NA", "in")
    )
    assert own == own_after
    assert unseen != unseen_after
