from dataclasses import replace

import numpy as np
import pytest
import tiny

from hf_sslre import SSLREProcessor
from hf_sslre.model.running_sslre import Outputs
from hf_sslre.selection.entries import LEFT_OUT, UNLABELLED, Entries
from hf_sslre.selection.judge import Judge
from hf_sslre.selection.quota import within_quota
from hf_sslre.selection.second_opinion import SecondOpinion

LABELS = ["NA", "a", "b", "c"]
PROCESSOR = SSLREProcessor(tiny.make_tokenizer())


def rows_for(given):
    return [tiny.make_row(f"ada ben {index}", "ada", "ben", LABELS[label]) for index, label in enumerate(given)]


def judge(rows, rule="evidence", ask=None):
    entries = Entries.from_rows(rows, LABELS, 0, PROCESSOR)
    return Judge(entries, SecondOpinion(entries, ask), rule)


def outputs_for(looks_like, signal=4.0):
    """A model that sees each mention's class through noise."""
    logits = signal * np.eye(4)[looks_like] + np.random.default_rng(1).normal(size=(len(looks_like), 4))
    return Outputs(logits.astype(np.float32) / 2, logits.astype(np.float32))


def corrupted(true, rate, shifts=(1, 2, 3)):
    random = np.random.default_rng(0)
    return np.where(random.random(len(true)) < rate, (true + random.choice(shifts, len(true))) % 4, true)


@pytest.mark.parametrize(("rate", "shifts"), [(0, [1]), (0.1, [1, 2, 3]), (0.4, [1, 2, 3]), (0.3, [1])])
def test_the_rule_finds_its_own_threshold(rate, shifts):
    true = np.arange(2000) % 4
    given = corrupted(true, rate, shifts)
    evidence = judge(rows_for(given))(outputs_for(true))
    assert (evidence.flagged == (given != true)).mean() > 0.93
    assert (evidence.suggested == true).mean() > 0.93
    assert (evidence.noise_score[evidence.flagged] > 0.5).all()
    assert (evidence.target == np.where(evidence.flagged, UNLABELLED, given)).all()


def test_a_model_that_knows_nothing_flags_nothing():
    given = np.arange(2000) % 4
    assert not judge(rows_for(given))(outputs_for(given, signal=0)).flagged.any()


def test_copies_and_twins_have_no_say_on_a_row():
    true = np.arange(400) % 4
    given = corrupted(true, 0.2)
    wrong, right = np.flatnonzero(given != true)[0], np.flatnonzero((given == true) & (true == 1))[0]
    rows = rows_for(given)
    alone = judge(rows)(outputs_for(true))
    crowded = judge([*rows, *[rows[wrong]] * 50])(outputs_for(true))
    np.testing.assert_allclose(crowded.noise_score[:400], alone.noise_score, rtol=1e-5)
    assert crowded.flagged[400:].all()

    twinned = judge([*rows, rows[right] | {"relation": "b"}])(outputs_for(true))
    assert twinned.vote[right] >= alone.vote[right]
    assert twinned.probability[right] > alone.probability[right]
    assert not twinned.flagged[right]
    assert 400 not in twinned.neighbours[right]


@pytest.mark.parametrize("rule", ["evidence", "quota", "random"])
def test_no_class_is_emptied(rule):
    true = np.arange(600) % 2
    given = np.concatenate([[2] * 40, [3] * 4, true[44:]])
    evidence = judge(rows_for(given), rule)(outputs_for(true))
    assert evidence.flagged.any()
    assert (np.bincount(given[~evidence.flagged]) >= [3, 3, 3, 4]).all()
    assert evidence.too_small == ["c"]


def test_the_quota_by_hand():
    # 3, 1 and 0 rows agree; the 0.8 quantile of those is 2.2, so each class keeps its best two.
    given = np.array([0, 0, 0, 0, 1, 1, 1, 2])
    vote = np.array([0.6, 0.9, 0.1, 0.7, 0.2, 0.8, 0.1, 0.1])
    assert np.flatnonzero(within_quota(given, vote, vote > 0.5, 0.8)).tolist() == [1, 3, 4, 5, 7]


class Oracle:
    """Entails exactly the true relation."""

    descriptions = dict.fromkeys(LABELS[1:], "{head} {tail}")

    def __init__(self, true):
        self.true = true

    def __call__(self, rows, relations):
        truths = [LABELS[self.true[int(row["text"].split()[-1])]] for row in rows]
        return np.where(np.array(truths, str) == np.array(relations, str), 0.99, 0.01)


def test_descriptions_catch_noise_that_the_model_has_learnt():
    true = np.arange(400) % 4
    given = true.copy()
    given[[0, 1, 2]] = 1, 0, 3  # States nothing; a missing fact; another relation.
    outputs = outputs_for(true)
    outputs.logits[:3] = np.log([[0.3, 0.68, 0.01, 0.01], [0.68, 0.3, 0.01, 0.01], [0.01, 0.01, 0.3, 0.68]])
    rows = rows_for(given)
    evidence = judge([*rows, rows[5] | {"relation": "c"}], ask=Oracle(true))(outputs)
    assert np.flatnonzero(evidence.flagged & (evidence.given > 0)).tolist() == [0, 2, 400]
    assert evidence.target[[0, 1, 2, 400]].tolist() == [0, 1, 2, LEFT_OUT]
    assert evidence.suggested[400] == 1
    assert np.isnan(evidence.entailment[evidence.given == 0]).all()


def slipping_oracle(true):
    """Mistakes every fifth row's relation."""
    return Oracle(np.where(np.arange(len(true)) % 5 == 0, (true + 1) % 4, true))


def test_poor_descriptions_do_not_spoil_what_the_labels_give_away():
    true = np.arange(2000) % 4
    given = corrupted(true, 0.4)
    evidence = judge(rows_for(given), ask=slipping_oracle(true))(outputs_for(true, signal=8))
    assert (evidence.flagged == (given != true))[given > 0].mean() > 0.95  # The oracle alone gets 0.85.


def test_a_model_trained_on_the_descriptions_verdicts_evens_out_their_slips():
    true = np.arange(2000) % 4
    judging = judge(rows_for(true), ask=slipping_oracle(true))
    first = judging(outputs_for(true, signal=16))
    assert first.flagged.mean() > 0.1
    assert judging(outputs_for(true, signal=16), first).flagged.mean() < 0.01


def test_of_two_labels_with_one_share_the_row_that_resembles_no_class_is_the_more_suspect():
    true = np.arange(400) % 4
    outputs = outputs_for(true)
    outputs.embeddings[5] = outputs.embeddings[1]
    outputs.logits[[1, 5]] = [[-9, 1, 1, -9], np.log([1, 3, 1, 1])]
    evidence = replace(judge(rows_for(true)), finds_strays=True)(outputs)
    assert evidence.probability[1] == pytest.approx(evidence.probability[5], abs=0.001)
    assert evidence.label_odds[5] > evidence.label_odds[1]


def test_rows_that_belong_to_no_class_count_as_noise():
    given = np.arange(2000) % 3 + 1
    strays = np.arange(2000) % 10 == 0
    outputs = outputs_for(given)
    # They lie apart from every class, and the classifier gives their labels next to nothing.
    outputs.embeddings[strays] = np.random.default_rng(2).normal(size=(200, 4)) + np.array([9, 0, 0, 0])
    outputs.logits[strays] = [4, 0, 0, 0]
    assert judge(rows_for(given))(outputs).flagged[strays].mean() > 0.9
