import numpy as np
import pytest

from hf_sslre.model.running_sslre import Outputs
from hf_sslre.selection import neighbours
from hf_sslre.selection.neighbours import nearest, unit_length
from hf_sslre.selection.sources import Pairs
from hf_sslre.selection.sources.network import Neighbours


def found_by(vectors, count):
    return np.concatenate([found for _, _, found in nearest(vectors, count)])


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_votes_by_hand(platform, monkeypatch):
    monkeypatch.setattr(neighbours.sys, "platform", platform)
    vectors = np.array([[1, 0], [0.8, 0.6], [0.6, 0.8], [-1, 0]], np.float32)
    source, pairs = Neighbours(2), Pairs([{}] * 4, ["a", "b", "c"], None, np.array([0, 1, 2, 2]), np.zeros((4, 3)))
    votes = np.exp(source.score(pairs, Outputs(np.zeros((4, 3)), vectors))) - 0.25
    np.testing.assert_allclose(votes[:2], [np.array([0, 0.8, 0.6]) / 1.4, np.array([0.8, 0, 0.96]) / 1.76], atol=1e-5)
    np.testing.assert_allclose(votes[3], 0, atol=1e-6)
    assert source.nearest[0].tolist() == [1, 2, -1, -1, -1]


def test_a_row_is_not_its_own_neighbour_even_among_equal_vectors():
    found = found_by(unit_length(np.ones((9, 4), np.float32)), 3)
    assert found.shape == (9, 3)
    assert (found != np.arange(9)[:, None]).all()
    assert found_by(unit_length(np.ones((3, 4), np.float32)), 250).shape == (3, 2)


def test_the_inverted_index_finds_the_exact_neighbours_and_marks_short_results(monkeypatch):
    random = np.random.default_rng(0)
    centres = random.normal(size=(10, 16))
    vectors = unit_length(centres[random.integers(10, size=4000)] + 0.3 * random.normal(size=(4000, 16)))
    exact = found_by(vectors, 20)
    monkeypatch.setattr(neighbours, "EXACT_UP_TO", 100)
    monkeypatch.setattr(neighbours, "_LISTS_PROBED", 2)
    assert (found_by(vectors, 20)[:, :, None] == exact[:, None, :]).any(axis=2).mean() > 0.95
    _, similarities, found = next(nearest(vectors, 2000))
    assert (found == -1).any()
    assert not similarities[found == -1].any()
