import copy
import itertools

import numpy as np
import pytest
import tiny
import torch
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st

from hf_sslre import Predictor, SSLREError
from hf_sslre.model import batching_sslre as chunking


@pytest.fixture(scope="module")
def predictor(tiny_model):
    return Predictor(tiny_model)


def test_rows_come_back_in_order_with_the_models_own_scores(predictor):
    rows = tiny.make_rows(60, seed=5)
    before = copy.deepcopy(rows)
    predicted = list(predictor.predict(rows))
    with torch.no_grad():
        logits = predictor.model(**predictor.processor(rows)).logits
    logits[:, predictor.config.negative_id] += predictor.config.negative_bias
    scores, label_ids = logits.softmax(1).max(1)
    assert rows == before == [{name: row[name] for name in rows[0]} for row in predicted]
    assert [row["prediction"] for row in predicted] == [predictor.config.labels[index] for index in label_ids]
    assert [row["score"] for row in predicted] == pytest.approx(scores.tolist(), abs=1e-5)
    assert all(row["relations"] == [row["prediction"]] * (row["prediction"] != "NA") for row in predicted)
    assert list(predictor.predict(Dataset.from_list(rows))) == predicted


def test_an_endless_stream_is_read_one_chunk_ahead(predictor, monkeypatch):
    monkeypatch.setattr(chunking, "PAIRS_IN_A_CHUNK", 10)
    numbers = itertools.count()
    row = tiny.make_rows(1)[0]
    predicted = list(itertools.islice(predictor.predict(row | {"n": n} for n in numbers), 25))
    assert [row["n"] for row in predicted] == list(range(25))
    assert next(numbers) == 30


def test_scattered_rows_of_a_sentence_share_a_pass(predictor):
    texts = [f"{head} founded {tail} ." for head, tail in itertools.pairwise(tiny.NAMES)]
    rows = [tiny.make_row(text, *text.split()[::2][::step]) for step in (1, -1) for text in texts]
    passes = []
    hook = predictor.model.register_forward_pre_hook(
        lambda _, __, inputs: passes.extend(map(len, inputs["block_owners"])), with_kwargs=True
    )
    list(predictor.predict(rows))
    hook.remove()
    assert sum(passes) == len(texts)


def test_relations_that_hold_together_are_listed_best_first(tiny_model, monkeypatch):
    predictor = Predictor(tiny_model)
    predictor.config.compatible_labels = [["founded", "works_for"]]
    wanted = {"NA": 0.05, "born_in": 0.25, "founded": 0.3, "works_for": 0.4}
    monkeypatch.setattr(predictor, "logits", lambda *_: np.log([[wanted[label] for label in predictor.config.labels]]))
    (row,) = predictor.predict(tiny.make_rows(1))
    assert row["relations"] == ["works_for", "founded"]


def test_the_threshold_trades_recall_for_precision(predictor):
    rows = tiny.make_rows(80, seed=6)
    assert "NA" not in {row["prediction"] for row in predictor.predict(rows, threshold=0)}
    assert {row["prediction"] for row in predictor.predict(rows, threshold=1)} == {"NA"}
    assert predictor.evaluate(rows, threshold=1)["micro_recall"] == 0 < predictor.evaluate(rows)["micro_recall"]


def test_a_threshold_that_could_do_nothing_is_refused(tiny_model):
    predictor = Predictor(tiny_model)
    predictor.config.negative_label = None
    with pytest.raises(SSLREError, match="no negative label"):
        predictor.predict([], threshold=0.5)


def test_batch_size_and_precision_barely_move_a_score(predictor, tiny_model):
    rows = tiny.make_rows(20, seed=7)
    exact = predictor.probabilities(rows)
    assert np.allclose(Predictor(tiny_model, batch_tokens=1).probabilities(rows), exact, atol=1e-5)
    assert 0 < np.abs(Predictor(tiny_model, precision="bf16").probabilities(rows) - exact).max() < 0.1


def test_replacing_a_column_is_reported_once(predictor, caplog):
    list(predictor.predict([row | {"score": 1} for row in tiny.make_rows(3)]))
    assert caplog.text.count("'score' is replaced") == 1


@given(st.lists(st.integers(0, 9)), st.integers(1, 12))
def test_chunks_keep_every_item_and_close_as_soon_as_they_are_full(sizes, limit):
    found = list(chunking.chunks(sizes, lambda size: (size, 0), limit))
    assert [size for chunk in found for size in chunk] == sizes
    assert all(sum(max(size, 1) for size in chunk[:-1]) < limit for chunk in found)
    assert all(sum(max(size, 1) for size in chunk) >= limit for chunk in found[:-1])
