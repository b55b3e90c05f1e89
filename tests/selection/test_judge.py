import random

import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from hf_sslre import SSLREError, SSLREProcessor
from hf_sslre.model.running_sslre import Outputs
from hf_sslre.selection.entries import LEFT_OUT, UNLABELLED, Entries
from hf_sslre.selection.evidence import Evidence, Split
from hf_sslre.selection.judge import Judge
from hf_sslre.selection.label_model import fit_votes
from hf_sslre.selection.sources.lexical import Names, Words
from hf_sslre.selection.sources.network import Classifier, Neighbours
from hf_sslre.selection.verdicts import Rule, within_quota
from hf_sslre.selection.votes import Votes

LABELS = ["NA", "a", "b", "c"]
PROCESSOR = SSLREProcessor(tiny.make_tokenizer())


def rows_for(labels):
    return [tiny.make_row(f"h{index} ben", f"h{index}", "ben", LABELS[label]) for index, label in enumerate(labels)]


def judge(rows, *sources, **options):
    return Judge(Entries.from_rows(rows, LABELS, 0, PROCESSOR), Neighbours(), [Classifier(), *sources], **options)


class Scores:
    """A source that is independent of the labels."""

    def __init__(self, scores, name="own"):
        self.scores, self.name = scores, name

    def score(self, pairs, outputs):
        return self.scores


def sees(true, signal, seed=5):
    return Scores(signal * np.eye(4)[true] + np.random.default_rng(seed).normal(size=(len(true), 4)))


def outputs_for(looks_like, signal=4.0):
    """A model that sees each mention's class through noise."""
    logits = signal * np.eye(4)[looks_like] + np.random.default_rng(1).normal(size=(len(looks_like), 4))
    return Outputs(logits.astype(np.float32) / 2, logits.astype(np.float32))


def corrupted(true, rate, shifts=(1, 2, 3)):
    random = np.random.default_rng(0)
    return np.where(random.random(len(true)) < rate, (true + random.choice(shifts, len(true))) % 4, true)


@pytest.mark.parametrize(("rate", "shifts"), [(0, [1]), (0.1, [1, 2, 3]), (0.4, [1, 2, 3]), (0.3, [1])])
def test_the_rule_finds_its_own_threshold(rate, shifts):
    true = np.arange(2000) % 4
    given = corrupted(true, rate, shifts)
    evidence = judge(rows_for(given)).first(outputs_for(true))
    assert (evidence.flagged == (given != true)).mean() > 0.93
    assert (evidence.suggested == true).mean() > 0.93
    assert (evidence.noise_score[evidence.flagged] > 0.5).all()
    assert (evidence.target == true).mean() > 0.93
    assert evidence.noise_score.mean() == pytest.approx(rate, abs=0.07)


@pytest.mark.parametrize(
    ("rate", "signal", "least_right"), [(0.3, 6, 0.95), (0, 6, 0.99), (0, 2, 0.95), (0, 1.5, 0.95)]
)
def test_noise_is_found_among_more_labels_than_a_pair_has_candidates(rate, signal, least_right):
    draw, true, labels = np.random.default_rng(0), np.arange(4000) % 80, [f"r{label}" for label in range(80)]
    given = np.where(draw.random(4000) < rate, draw.integers(80, size=4000), true)
    rows = [row | {"relation": labels[label]} for row, label in zip(rows_for(given * 0), given, strict=True)]
    logits = (signal * np.eye(80)[true] + draw.normal(size=(4000, 80))).astype(np.float32)
    many = Judge(Entries.from_rows(rows, labels, None, PROCESSOR), Neighbours(), [Classifier()])
    assert (many.first(Outputs(logits, logits)).flagged == (given != true)).mean() > least_right


def test_a_model_that_knows_nothing_flags_nothing():
    given = np.arange(2000) % 4
    assert not judge(rows_for(given)).first(outputs_for(given, signal=0)).flagged.any()


