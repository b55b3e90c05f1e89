import json
from pathlib import Path

import pandas as pd
import pytest
from audit_samples import SMALL_ROWS, make_row
from datasets import Dataset

from hf_sslre import SSLREError
from hf_sslre.data.writing import write_rows
from hf_sslre.review.checked import apply_checked

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format1" / "audit" / "decisions.json"
VOTES = [{"source": "rule-1", "label": "born_in"}]
ADA, BO = (
    make_row("Ada", " was born in ", "Arden", "born_in", id=1),
    make_row("Bo", " flew over ", "Brook", "born_in", id=2, votes=VOTES),
)
BO["h"]["type"] = "person"
ROWS = [ADA, BO, make_row("Cy", " left ", "Corin", "NA"), BO | {"id": 4}]


def answer(row, relation, **columns):
    return {"text": row["text"], **{side: {"pos": row[side]["pos"]} for side in "ht"}, "relation": relation, **columns}


def decisions(path, *listed):
    """Each is an index in ROWS, an action and more keys."""
    shown = [
        {"row": index + 1, **answer(ROWS[index], None), "given": [ROWS[index]["relation"]], "action": action, **more}
        for index, action, more in listed
    ]
    path.write_text(json.dumps({"format_version": 2, "fingerprint": "any", "decisions": shown}))
    return path


def test_answers_replace_every_copy_in_place_and_others_are_added():
    new = make_row("Di", " was born in ", "Dale", "born_in", row=7, sampling_probability=0.5, note="mine")
    given = [answer(BO, "NA", sampling_probability="0,25"), answer(ADA, "born_in"), answer(ROWS[2], None), new]
    result = apply_checked(ROWS, given)
    corrected = {"relation": "NA", "original_relation": "born_in", "checked": True}
    corrected |= {"sampling_probability": 0.25, "checked_before": 0}
    assert result == [
        ADA | {"original_relation": "born_in", "checked": True},
        BO | corrected,
        ROWS[2],
        ROWS[3] | corrected,
        make_row("Di", " was born in ", "Dale", "born_in", note="mine", original_relation=None, checked=True),
    ]
    assert "checked" not in BO


@pytest.mark.parametrize("wrap", [iter, Dataset.from_list, pd.DataFrame, lambda rows: [Dataset.from_list(rows), rows]])
def test_rows_from_python(wrap):
    assert [row["relation"] for row in apply_checked(ROWS, wrap([BO | {"relation": "NA"}]))] == ["born_in", *["NA"] * 3]


def test_answers_as_people_type_them(caplog):
    respaced = make_row("Bo", "  flew\r\nover ", "Brook", "no_relation", after=". ")
    result = apply_checked(ROWS, [respaced, answer(ROWS[2], "Born In"), answer(ADA, "bron_in")])
    assert [row["relation"] for row in result] == ["bron_in", "NA", "born_in", "NA"]
    assert "no other row has the label 'bron_in'" in caplog.text


def test_several_lines_on_a_pair_are_its_labels_but_files_must_agree(tmp_path):
    assert apply_checked(ROWS, [answer(ADA, "born_in"), answer(ADA, "lives_in")])[0]["relation"] == [
        "born_in",
        "lives_in",
    ]
    write_rows([answer(ADA, "born_in")], tmp_path / "a.jsonl")
    assert apply_checked(ROWS, [tmp_path / "a.jsonl", decisions(tmp_path / "b.json", (0, "keep", {}))])[0]["checked"]
    with pytest.raises(SSLREError, match=r"a\.jsonl: row 1 says 'born_in', but .*b\.json: decision 1 says drop"):
        apply_checked(ROWS, [tmp_path / "a.jsonl", decisions(tmp_path / "b.json", (0, "drop", {}))])


def test_a_later_round_keeps_the_first_label_and_loses_none():
    first = apply_checked([ADA | {"original_relation": "distant"}], [answer(ADA, "NA", sampling_probability=0.5)])
    assert apply_checked(first, [answer(ADA, "NA")]) == first
    (row,) = apply_checked(first, [answer(ADA, "lives_in")])
    assert (row["relation"], row["original_relation"], row["earlier_relations"]) == (
        "lives_in",
        "born_in",
        ["distant", "NA"],
    )
    assert row["sampling_probability"] == 0.5


def test_unlabel_keeps_the_text_and_drop_does_not(tmp_path):
    file = decisions(tmp_path / "decisions.json", (0, "drop", {}), (1, "unlabel", {"sampling_probability": 0.1}))
    result = apply_checked(ROWS, file)
    assert [(row.get("id"), row["relation"], row.get("votes")) for row in result] == [
        (2, None, []),
        (None, "NA", None),
        (4, None, []),
    ]
    assert (result[0]["original_votes"], result[0]["sampling_probability"]) == (VOTES, 0.1)
    assert apply_checked(ROWS, file, keep_dropped=True)[0]["dropped"]


def test_decisions_find_their_rows_in_any_order_and_spare_labels_that_nobody_saw(tmp_path):
    file = decisions(tmp_path / "decisions.json", (1, "relabel", {"relation": "NA"}))
    result = apply_checked([BO, ADA, BO | {"relation": "lives_in"}], file)
    assert [row["relation"] for row in result] == ["NA", "born_in", "lives_in"]


def test_decisions_of_format_1():
    result = {row["source"]: row["relation"] for row in apply_checked(SMALL_ROWS, FORMAT_1) if row.get("checked")}
    assert result == {1: "lives_in", 2: "born_in", 3: "lives_in"}
    with pytest.raises(SSLREError, match="made for other rows"):
        apply_checked(SMALL_ROWS[::-1], FORMAT_1)


@pytest.mark.parametrize("probability", ["often", 0, 7])
def test_a_damaged_probability_is_named(probability):
    with pytest.raises(SSLREError, match="row 1: field 'sampling_probability'"):
        apply_checked(ROWS, [answer(ADA, "NA", sampling_probability=probability)])
