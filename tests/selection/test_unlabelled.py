import numpy as np
import tiny

from hf_sslre import SSLREProcessor
from hf_sslre.selection import unlabelled
from hf_sslre.selection.entries import Entries
from hf_sslre.selection.evidence import Split

LABELS = ["a", "b", "c", "d"]
PROCESSOR = SSLREProcessor(tiny.make_tokenizer())


def viewed(true, labelled, signal=1.5):
    """The spans and the network each see the class through their own noise."""
    random = np.random.default_rng(0)
    vectors = (signal * np.eye(4, 40)[true, None] + random.normal(size=(len(true), 4, 40))).astype(np.float32)
    logits = (1.5 * np.eye(4)[true] + random.normal(size=(len(true), 4))).astype(np.float32)
    rows = [
        tiny.make_row(f"ada ben {index}", "ada", "ben") | {"relation": LABELS[label] if index < labelled else None}
        for index, label in enumerate(true)
    ]
    entries = Entries.from_rows(rows, LABELS, None, PROCESSOR)
    return unlabelled.second_view(
        entries, Split.certain(entries.given), vectors.__getitem__, logits.__getitem__
    ), logits


def test_the_second_view_learns_from_the_unlabelled_rows_and_corrects_the_network():
    true = np.random.default_rng(1).integers(4, size=2000)
    view, logits = viewed(true, labelled=40)
    assert view.entries.tolist() == list(range(40, 2000))
    assert (logits.argmax(axis=1) == true).mean() < 0.75
    assert ((view.scores + logits[40:]).argmax(axis=1) == true[40:]).mean() > 0.9


def test_spans_that_know_nothing_give_about_the_base_rates():
    view, _ = viewed(np.random.default_rng(1).integers(4, size=2000), labelled=200, signal=0)
    assert np.exp(view.scores).max(axis=1).mean() < 0.35


def test_only_a_sample_of_a_large_file_is_scored(monkeypatch):
    monkeypatch.setattr(unlabelled, "MOST_FITTED", 100)
    view, _ = viewed(np.arange(400) % 4, labelled=120)
    is_scored = ~np.isnan(view.of(np.arange(400))).any(axis=1)
    assert (is_scored[:120].sum(), is_scored[120:].sum()) == (0, 100)


def test_one_row_of_each_kind_is_enough():
    assert np.isfinite(viewed(np.arange(2), labelled=1)[0].scores).all()