def test_copies_and_twins_have_no_say_on_a_row():
    true = np.arange(400) % 4
    given = corrupted(true, 0.2)
    wrong, right = np.flatnonzero(given != true)[0], np.flatnonzero((given == true) & (true == 1))[0]
    rows = rows_for(given)
    alone = judge(rows).first(outputs_for(true))
    crowded = judge([*rows, *[rows[wrong]] * 50]).first(outputs_for(true))
    np.testing.assert_allclose(crowded.noise_score[:400], alone.noise_score, rtol=1e-5)
    assert crowded.flagged[400:].all()

    twinned = judge([*rows, rows[right] | {"relation": "b"}]).first(outputs_for(true))
    assert not twinned.flagged[right]
    assert 400 not in twinned.neighbours[right]


@pytest.mark.parametrize("rule", ["evidence", "quota", "random"])
def test_no_class_is_emptied(rule):
    true = np.arange(600) % 2
    given = np.concatenate([[2] * 40, [3] * 4, true[44:]])
    evidence = judge(rows_for(given), rule=Rule(rule)).first(outputs_for(true))
    assert evidence.flagged.any()
    assert (np.bincount(given[~evidence.flagged]) >= [3, 3, 3, 4]).all()
    assert evidence.too_small == ["c"]


def test_the_quota_by_hand():
    # 3, 1 and 0 rows agree; the 0.8 quantile of those is 2.2, so each class keeps its best two.
    given = np.array([0, 0, 0, 0, 1, 1, 1, 2])
    vote = np.array([0.6, 0.9, 0.1, 0.7, 0.2, 0.8, 0.1, 0.1])
    assert np.flatnonzero(within_quota(given, vote, vote > 0.5, 0.8)).tolist() == [1, 3, 4, 5, 7]


@pytest.mark.parametrize("signal", [1.0, 2.0, 3.0])
@pytest.mark.parametrize("count", [300, 2000])
def test_weak_evidence_invents_no_noise(signal, count):
    true = np.arange(count) % 4
    assert judge(rows_for(true)).first(outputs_for(true, signal)).flagged.mean() <= 0.05


@settings(max_examples=12)
@given(st.sampled_from([0, 0.15, 0.35]), st.sampled_from(["labels", "copies", "negatives"]), st.integers(0, 99))
def test_a_small_change_to_the_file_hardly_moves_the_other_rows_flags(rate, change, seed):
    true = np.arange(900) % 3 + 1
    labels = np.where(np.random.default_rng(seed).random(900) < rate, true % 3 + 1, true)
    rows, outputs = rows_for(labels), outputs_for(true, 3.5)
    before = judge(rows).first(outputs).flagged
    if change == "labels":
        rows = [row | {"relation": "NA"} for row in rows[:27]] + rows[27:]
    else:
        count, relation = (180, {}) if change == "copies" else (3, {"relation": "NA"})
        rows = rows + [row | {"text": row["text"] + " "} | relation for row in rows[:count]]
        outputs = Outputs(*(np.concatenate([values, values[:count]]) for values in outputs))
    assert abs(judge(rows).first(outputs).flagged[27:900].mean() - before[27:].mean()) <= 0.05


def test_facts_that_the_labels_miss_are_found():
    true = np.where(np.arange(3000) % 5 == 0, np.arange(3000) % 3 + 1, 0)
    labels = np.where(np.random.default_rng(0).random(3000) < 0.4, 0, true)
    evidence = judge(rows_for(labels)).first(outputs_for(true, 6))
    assert (evidence.target == true)[labels != true].mean() > 0.75
    assert evidence.flagged[labels == true].mean() < 0.02


