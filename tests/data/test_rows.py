import numpy as np
import pytest
from data.layouts import ROWS

from hf_sslre.data.rows import checked_rows, find_negative_label, labels_of, pair_key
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
    with pytest.raises(SSLREError, match="'na' is not among"):
        find_negative_label(["NA"], named="na")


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
