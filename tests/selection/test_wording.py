import random

import numpy as np
import pytest
import tiny

from hf_sslre import SSLREProcessor
from hf_sslre.model.running_sslre import Outputs
from hf_sslre.selection.entries import Entries
from hf_sslre.selection.judge import Judge
from hf_sslre.selection.second_opinion import SecondOpinion
from hf_sslre.selection.split import Split
from hf_sslre.selection.wording import labelled_by_pair


def corpus(by_pair):
    """A third of the pairs are related, and 70% of their sentences say so."""
    draw = random.Random(0)
    rows = []
    for number in range(1500):
        pair = draw.randrange(150)
        stated = pair < 50 and draw.random() < 0.7
        phrase = draw.choice(["was born in", "is a native of"] if stated else ["flew to", "wrote about"])
        label = "born_in" if (pair < 50 if by_pair else stated) else "NA"
        rows.append(
            tiny.make_row(f"H{pair} {phrase} T{pair} , {number}", f"H{pair}", f"T{pair}", label) | {"stated": stated}
        )
    return Entries.from_rows(rows, ["NA", "born_in"], 0, SSLREProcessor(tiny.make_tokenizer()))


@pytest.mark.parametrize("by_pair", [True, False])
def test_labels_that_follow_the_pair_are_recognised(by_pair):
    assert labelled_by_pair(corpus(by_pair)) == by_pair


def test_wording_finds_unstated_labels_that_the_model_believes():
    entries = corpus(by_pair=True)
    memorised = (5 * np.eye(2)[entries.given] + np.random.default_rng(0).normal(size=(1500, 2)) / 5).astype(np.float32)
    evidence = Judge(entries, SecondOpinion(entries))(Outputs(memorised, memorised))
    stated = np.array([row["stated"] for row in entries.rows])
    assert evidence.target.tolist() == evidence.suggested.tolist() == stated.astype(int).tolist()

    split = Split.from_evidence(entries, evidence)
    shared = split.second_weights > 0
    assert (split.second_labels == 1 - split.targets)[shared].all()
    assert (split.second_weights < 0.5).all()
    assert shared.sum() == (entries.given == 1).sum() - 3


def test_a_pupil_that_has_not_learnt_a_relation_reorders_its_rows_but_does_not_vote_it_down():
    entries = corpus(by_pair=True)
    opinion, related = SecondOpinion(entries), entries.given == 1
    odds, support = np.full(1500, -5.0), np.full((1500, 2), 0.5)
    pupil = np.random.default_rng(0).uniform(0.001, 0.003, 1500)
    first, second = (opinion(odds, support, one).odds[related] for one in (None, pupil))
    assert second.mean() == pytest.approx(first.mean(), abs=1e-4)
    stated = first < 0
    assert (second[stated] < 0).all()
    assert np.corrcoef(second[stated], pupil[related][stated])[0, 1] < -0.3