def test_voters_are_weighed_by_their_reliability_and_beat_the_majority():
    true, rates = np.arange(1500) % 4, {"careful": 0.05, "hasty": 0.5, "tired": 0.5}
    draw = np.random.default_rng(3)
    said = {
        name: np.where(draw.random(1500) < rate, (true + draw.integers(1, 4, 1500)) % 4, true)
        for name, rate in rates.items()
    }
    rows = [
        row
        | {
            "relation": None,
            "votes": [{"source": name, "label": LABELS[said[name][index]]} for name in ("hasty", "tired", "careful")],
        }
        for index, row in enumerate(rows_for(true))
    ]
    evidence = judge(rows).first(outputs_for(true, 1.5))
    assert (evidence.suggested == true).mean() > 0.92 > 0.8 > (evidence.given == true).mean()
    for name, rate in rates.items():
        assert evidence.voters[name]["accuracy"] == pytest.approx(1 - rate, abs=0.06)
        assert sum(own["votes"] for own in evidence.voters[name]["labels"].values()) == 1500


def test_a_voter_is_not_wrong_for_voting_on_other_pairs_than_the_rest():
    """`types` rules out half of the pairs, which the evidence can see, and `llm` labels the others, all rightly."""
    index = np.arange(4000)
    true, is_pruned = np.where(index % 8 == 0, index // 8 % 3 + 1, 0), index % 2 == 1
    source = sees(true, 0.7)
    source.scores[is_pruned, 0] += 6
    source.fits_labels = True
    voted = [
        row | {"votes": [{"source": "types" if pruned else "llm", "label": row["relation"]}]}
        for row, pruned in zip(rows_for(true), is_pruned, strict=True)
    ]
    named, nameless = (judge(rows, source).first(outputs_for(true, 1.5)) for rows in (voted, rows_for(true)))
    assert named.flagged.mean() < nameless.flagged.mean() + 0.04


def test_a_voters_scores_do_not_lean_away_from_a_label_that_another_voter_gives_too():
    true = np.arange(1200) % 4
    rows = [row | {"votes": [{"source": "nli", "label": row["relation"]}]} for row in rows_for(true)]
    unsure = [{"source": "nli", "label": "NA", "score": 0.5}, {"source": "nli", "label": "a", "score": 0.5}]
    rows[0]["votes"] = unsure
    rows += [row | {"votes": [{"source": "types", "label": "NA"}]} for row in rows_for([0] * 3000)[1200:]]
    entries = Entries.from_rows(rows, LABELS, 0, PROCESSOR)
    candidates, confusion = np.tile(np.arange(4), (3000, 1)), 0.96 * np.eye(4) + 0.01
    log_voted = np.log(confusion[entries.given], dtype=np.float32)
    log_likelihood = fit_votes(candidates, log_voted, Votes.from_entries(entries), confusion)[1]
    assert log_likelihood[0, 0] == pytest.approx(log_likelihood[0, 1], abs=0.1)


def systematic_noise():
    """The model has learnt the labels, a third of which are wrong."""
    true = np.arange(1200) % 3 + 1
    labels = np.where(np.arange(1200) < 400, true % 3 + 1, true)
    return true, labels, outputs_for(labels, 6)


def test_an_independent_source_finds_noise_that_the_model_has_learnt():
    true, labels, outputs = systematic_noise()
    assert judge(rows_for(labels)).first(outputs).flagged.mean() < 0.02
    evidence = judge(rows_for(labels), sees(true, 4)).first(outputs)
    assert roc_auc_score(labels != true, evidence.noise_score) > 0.95
    assert evidence.flagged.sum() > 100
    assert (labels != true)[evidence.flagged].mean() > 0.9
    assert (evidence.reasons["own"] > evidence.reasons["classifier"])[evidence.flagged].mean() > 0.95


@pytest.mark.parametrize("signal", [0, -3])
@pytest.mark.parametrize("fits_labels", [False, True])
def test_a_source_that_knows_nothing_or_misleads_gets_no_weight(signal, fits_labels):
    true = np.arange(1200) % 4
    source = sees(true, signal)
    source.fits_labels = fits_labels
    evidence = judge(rows_for(true), source).first(outputs_for(true))
    assert evidence.weights["own"] < 0.1
    assert evidence.flagged.mean() < 0.02


def test_a_weight_can_be_fixed_and_a_wrong_shape_is_refused():
    true, labels, outputs = systematic_noise()
    fixed = {"own": 0.25, "classifier": 0.0}
    assert fixed.items() <= judge(rows_for(labels), sees(true, 4), fixed_weights=fixed).first(outputs).weights.items()
    with pytest.raises(SSLREError, match="'own' gave scores of shape"):
        judge(rows_for(labels), Scores(np.zeros(3))).first(outputs)


@pytest.mark.parametrize(("signal", "helps"), [(3, True), (0, False)])
def test_checked_rows_are_never_overruled_and_decide_how_far_to_trust_what_they_taught(signal, helps):
    true, labels, outputs = systematic_noise()
    checked = np.arange(1200) % 12 == np.arange(1200) // 12 % 3
    rows = [
        row | {"relation": LABELS[true[index]], "original_relation": row["relation"], "checked": True}
        if checked[index]
        else row
        for index, row in enumerate(rows_for(labels))
    ]
    judging = judge(rows)
    evidence = judging.first(outputs, sees(true, signal).scores.astype(np.float32))
    assert (evidence.weights["checked"] > 0.5) == helps
    assert (evidence.suggested == true).mean() > (0.9 if helps else 0.65)
    for verdict in (evidence, judging.again(outputs, evidence)):
        assert (verdict.target == true)[checked].all()
        assert not verdict.noise_score[checked].any()
    weights = Split.from_evidence(judging.entries, evidence).label_weights.sum(axis=1)
    np.testing.assert_allclose(weights, np.where(checked, 4, 1), rtol=1e-5)


def test_a_checked_copy_overrules_the_other_label_of_its_pair():
    true = np.arange(600) % 4
    rows = rows_for(true)
    evidence = judge([*rows, rows[1] | {"relation": "c", "checked": True}]).first(outputs_for(true))
    assert (evidence.target[[1, 600]].tolist(), evidence.suggested[1]) == ([LEFT_OUT, 3], 3)


def test_noise_that_the_network_has_memorised_is_found_by_a_held_out_source():
    true = np.arange(2000) % 4
    labels, source = corrupted(true, 0.4), sees(true, 3)
    source.fits_labels = True
    logits = outputs_for(true, 2).logits + 0.3 * np.eye(4, dtype=np.float32)[labels]
    evidence = judge(rows_for(labels), source).first(Outputs(logits, logits))
    assert evidence.flagged.mean() == pytest.approx((labels != true).mean(), abs=0.1)


def test_a_better_model_sharpens_the_verdict_which_survives_a_checkpoint():
    true = np.arange(1200) % 4
    labels = corrupted(true, 0.3)
    judging = judge(rows_for(labels))
    first = judging.first(outputs_for(true, 2.5))
    restored = Evidence.from_arrays(first.arrays(), judging.entries)
    second, resumed = (
        judging.again(Outputs(3 * np.eye(4, dtype=np.float32)[true], first.vectors), one) for one in (first, restored)
    )
    np.testing.assert_equal(resumed.arrays(), second.arrays())
    assert roc_auc_score(labels != true, second.noise_score) > roc_auc_score(labels != true, first.noise_score)


def corpus(by_pair, changed=0.0, sources=()):
    """A third of the pairs are related, and 70% of their sentences say so."""
    draw, rows = random.Random(0), []
    for number in range(1500):
        pair = draw.randrange(150)
        stated = pair < 50 and draw.random() < 0.7
        phrase = draw.choice(["was born in", "is a native of"] if stated else ["flew to", "wrote about"])
        label = "a" if (pair < 50 if by_pair else stated) and draw.random() >= changed else "NA"
        rows.append(
            tiny.make_row(f"h{pair} {phrase} t{pair} , {number}", f"h{pair}", f"t{pair}", label) | {"stated": stated}
        )
    judging = judge(rows, Words(), *sources)
    return judging.first(outputs_for(judging.entries.given, 8)), np.array([row["stated"] for row in rows])


@pytest.mark.parametrize("changed", [0, 0.03])
def test_the_wording_finds_unstated_labels_that_the_model_believes(changed):
    evidence, stated = corpus(by_pair=True, changed=changed)
    assert evidence.weights["wording"] > 0.2
    related = evidence.given == 1
    assert roc_auc_score(~stated[related], evidence.noise_score[related]) > 0.98
    assert changed or (evidence.target == stated).mean() > 0.95


def test_the_wording_leaves_peoples_labels_alone():
    evidence, _ = corpus(by_pair=False)
    assert evidence.weights["wording"] < 0.01
    assert not evidence.flagged.any()


@pytest.mark.parametrize("by_pair", [False, True])
def test_independent_sources_are_told_whether_the_labels_follow_the_pair(by_pair):
    class Listener:
        name = "listener"

        def score(self, pairs, outputs):
            self.by_pair = pairs.by_pair
            return np.full((len(pairs), 4), np.nan)

    corpus(by_pair, sources=[listener := Listener()])
    assert (listener.by_pair > 0.5) == by_pair


def test_labels_that_follow_the_kind_of_entity_are_not_taken_for_a_knowledge_bases():
    rows = []
    for number in range(1500):
        pair = number % 300
        head, label = (f"firm{pair}", "a") if pair % 3 == 0 else (f"town{pair}", "NA")
        rows.append(tiny.make_row(f"{head} and t{pair} , {number}", head, f"t{pair}", label))
    judging = judge(rows, Words(), Names())
    evidence = judging.first(outputs_for(judging.entries.given, 8))
    assert evidence.weights["wording"] < 0.2
    assert not evidence.flagged.any()


def test_a_rare_relation_is_not_flagged_for_coming_with_a_common_one():
    true = np.arange(1200) % 2
    rows = [row | {"relation": ["a", "b"]} if index % 20 == 1 else row for index, row in enumerate(rows_for(true))]
    evidence = judge(rows, Words(), fixed_weights={"wording": 0.5}).first(outputs_for(true, 8))
    assert evidence.flagged[evidence.given == 2].mean() < 0.05


def test_a_mostly_wrong_label_is_trained_only_where_the_source_bears_it_out():
    true = np.arange(4000) % 4
    labels = np.where((true == 1) & (np.arange(4000) % 8 == 1), 2, true)
    source = sees(true, 4)
    # Its description also fits many other rows, so the given ones score no higher than the rest.
    source.scores[:, 2] += 4 * ((labels != 2) & (np.arange(4000) % 3 > 0))
    source.scores[:, 0] = 0
    evidence = judge(rows_for(labels), source).first(outputs_for(labels))
    assert ((evidence.target == UNLABELLED) | (evidence.target == true))[labels != true].mean() > 0.95
    assert (evidence.target == true)[labels == true].mean() > 0.9
    assert 0.15 < evidence.noise_score[labels == 2].mean() < (labels != true)[labels == 2].mean()


def test_a_source_that_fails_on_one_label_does_not_condemn_it():
    true = np.arange(2000) % 4
    source = sees(true, 4)
    source.scores[:, 2] = np.random.default_rng(3).normal(size=2000) - (true == 2)
    source.scores[:, 0] = 0
    evidence = judge(rows_for(true), source).first(outputs_for(true))
    assert evidence.flagged[true == 2].mean() < 0.03
    assert (evidence.target[true == 2] == 2).mean() > 0.3


def test_a_source_leaves_doubt_in_a_class_whose_other_noise_shows_in_the_file():
    true = np.arange(4000) % 3 + 1
    draw = np.random.default_rng(2)
    slips, learned = (true != 1) & (draw.random(4000) < 0.15), draw.random(4000) < 0.1
    labels = np.where(slips, 1, np.where(learned, true % 3 + 1, true))
    source = sees(true, 3)
    source.scores[:, 0], source.scores[:, 1] = 0, draw.normal(size=4000)
    evidence = judge(rows_for(labels), source).first(outputs_for(np.where(slips, true, labels), 7))
    unseen = learned & ~slips & (labels == 1)
    assert np.median(evidence.noise_score[unseen]) > 0.01
