import numpy as np
from audit_samples import SMALL_ROWS, make_evidence, small_evidence

from hf_sslre.audit.summary import fingerprint, format_summary, scored_rows, summarize_audit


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
    assert "an estimated 50.0%" in text
    assert text.count("owns") == 1


def test_no_estimate_when_nothing_can_be_judged():
    summary = summarize_audit(SMALL_ROWS[:2], make_evidence(SMALL_ROWS[:2], {}, ["born_in"]), label_free=False)
    assert summary["noise_rate"] is None
    assert "No relation has enough rows" in format_summary(summary)


def test_the_fingerprint_follows_order_and_labels_only():
    assert fingerprint(SMALL_ROWS) == fingerprint(row | {"note": 1} for row in SMALL_ROWS)
    assert fingerprint(SMALL_ROWS) != fingerprint(SMALL_ROWS[::-1])
    assert fingerprint(SMALL_ROWS) != fingerprint(row | {"relation": "NA"} for row in SMALL_ROWS)
