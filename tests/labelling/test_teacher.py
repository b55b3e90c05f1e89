import numpy as np
import tiny
from scipy.special import expit

from hf_sslre.labelling.teacher import calibrated

LABELS = np.array(list(tiny.PHRASES))


def noisy_scores(rows, biases):
    truth = np.array([row["gold"] for row in rows])[:, None] == LABELS[:3]
    return expit(np.where(truth, 2, -3) + biases + np.random.default_rng(0).normal(size=truth.shape))


def accuracy(scores, rows):
    return (LABELS[scores.argmax(axis=1)] == [row["gold"] for row in rows]).mean()


def test_a_description_that_fits_everything_loses_its_lead():
    rows = tiny.make_rows(600)
    entailed = noisy_scores(rows, [5, 0, -1])
    assert accuracy(np.column_stack([entailed, np.full(len(rows), 0.5)]), rows) < 0.5
    assert accuracy(calibrated(entailed, rows), rows) > 0.9


def test_a_relation_that_the_file_lacks_is_not_made_up():
    rows = [row for row in tiny.make_rows(600) if row["gold"] != "founded"]
    assert accuracy(calibrated(noisy_scores(rows, 0), rows), rows) > 0.97


def test_the_weaker_direction_yields_but_equals_both_stand():
    rows = [tiny.make_row("Leeds , England", *names) for names in (("Leeds", "England"), ("England", "Leeds"))]
    assert calibrated(np.array([[0.99], [0.8]]), rows).argmax(axis=1).tolist() == [0, 1]
    assert calibrated(np.array([[0.99], [0.98]]), rows).argmax(axis=1).tolist() == [0, 0]


def test_types_rule_a_relation_out_for_good():
    rows = tiny.make_rows(300)
    entailed = noisy_scores(rows, 0)
    entailed[::2, 0] = 0
    assert calibrated(entailed, rows)[::2, 0].max() < 1e-3


def test_no_rows_and_a_single_sentence():
    assert calibrated(np.zeros((0, 2)), []).shape == (0, 3)
    names = [f"n{number:02}" for number in range(16)]
    rows = [tiny.make_row(" ".join(names), head, tail) for head in names for tail in names if head != tail]
    assert (calibrated(np.full((len(rows), 2), 0.01), rows).argmax(axis=1) == 2).all()
