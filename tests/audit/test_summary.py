import numpy as np
from audit_samples import SMALL_ROWS, make_evidence, small_evidence

from hf_sslre.audit.summary import format_summary, scored_rows, summarize_audit
from hf_sslre.review.decisions import fingerprint


def test_verdicts_on_single_several_and_no_labels():
    rows = list(scored_rows(SMALL_ROWS, small_evidence()))
    assert [row["source"] for row in rows] == list(range(1, 9))
    assert [row["flagged"] for row in rows] == [False, True, True, False, True, False, False, False]
    assert [row["suggested"] for row in rows[:5]] == ["born_in", "NA", "lives_in", None, "born_in"]
    assert np.isclose(rows[2]["noise_score"], 0.795)  # the worse of its two labels
    assert rows[3]["noise_score"] is None


def test_summary_by_hand():
    summary = summarize_audit(SMALL_ROWS, small_evidence(), label_free=False)
    expected = {"rows": 8, "judged_rows": 6, "flagged_rows": 3, "noise_rate": 0.5, "too_small": ["owns"]}
    expected |= {"unlabelled_rows": 1, "duplicate_rows": 1, "conflicts": 2}
    assert {key: summary[key] for key in expected} == expected
    assert summary["per_relation"]["born_in"] == {"rows": 5, "flagged": 2, "noise_rate": 0.4}
    assert summary["per_relation"]["owns"]["noise_rate"] is None
    assert summary["confusions"][0] == {"given": "born_in", "suggested": "NA", "rows": 2}
    text = format_summary(summary)
    assert summary["estimated_noise"] is None
    assert "Flagged 3 of 6 rows.\nFlags miss" in text
    assert "estimate" not in text
    assert text.count("owns") == 1


def test_no_estimate_when_nothing_can_be_judged():
    summary = summarize_audit(SMALL_ROWS[:2], make_evidence(SMALL_ROWS[:2], {}, ["born_in"]), label_free=False)
    assert summary["noise_rate"] is None
    assert "No relation has enough rows" in format_summary(summary)


def test_weights_and_voters_are_stored_and_printed():
    voters = {
        "small": {"votes": 2, "accuracy": 1.0, "labels": {}},
        "big": {"votes": 1200, "accuracy": 0.31, "labels": {}},
    }
    summary = summarize_audit(SMALL_ROWS, make_evidence(SMALL_ROWS, {}, weights={"words": 0.5}, voters=voters), False)
    assert (summary["weights"], summary["voters"]) == ({"words": 0.5}, voters)
    assert "big 1,200 31% small 2 100% Weights of the evidence: words 0.50." in " ".join(
        format_summary(summary).split()
    )


def test_a_row_with_only_votes_shows_the_label_that_was_judged():
    voted = [SMALL_ROWS[0] | {"relation": None, "votes": [{"source": "rule", "label": "born_in"}]}]
    (row,) = scored_rows(voted, make_evidence(SMALL_ROWS[:1], {}))
    assert row["relation"] == row["suggested"] == "born_in"


def test_the_fingerprint_follows_order_and_labels_only():
    assert fingerprint(SMALL_ROWS) == fingerprint(row | {"note": 1} for row in SMALL_ROWS)
    assert fingerprint(SMALL_ROWS) != fingerprint(SMALL_ROWS[::-1])
    assert fingerprint(SMALL_ROWS) != fingerprint(row | {"relation": "NA"} for row in SMALL_ROWS)
