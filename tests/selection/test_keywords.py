import random

import numpy as np
import pytest
import tiny

from hf_sslre import SSLREProcessor
from hf_sslre.data.reading import read_rows
from hf_sslre.model.running_sslre import Outputs
from hf_sslre.selection.entries import Entries, label_names
from hf_sslre.selection.judge import Judge
from hf_sslre.selection.keywords import labelled_by_keywords, nearby_label_shares
from hf_sslre.selection.second_opinion import SecondOpinion
from hf_sslre.selection.split import Split

LABELS = ["binds", "blocks", "raises", "makes"]


def entries_of(rows, labels):
    return Entries.from_rows(rows, labels, None, SSLREProcessor(tiny.make_tokenizer()))


def corpus(labeller, count=1200):
    """The verb between the entities is the truth. Half the sentences end with a far clause that has another."""
    draw = random.Random(0)
    rows = []
    for number in range(count):
        true, far = draw.sample(LABELS, 2)
        fired = [true, far][: draw.randint(1, 2)]
        text = f"ada {true} ben{' and so on' * 8} as eve {' '.join(fired[1:])} {number}"
        # Of two rules that fire, the first in the alphabet wins.
        label = {"rules": min(fired), "people": true, "random": draw.choice([true, true, far])}[labeller]
        rows.append(tiny.make_row(text, "ada", "ben", label) | {"true": LABELS.index(true)})
    return entries_of(rows, LABELS)


def test_rules_are_recognised():
    assert labelled_by_keywords(corpus("rules"))


@pytest.mark.parametrize("labeller", ["people", "random"])
def test_labels_that_follow_the_words_at_the_pair_are_not_taken_for_rules(labeller):
    assert not labelled_by_keywords(corpus(labeller))


@pytest.mark.parametrize(
    ("file", "by_rules"),
    [("../tasks/chemprot/train.jsonl", True), ("../tasks/semeval/train.jsonl", False), ("fewrel/val_wiki.json", False)],
)
def test_real_files(shared_data, file, by_rules):
    if not (shared_data / file).exists():
        pytest.skip(f"needs {file}")
    rows = list(read_rows(shared_data / file))[::3]
    assert labelled_by_keywords(entries_of(rows, label_names(rows))) == by_rules


def test_the_nearer_keyword_overrules_a_label_that_the_model_believes():
    entries = corpus("rules")
    memorised = (5 * np.eye(4)[entries.given] + np.random.default_rng(0).normal(size=(1200, 4)) / 5).astype(np.float32)
    evidence = Judge(entries, SecondOpinion(entries))(Outputs(memorised, memorised))
    true = np.array([row["true"] for row in entries.rows])
    assert (entries.given == true).mean() < 0.8
    assert (evidence.suggested == true).mean() > 0.95

    split = Split.from_evidence(entries, evidence)
    assert (split.targets == evidence.suggested).all()
    assert (split.second_labels == entries.given).all()
    assert ((split.second_weights > 0) == evidence.flagged).all()


def test_between_two_keywords_a_name_spelt_like_one_relations_names_decides():
    rows = []
    for number in range(600):
        label, ending = [("binds", "mab"), ("blocks", "inib")][number % 2]
        words = "binds blocks" if number < 100 else label
        name = f"x{number:05}{ending}"  # No two share a stem.
        rows.append(
            tiny.make_row(f"{name} {words} ben", name, "ben", LABELS[number // 2 % 2] if number < 100 else label)
        )
    shares = nearby_label_shares(entries_of(rows, LABELS[:2]))
    assert (shares[:100].argmax(axis=1) == np.arange(100) % 2).mean() > 0.9
