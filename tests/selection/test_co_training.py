import numpy as np
import pytest
import tiny
import torch
from transformers import AutoModel

from hf_sslre import SSLREForRelationExtraction, SSLREProcessor
from hf_sslre.model.running_sslre import Outputs
from hf_sslre.selection.entries import Entries
from hf_sslre.selection.judge import Judge
from hf_sslre.selection.sources import spans
from hf_sslre.selection.sources.network import Classifier, Neighbours

LABELS = ["a", "b", "c", "d"]
PROCESSOR = SSLREProcessor(tiny.make_tokenizer())


def seen(classes, signal, random):
    return signal * np.eye(4, 8)[classes] + random.normal(size=(len(classes), 8))


def judged(given, by_pair, by_sentence, pair_signal=2.5, sentence_signal=1.3, negative_id=None, **options):
    """The network has learned the given labels. The pair's spans show one class, and the sentence's another."""
    random = np.random.default_rng(1)
    views = [
        *(seen(by_pair, pair_signal * share, random) for share in (0.7, 0.7, 1)),
        seen(by_sentence, sentence_signal, random),
    ]
    vectors = np.stack(views, axis=1).astype(np.float32)
    rows = [tiny.make_row(f"h{index} ben", f"h{index}", "ben", LABELS[label]) for index, label in enumerate(given)]
    sources = [Classifier(), spans.Spans(vectors.__getitem__)]
    learned = seen(given, 5, random).astype(np.float32)
    judge = Judge(Entries.from_rows(rows, LABELS, negative_id, PROCESSOR), Neighbours(), sources, **options)
    return judge.first(Outputs(learned[:, :4], learned))


def labelled_by_sentence(count=1200):
    true, random = np.arange(count) % 4, np.random.default_rng(0)
    return true, np.where(random.random(count) < 0.5, random.integers(4, size=count), true)


def test_labels_that_follow_the_sentence_are_corrected_by_the_pair():
    true, given = labelled_by_sentence()
    evidence = judged(given, true, given)
    assert evidence.weights["co-training"] > 0.9
    assert (evidence.suggested == true).mean() > 0.9 > 0.7 > (given == true).mean()
    assert judged(given, true, given, fixed_weights={"co-training": 0}).flagged.mean() < 0.05


@pytest.mark.parametrize("pair_signal", [0, 0.5, 1, 1.5, 2, 2.5])
def test_right_labels_stay_although_the_sentence_shows_them_best(pair_signal):
    true = np.arange(1200) % 4
    assert judged(true, true, true, pair_signal, sentence_signal=3).flagged.mean() < 0.05


def test_a_relation_that_the_sentence_denies_stays_negative():
    suggested = 1 + np.arange(1200) % 3
    true = np.where(np.random.default_rng(0).random(1200) < 0.3, 0, suggested)
    evidence = judged(true, suggested, true, sentence_signal=3, negative_id=0)
    assert evidence.weights["co-training"] > 0.5
    assert evidence.flagged.mean() < 0.03


def test_labels_that_follow_the_pair_need_no_co_training():
    true, other = labelled_by_sentence()
    assert "co-training" not in judged(true, true, other).weights


def test_pairs_outside_the_sample_are_judged_as_well(monkeypatch):
    monkeypatch.setattr(spans, "MOST_FITTED", 900)
    true, given = labelled_by_sentence()
    assert (judged(given, true, given).suggested == true).mean() > 0.85


@pytest.mark.parametrize("markers", ["floating", "inline"])
def test_span_vectors_are_means_of_the_stock_encoders_states(tmp_path, monkeypatch, markers):
    monkeypatch.setattr(spans, "_PASSAGES_AT_ONCE", 2)
    folder = tiny.save_encoder(tmp_path)
    model = SSLREForRelationExtraction.from_encoder(folder, LABELS, markers=markers)
    texts = ["ada works for ben .", "today dan , kai", "eve max", "today dan , kai"]
    rows = [
        tiny.make_row(*row)
        for row in zip(texts, ["ada", "kai", "eve", "dan"], ["ben", "dan", "max", "kai"], strict=True)
    ]
    vectors = spans.span_vectors(model, PROCESSOR.tokenise(rows), np.arange(4))
    with torch.no_grad():
        tokens = PROCESSOR.tokenizer(texts[0], return_tensors="pt")
        states = AutoModel.from_pretrained(folder)(**tokens, output_hidden_states=True).hidden_states[1][0]
    expected = torch.stack([states[1], states[4], states[2:4].mean(0), states[1:-1].mean(0)]).numpy()
    # Inline markers are part of the text, and move its states.
    assert np.corrcoef(vectors[0].ravel(), expected.ravel())[0, 1] > (0.9999 if markers == "floating" else 0.9)
    np.testing.assert_allclose(vectors[1], vectors[3, [1, 0, 2, 3]])
    assert not vectors[2, 2].any()
