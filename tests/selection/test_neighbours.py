import numpy as np
import pytest
from scipy import sparse

from hf_sslre.selection import neighbours
from hf_sslre.selection.neighbours import nearest, unit_length
from hf_sslre.selection.votes import neighbour_votes


def found_by(vectors, count):
    return np.concatenate([found for _, _, found in nearest(vectors, count)])


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_votes_by_hand(platform, monkeypatch):
    monkeypatch.setattr(neighbours.sys, "platform", platform)
    vectors = np.array([[1, 0], [0.8, 0.6], [0.6, 0.8], [-1, 0]], np.float32)
    labels = sparse.csr_array(np.array([[1, 0, 0], [0, 1, 0], [1, 0, 1], [0, 0, 1]], np.float32))
    votes, shown = neighbour_votes(vectors, labels, count=2)
    np.testing.assert_allclose(votes[0], np.array([0.3, 0.8, 0.3]) / 1.4, rtol=1e-5)
    np.testing.assert_allclose(votes[1], np.array([0.8 + 0.48, 0, 0.48]) / 1.76, rtol=1e-5)
    assert votes[3].tolist() == [0, 0, 0]
    assert shown[0].tolist() == [1, 2, -1, -1, -1]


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
