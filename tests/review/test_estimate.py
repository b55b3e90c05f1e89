"""Simulated reviews of synthetic rows, whose true labels are known."""

import numpy as np
import pytest
from audit_samples import make_row
from hypothesis import given
from hypothesis import strategies as st

from hf_sslre.review.checked import apply_checked
from hf_sslre.review.estimate import estimate_noise
from hf_sslre.review.labels import Answer, answered
from hf_sslre.review.sampling import choose_rows, review_rows

# By label: its share of the rows, and the share of those that are wrong. Then how far the scores tell wrong from right.
FILES = {
    "half wrong, and no score knows": ({"a": (0.5, 0.5), "b": (0.3, 0.5), "c": (0.2, 0.5)}, 0),
    "one bad rule": ({"a": (0.3, 0.02), "b": (0.22, 0.85), "c": (0.47, 0.02), "rare": (0.01, 0.02)}, 0),
    "random noise": ({"a": (0.4, 0.4), "b": (0.4, 0.4), "NA": (0.2, 0.4)}, 3),
    "mostly negative": ({"a": (0.04, 0.2), "b": (0.03, 0.2), "NA": (0.93, 0.04)}, 2),
}


def synthetic_file(name, size=1000):
    (labels, separation), random = FILES[name], np.random.default_rng(0)
    given = random.choice(list(labels), size, p=[share for share, _ in labels.values()]).tolist()
    wrong = random.random(size) < [labels[label][1] for label in given]
    scores = 1 / (1 + np.exp(3 - separation * wrong - random.standard_normal(size)))
    rows = [
        make_row("Ada", f" {index} ", "Bo", label, votes=[{"source": f"rule-{label}", "label": label}])
        | {"gold": ("b" if label == "a" else "a") if wrong[index] else label}
        for index, label in enumerate(given)
    ]
    return rows, scores, wrong


def reviewed(rows, scores, count, seed, answers=None):
    rows = list(rows)
    for row in review_rows(rows, scores, count, "NA", seed)[:answers]:
        design = {name: row[name] for name in ("sampling_probability", "checked_before")}
        rows[row["row"]] = answered(rows[row["row"]], Answer((row["gold"],), design=design), "NA")
    return rows


def simulate(review, true_rate, times=200):
    estimates = [estimate_noise(review(seed))["estimated_noise"] for seed in range(times)]
    rate, low, high = (np.array([estimate[key] for estimate in estimates]) for key in ("rate", "low", "high"))
    assert abs(rate.mean() - true_rate) < 3 * rate.std() / np.sqrt(times)
    assert ((low <= true_rate) & (true_rate <= high)).mean() >= 0.92
    return high - low


@pytest.mark.parametrize("name", FILES)
def test_the_interval_holds_the_true_rate_and_is_narrow(name):
    rows, scores, wrong = synthetic_file(name)
    assert simulate(lambda seed: reviewed(rows, scores, 100, seed), wrong.mean()).max() <= 0.2


def test_a_review_may_stop_early():
    rows, scores, wrong = synthetic_file("one bad rule", 500)
    simulate(lambda seed: reviewed(rows, scores, 100, seed, answers=30), wrong.mean(), 100)


@pytest.mark.parametrize("suspects_first", [True, False])
def test_rounds_add_up_and_checked_suspects_bias_nothing(suspects_first):
    rows, scores, wrong = synthetic_file("random noise", 400)

    def suspects(rows):
        return [
            answered(row, Answer((row["gold"],)), "NA") if score > 0.5 else row
            for row, score in zip(rows, scores, strict=True)
        ]

    def review(seed):
        first = (
            reviewed(suspects(rows), scores, 50, seed) if suspects_first else suspects(reviewed(rows, scores, 50, seed))
        )
        return reviewed(first, scores, 50, seed)

    assert simulate(review, wrong.mean(), 100).mean() < 0.18
    assert estimate_noise(review(0))["sampled_rows"] == 100


def test_the_bad_rule_and_its_relation_are_named():
    rows, scores, _ = synthetic_file("one bad rule")
    result = estimate_noise(reviewed(rows, scores, 100, 0))
    by_source = result["estimated_noise_by_source"]
    assert set(by_source) == {"rule-a", "rule-b", "rule-c"}
    assert by_source["rule-b"]["low"] > 0.5 > max(by_source["rule-a"]["high"], by_source["rule-c"]["high"])
    assert result["estimated_noise_by_relation"]["b"] == by_source["rule-b"]


def test_no_estimate_without_a_sample_and_no_doubt_after_a_census():
    rows, scores, wrong = synthetic_file("random noise", 40)
    assert estimate_noise(rows)["estimated_noise"] is None
    assert estimate_noise(apply_checked(rows, rows[:20]))["estimated_noise"] is None
    checked = reviewed(rows, scores, 100, 0)
    assert list(estimate_noise(checked)["estimated_noise"].values()) == pytest.approx([wrong.mean()] * 3)
    assert review_rows(checked, scores, 10, "NA") == []


def test_the_draw_covers_every_label_and_finds_relations_among_negatives():
    rows, scores, _ = synthetic_file("one bad rule")
    for seed in range(5):
        assert {row["relation"] for row in review_rows(rows, scores, 100, None, seed)} == {"a", "b", "c", "rare"}
    rows, scores, _ = synthetic_file("mostly negative")
    related = np.mean([row["gold"] != "NA" for row in review_rows(rows, scores, 100, "NA")])
    assert related > 2 * np.mean([row["gold"] != "NA" for row in rows])


def test_copies_are_asked_about_once_with_all_their_labels():
    rows = [make_row("Ada", " and ", "Bo", label) for label in ("a", "b", "a", None)]
    assert [(row["row"], row["relation"]) for row in review_rows(rows, [0.1, 0.2, 0.1, None], 3, None)] == [
        (0, ["a", "b"])
    ]


@given(st.lists(st.tuples(st.integers(0, 3), st.floats(0, 1)), min_size=1, max_size=30), st.integers(0, 35))
def test_a_draw_has_the_size_asked_for(entries, count):
    given, scores = map(np.array, zip(*entries, strict=True))
    chosen, probabilities = choose_rows(count, given, scores, negative=0)
    assert len(set(chosen)) == len(chosen) == min(count, len(entries))
    assert ((probabilities > 0) & (probabilities <= 1)).all()


def test_rows_are_drawn_as_often_as_their_probability_says():
    given, scores = np.array([0] * 16 + [1, 1, 1, 2]), np.linspace(0, 1, 20)
    times, stated = np.zeros(20), np.zeros(20)
    for seed in range(2000):
        chosen, probabilities = choose_rows(8, given, scores, negative=0, seed=seed)
        stated[chosen] = probabilities
        times[chosen] += 1
    assert times / 2000 == pytest.approx(stated, abs=0.04)
