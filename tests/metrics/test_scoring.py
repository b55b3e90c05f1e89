import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import auc, f1_score, precision_recall_fscore_support

from hf_sslre.errors import SSLREError
from hf_sslre.metrics.scoring import score_rows
from hf_sslre.metrics.sentence import score_sentences
from hf_sslre.metrics.tables import format_scores

LABELS = ["a", "NA", "b"]


def row(relation, pair=0, sentence=0):
    head, tail = {"name": f"h{pair}", "pos": [0, 2]}, {"name": "t", "pos": [3, 4]}
    return {"text": f"h{pair} t {sentence}", "h": head, "t": tail, "relation": relation}


def score(rows, predictions, **options):
    return score_rows(rows, predictions, np.eye(3)[[LABELS.index(p) for p in predictions]], LABELS, "NA", **options)


def test_worked_example():
    rows = [row(label, pair) for pair, label in enumerate(["a", "a", "b", "NA", "NA", "b"])]
    scores = score(rows, ["a", "b", "NA", "NA", "NA", "b"])
    assert (scores["micro_precision"], scores["micro_recall"], scores["micro_f1"]) == (2 / 3, 2 / 4, 4 / 7)
    assert scores["macro_f1"] == pytest.approx((2 / 3 + 1 / 2) / 2)
    assert scores["accuracy"] == 4 / 6
    assert scores["per_relation"]["a"] == {"precision": 1, "recall": 0.5, "f1": 2 / 3, "support": 2, "predicted": 1}
    assert scores["multi_label"] is None
    assert "semeval_macro_f1" not in scores
    assert "curve" not in scores["bag"]
    assert json.loads(json.dumps(scores, allow_nan=False)) == scores
    assert "micro F1 57.1  precision 66.7  recall 50.0" in format_scores(scores)


@given(st.lists(st.tuples(st.sampled_from(LABELS), st.sampled_from(LABELS), st.integers(0, 3)), min_size=1))
def test_single_label_rows_score_as_in_scikit_learn_even_when_repeated(cases):
    gold, predictions, pairs = zip(*cases, strict=True)
    scores = score(list(map(row, gold, pairs)), predictions)
    micro = precision_recall_fscore_support(gold, predictions, labels=["a", "b"], average="micro", zero_division=0)
    assert [scores[f"micro_{name}"] for name in ("precision", "recall", "f1")] == pytest.approx(micro[:3])
    if present := sorted({*gold, *predictions} - {"NA"}):
        assert scores["macro_f1"] == pytest.approx(f1_score(gold, predictions, labels=present, average="macro"))


def test_lists_and_repeated_rows_agree_once_merged():
    listed = score([row(["a", "b"]), row("b", 1)], ["a", "b"])
    repeated = score([row("a"), row("b"), row("b", 1)], ["a", "a", "b"])
    assert (listed["micro_precision"], listed["micro_recall"], listed["accuracy"]) == (1, 2 / 3, 1)
    assert repeated["micro_precision"] == 2 / 3
    assert listed["multi_label"] == repeated["multi_label"]
    assert repeated["multi_label"]["micro_f1"] == listed["micro_f1"]
    assert listed["bag"] == repeated["bag"]
    assert "repeated rows merged" in format_scores(repeated)


def test_unseen_gold_labels_are_named_misses():
    scores = score([row("a"), row("new", 1)], ["a", "NA"])
    assert scores["unseen_labels"] == ["new"]
    assert scores["micro_recall"] == scores["bag"]["micro_recall"] == 0.5
    assert format_scores(scores).endswith("misses: new")


def test_only_negative_rows_score_zero():
    scores = score([row("NA")], ["NA"])
    assert (scores["micro_f1"], scores["accuracy"], scores["bag"]["auc"], scores["bag"]["p@100"]) == (0, 1, 0, None)


@given(st.integers(0, 10_000), st.integers(1, 400), st.sampled_from(["one", "avg"]))
def test_bag_scores_equal_a_full_stable_sort(seed, count, pooling):
    random = np.random.default_rng(seed)
    pairs = random.integers(0, count, count).tolist()
    gold = ["a", *random.choice(LABELS, count - 1).tolist()]
    probabilities = random.integers(0, 9, (count, 3)).astype(np.float32) / 8  # many ties
    rows = list(map(row, gold, pairs, range(count)))
    bag = score_rows(rows, ["a"] * count, probabilities, LABELS, "NA", pooling, curve=True)["bag"]

    facts = {(pair, label) for pair, label in zip(pairs, gold, strict=True) if label != "NA"}
    pool = np.max if pooling == "one" else np.mean
    candidates = [
        (pool(probabilities[np.equal(pairs, pair), LABELS.index(label)]), (pair, label) in facts, label)
        for pair in dict.fromkeys(pairs)
        for label in "ab"
    ]
    scores, hit, label = map(np.array, zip(*sorted(candidates, key=lambda c: -c[0]), strict=True))
    precision, recall = hit.cumsum() / np.arange(1, len(hit) + 1), hit.cumsum() / len(facts)
    f1 = 2 * precision * recall / (precision + recall + 1e-20)
    assert bag["auc"] == pytest.approx(auc(recall, precision))
    assert bag["max_micro_f1"] == pytest.approx(f1.max())
    assert bag["best_threshold"] in scores[np.isclose(f1, f1.max())]
    assert bag["p@100"] == (precision[99] if len(hit) >= 100 else None)
    assert bag["micro_f1"] == pytest.approx(f1_score(hit, scores >= 0.5, zero_division=0))
    for key, threshold in [("macro_f1", 0.5), ("max_macro_f1", bag["best_threshold"])]:
        each = [f1_score(hit[label == name], scores[label == name] >= threshold, zero_division=0) for name in "ab"]
        assert bag[key] == pytest.approx(np.mean(each))
    assert bag["curve"]["precision"] == pytest.approx(precision[np.array(bag["curve"]["rank"]) - 1])


@pytest.mark.parametrize(
    ("rows", "probabilities", "message"),
    [
        ([], np.zeros((0, 3)), "no rows"),
        ([row(None)], np.zeros((1, 3)), "row 1: 'relation'"),
        ([row("a"), row("a")], np.zeros((2, 3)), "1 predictions for 2 rows"),
        ([row("a")], np.zeros((1, 2)), "shape"),
        ([row("a")], [[-1.0, 2.0, 0.0]], "softmax"),
        ([row("a")], [[np.nan, 0.0, 0.0]], "between 0 and 1"),
    ],
)
def test_bad_input_is_named(rows, probabilities, message):
    with pytest.raises(SSLREError, match=message):
        score_rows(rows, ["a"], probabilities, LABELS, "NA")


@pytest.mark.parametrize("example", [1, 2, 3, 5])
def test_official_semeval_score(shared_data, example):
    folder = shared_data / "semeval2010" / "scorer_examples"
    key, proposed = (
        dict(line.split() for line in (folder / f"{name}{example}.txt").read_text().splitlines() if line.strip())
        for name in ("answer_key", "proposed_answer")
    )
    # The official scorer counts a skipped row as a miss and as no prediction, as `Other` does.
    scores = score_sentences([proposed.get(id_, "Other") for id_ in key], [[label] for label in key.values()], "Other")
    official = re.search(r"macro-averaged F1 = +([\d.]+)% >>>", (folder / f"result_scores{example}.txt").read_text())
    assert f"{100 * scores['semeval_macro_f1']:.2f}" == official[1]
