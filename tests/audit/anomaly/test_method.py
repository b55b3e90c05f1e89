import random

import numpy as np
import pytest
import torch
from audit_samples import make_row, rows_with_outliers
from scipy import sparse
from sklearn.cluster import DBSCAN
from sklearn.metrics import roc_auc_score

from hf_sslre.audit.anomaly import autoencoders, detectors, representations
from hf_sslre.audit.anomaly.choices import AUTOENCODERS, DETECTORS, TERMS, Representation
from hf_sslre.audit.anomaly.representations import Representer, sample_to_fit, shared_vectors, text_parts
from hf_sslre.errors import SSLREError

pytest.importorskip("pyod")

ROWS = rows_with_outliers()
EVERY = np.arange(len(ROWS))


@pytest.fixture(autouse=True)
def narrow_codes(monkeypatch):
    monkeypatch.setattr(autoencoders, "WIDTH", 16)


@pytest.fixture
def cloud():
    """95 points, and 5 far from them and from one another."""
    points = np.random.default_rng(0).standard_normal((100, 12)).astype(np.float32)
    points[95:] *= 8
    return points


@pytest.fixture(scope="module")
def representer(tmp_path_factory):
    return Representer(ROWS, EVERY, tmp_path_factory.mktemp("vectors"))


@pytest.mark.parametrize("name", DETECTORS)
def test_detectors_find_far_points_and_leave_global_generators_alone(name, cloud):
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    scores = detectors.outlier_scores(name, cloud, np.arange(0, 100, 2), EVERY, seed=1)
    assert roc_auc_score(EVERY >= 95, scores) > 0.95
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())


@pytest.mark.parametrize("name", ["lof", "knn"])
def test_sparse_shortcut_equals_pyod_in_any_chunks(name, cloud, monkeypatch):
    expected = detectors.outlier_scores(name, cloud, EVERY[:60], EVERY, 0)
    monkeypatch.setattr(detectors, "CHUNK_ROWS", 7)
    scores = detectors.outlier_scores(name, sparse.csr_matrix(cloud), EVERY[:60], EVERY, 0)
    assert scores == pytest.approx(expected, rel=1e-4)


def test_parts_when_the_tail_comes_first_or_spans_nest():
    row = make_row("Ada", " founded ", "Acme Labs", None, before="Then ")
    row["h"], row["t"] = row["t"], row["h"]
    assert text_parts(row) == {
        "head": "Acme Labs",
        "tail": "Ada",
        "between": "founded",
        "span": "Ada founded Acme Labs",
        "sentence": row["text"],
    }
    row["t"] = {"name": "Acme", "pos": [17, 21]}
    assert (text_parts(row)["between"], text_parts(row)["span"]) == ("", "Acme Labs")


def test_the_twelve_term_representations_differ_and_expose_odd_rows(representer):
    matrices = [representer.features(Representation(kind), 0) for kind in TERMS]
    assert len({(matrix.shape, float(matrix.sum())) for matrix in matrices}) == 12
    for matrix in matrices:
        assert roc_auc_score(EVERY >= 96, detectors.outlier_scores("knn", matrix, EVERY, EVERY, 0)) > 0.75


@pytest.mark.parametrize("kind", AUTOENCODERS)
def test_codes_follow_the_seed(kind, representer, tiny_encoder):
    representation = Representation(kind, str(tiny_encoder), epochs=1)
    first, again, other = (representer.features(representation, seed) for seed in (0, 0, 1))
    assert np.median(np.linalg.norm(first, axis=1)) == pytest.approx(1)
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("kind", ["tfidf-word-1+2", "shared", "aae-kmeans"])
def test_scored_rows_teach_nothing(kind, tiny_encoder):
    representation = Representation(kind, str(tiny_encoder), epochs=1)
    alone, beside = (Representer(rows, EVERY[:96]).features(representation, 0)[:96] for rows in (ROWS[:96], ROWS))
    if kind == "shared":  # the sign of a direction is arbitrary
        alone, beside = alone @ alone.T, beside @ beside.T
    assert abs(alone - beside).max() < 0.01


def test_vectors_come_from_the_cache(tiny_encoder, tmp_path, monkeypatch):
    first = Representer(ROWS, EVERY, tmp_path).embed(str(tiny_encoder), ["head"])
    monkeypatch.setattr(representations, "_load_encoder", lambda name: pytest.fail("the encoder was loaded"))
    assert np.array_equal(Representer(ROWS, EVERY, tmp_path).embed(str(tiny_encoder), ["head"]), first)


def test_the_adversary_pulls_codes_towards_the_real_ones(cloud):
    rows, real = torch.from_numpy(cloud[:95]), torch.zeros(20, 16)
    distances = []
    for real_codes in (None, real):
        torch.manual_seed(0)
        distances.append(autoencoders.train_encoder(rows, 100, real_codes)(rows).abs().mean().item())
    assert distances[1] < 0.2 * distances[0]


def test_ways_to_choose_real_rows(cloud):
    core = autoencoders.choose_real_rows("dbscan", cloud, 0)
    radius = np.sort(np.linalg.norm(cloud - core[-1], axis=1))[4] + 1e-5
    assert sorted(core.tolist()) == sorted(DBSCAN(radius, min_samples=5).fit(cloud).components_.tolist())
    assert len(core) == len(autoencoders.choose_real_rows("random", cloud, 0)) == 30
    assert autoencoders.choose_real_rows("gaussian", cloud + 9, 0).mean() == pytest.approx(0, abs=0.2)
    two_clusters = np.vstack([cloud[:70], cloud[70:95] + 50])
    assert np.array_equal(autoencoders.choose_real_rows("kmeans", two_clusters, 0), cloud[:70])


def test_shared_space_exposes_rows_whose_views_disagree():
    generator = np.random.default_rng(0)
    topics = np.tile(np.arange(400) % 4, (3, 1))
    topics[2, :4] = [1, 2, 3, 0]
    views = [generator.standard_normal((4, 20))[topic] + 0.3 * generator.standard_normal((400, 20)) for topic in topics]
    every = np.arange(400)
    scores = detectors.outlier_scores("knn", shared_vectors(views, every), every, every, 0)
    assert set(np.argsort(scores)[-4:]) == {0, 1, 2, 3}


def test_bad_choices_are_named(tiny_encoder, tmp_path):
    with pytest.raises(SSLREError, match="unknown representation 'bert'"):
        Representation("bert")
    with pytest.raises(SSLREError, match="at least 30 rows"):
        sample_to_fit(29, 100)
    with pytest.raises(SSLREError, match="cannot load the encoder"):
        Representer(ROWS, EVERY).embed(str(tmp_path), ["head"])
    with pytest.raises(SSLREError, match="no row of Other to fit on"):
        Representer(ROWS, EVERY[:96]).features(Representation("ae-per-relation", str(tiny_encoder), epochs=1), 0)
