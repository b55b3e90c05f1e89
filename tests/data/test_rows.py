import numpy as np
import pytest
from data.layouts import ROWS

from hf_sslre import load_relations, read_rows
from hf_sslre.data.rows import checked_rows, find_negative_label, label_key, labels_of, match_labels, pair_key
from hf_sslre.errors import SSLREError


@pytest.mark.parametrize("label", ["NA", "N/A", "no_relation", "No Relation", "Other", "None", "unknown", "NOTA"])
def test_usual_negative_labels(label):
    assert find_negative_label(["born_in", label, "NOT"]) == label


def test_negative_label_choices():
    assert find_negative_label(["born_in", "1"]) is None
    assert find_negative_label(["Other", "NA"]) == "NA"
    assert find_negative_label(["0", "NA"], named="0") == "0"
    with pytest.raises(SSLREError, match="--negative-label"):
        find_negative_label(["NA", "no_relation"])
    assert find_negative_label(["no_relation", "a"], named="No Relation") == "no_relation"
    assert find_negative_label(["0", "1", "2"], named=0) == "0"
    with pytest.raises(SSLREError, match="'nil' is not among"):
        find_negative_label(["NA"], named="nil")


@pytest.mark.parametrize(
    ("labels", "negative"),
    [
        ("0 1", "0"),
        ("-1 1", "-1"),
        ("+1 -1", "-1"),
        ("Yes No", "No"),
        ("True False", "False"),
        ("ADE not_ADE", "not_ADE"),
        ("DDI-effect DDI-false DDI-int", "DDI-false"),
        ("0 1 2", None),
        ("-1 0 1", None),
        ("1 2", None),
        ("regulation_positive regulation_negative", None),
    ],
)
def test_negative_labels_of_two_classes_and_with_a_prefix(labels, negative):
    assert find_negative_label(labels.split()) == negative


def test_spellings_of_one_label_share_a_key_and_others_do_not():
    assert len(set(map(label_key, ["born_in", "BORN IN", "born-in", "bornIn", " Born  in"]))) == 1
    assert label_key("Cause-Effect(e1,e2)") == label_key("cause effect (e1, e2)")
    distinct = ["+", "-", "-1", "1", "A(e1,e2)", "A(e2,e1)", "CPR:3", "CPR:4", "1.1", "11", "1 1", "a->b", "a<-b", "A-"]
    assert len(set(map(label_key, [*distinct, "A", "_A"]))) == len(distinct) + 2


@pytest.mark.parametrize(
    ("given", "known", "matched"),
    [
        ("no_relation BORN-IN new", "NA born_in", "NA born_in new"),
        ("Other born_in", "NA born_in", "NA born_in"),
        ("Other no_relation", "NA born_in", "Other NA"),
        ("other born_in", "NA Other born_in", "Other born_in"),
        ("unknown zero none", "zero born_in", "unknown zero zero"),
        ("unknown zero", "zero born_in", "unknown zero"),
    ],
)
def test_a_files_labels_are_matched_to_a_models(given, known, matched):
    assert list(match_labels(given.split(), known.split(), known.split()[0]).values()) == matched.split()


@pytest.mark.parametrize("read", [checked_rows, read_rows, lambda rows: checked_rows(load_relations(rows))])
def test_votes_checked_and_spellings(read, caplog):
    pair = {key: ROWS[0][key] for key in ("text", "h", "t")}
    votes = [{"source": 7, "label": "BORN IN", "score": 1}, {"source": "kb", "label": None}]
    given = [
        pair | {"label": "born_in", "checked": "Yes", "votes": None, "original_relation": 3},
        pair | {"label": "nan", "checked": None, "votes": [*votes, {"source": "llm", "label": "BORN IN"}]},
    ]
    with caplog.at_level("INFO"):
        first, second = read(given)
    assert first == pair | {"relation": "born_in", "checked": True, "votes": [], "original_relation": "3"}
    assert (second.get("relation"), second["checked"]) == (None, False)
    assert second["votes"] == [{"source": "7", "label": "born_in", "score": 1}, {"source": "llm", "label": "born_in"}]
    assert caplog.text.count("'BORN IN' is read as 'born_in'") == 1


@pytest.mark.parametrize(
    "bad",
    [{"checked": "maybe"}, {"votes": 3}, {"votes": ["a"]}, {"votes": [{"source": "s", "label": "a", "score": 2}]}],
)
def test_bad_votes_and_checks_are_refused(bad):
    with pytest.raises(SSLREError, match=f"row 1: field '{next(iter(bad))}"):
        list(checked_rows([ROWS[0] | bad]))


@pytest.mark.parametrize(
    ("relation", "labels"),
    [(None, []), ("", []), (float("nan"), []), ([], []), (" a ", ["a"]), (0, ["0"]), (["a", "b", "a"], ["a", "b"])],
)
def test_labels(relation, labels):
    assert labels_of(next(checked_rows([ROWS[0] | {"relation": relation}]))) == labels


def test_a_bag_is_keyed_on_ids_or_else_names():
    assert pair_key({"h": {"name": "Ada", "id": 0}, "t": {"name": "Rome", "id": None}}) == ("0", "Rome")


def test_python_rows_are_completed_without_being_changed():
    given = ROWS[0] | {"h": {"pos": np.array([0, 9]), "id": None}}
    assert list(checked_rows([given])) == ROWS[:1]
    assert "name" not in given["h"]


@pytest.mark.parametrize("head", [None, {"name": "Zoë"}, {"name": "Zoë", "pos": [0, 1]}, {"pos": [3, 4]}])
def test_bad_python_rows_are_refused(head):
    with pytest.raises(SSLREError, match="row 2: field 'h"):
        list(checked_rows([ROWS[0], ROWS[0] | {"h": head}]))


@pytest.mark.parametrize("cell", ["nan", "#N/A", "#REF!"])
def test_a_missing_value_is_no_class(cell):
    row = {"text": "ada met ben", "h": {"pos": [0, 3]}, "t": {"pos": [8, 11]}, "relation": cell}
    assert next(checked_rows([row]))["relation"] is None
