from collections import Counter

import pytest
from data.layouts import FACTS, row

from hf_sslre.data.noise import corrupt_labels
from hf_sslre.errors import SSLREError

CLEAN = [row(*FACTS[0][:3], label, number=number) for number, label in enumerate("abcd" * 100)]


def changes(rows):
    return Counter((noisy["true_relation"], noisy["relation"]) for noisy in rows if noisy.get("is_noise"))


def test_uniform_noise_changes_exactly_the_share_asked():
    unlabelled = row(*FACTS[0][:3])
    *rows, last = corrupt_labels([*CLEAN, unlabelled], 0.4)
    assert last == unlabelled
    assert [noisy["true_relation"] for noisy in rows] == [clean["relation"] for clean in CLEAN]
    assert sum(noisy["relation"] != clean["relation"] for noisy, clean in zip(rows, CLEAN, strict=True)) == 160
    assert (changes(rows).total(), len(changes(rows))) == (160, 12)
    assert 60 < changes(rows[:200]).total() < 100


def test_class_noise_has_one_wrong_label_for_each_class():
    assert sorted(true for true, _ in changes(corrupt_labels(CLEAN, 0.4, "class"))) == list("abcd")


def test_confusions_from_a_file(save):
    found = changes(corrupt_labels(CLEAN, 1, confusions=save('{"a": {"b": 9, "c": 1, "d": 0}}')))
    assert found.total() == 100
    assert found["a", "b"] > 3 * found["a", "c"] > 0 == found["a", "d"]


def test_the_seed_decides():
    first, again, other = (list(corrupt_labels(CLEAN, 0.3, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_a_second_round_keeps_the_truth():
    twice = corrupt_labels(corrupt_labels(CLEAN, 0.5), 0.5, seed=1)
    assert [noisy["true_relation"] for noisy in twice] == [clean["relation"] for clean in CLEAN]


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"rate": 40}, "between 0 and 1"),
        ({"rate": 0.1, "confusions": {"a": {"z": 1}}}, "'z' is not among the labels"),
        ({"rate": 0.1, "confusions": {"a": "b"}}, "field 'a': expected weights"),
    ],
)
def test_faults(settings, fault):
    with pytest.raises(SSLREError, match=fault):
        list(corrupt_labels(CLEAN, **settings))
