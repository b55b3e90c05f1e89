"""The export in the fixtures came from a real Label Studio, which had imported the tasks of `REVIEW`."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from audit_samples import make_row

from hf_sslre import SSLREError
from hf_sslre.review.checked import apply_checked
from hf_sslre.review.exporting import CONFIG, REVIEW_FILES, TASKS, write_review

EXPORT = Path(__file__).parents[1] / "fixtures" / "label_studio" / "export.json"
LABELS = ["NA", "born_in", 'a <b> & "c"', "עובד"]
ROWS = [
    make_row("Ada", " was born in ", "Arden", "born_in"),
    make_row("Zoë", " flew over ", "Brook", "born_in", before="😀 <i>Then</i> "),
    make_row("007", ',\n"quoted"  ', "1e5", "NA", before="=SUM(A1) "),
    make_row("Cy", " met Cy and ", "Cy", "עובד", before=" "),
    make_row("Di", " left ", "Dale", "NA"),
]
REVIEW = [
    row | {"row": index, "sampling_probability": 1 / (3 + index), "checked_before": 0} for index, row in enumerate(ROWS)
]


def answers(rows):
    return [
        (row["relation"], pytest.approx(row["sampling_probability"])) if row.get("checked") else None for row in rows
    ]


@pytest.mark.parametrize("name", REVIEW_FILES[:3])
def test_an_untouched_review_confirms_every_row(name, tmp_path):
    several = [make_row("Ed", " lives in ", "Elm", ["born_in", "עובד"])]
    write_review([*REVIEW, REVIEW[0] | several[0] | {"row": 5}], LABELS, tmp_path)
    result = apply_checked(ROWS + several, tmp_path / name)
    assert answers(result) == [(row["relation"], 1 / (3 + index % 5)) for index, row in enumerate(ROWS + several)]


def test_a_workbook_corrected_in_its_cells(tmp_path):
    import openpyxl

    write_review(REVIEW, LABELS, tmp_path)
    workbook = openpyxl.load_workbook(tmp_path / "review.xlsx")
    sheet = workbook.active
    assert not any(cell.data_type == "f" for line in sheet.iter_rows() for cell in line)
    relation = [cell.value for cell in sheet[1]].index("relation") + 1
    sheet.cell(3, relation).value, sheet.cell(4, relation).value = "NA ", None
    sheet.delete_rows(6)
    workbook.save(tmp_path / "review.xlsx")
    assert answers(apply_checked(ROWS, tmp_path / "review.xlsx")) == [
        ("born_in", 1 / 3),
        ("NA", 1 / 4),
        None,
        ("עובד", 1 / 6),
        None,
    ]


def test_label_studio_gets_the_tasks_that_it_once_exported(tmp_path):
    write_review(REVIEW, LABELS, tmp_path)
    tasks, exported = (json.loads(file.read_bytes()) for file in (tmp_path / TASKS, EXPORT))
    by_row = {task["data"]["row"]: task for task in exported}
    assert by_row and all(task["data"] == tasks[row]["data"] for row, task in by_row.items())
    confirmed = by_row[0]["annotations"][0]["result"]
    assert {it["id"]: it["value"] for it in confirmed} == {
        it["id"]: it["value"] for it in tasks[0]["predictions"][0]["result"]
    }
    assert [choice.get("value") for choice in ElementTree.parse(tmp_path / CONFIG).iter("Choice")] == LABELS


def test_two_reviewers_who_disagree_in_label_studio_are_a_conflict(tmp_path):
    tasks = json.loads(EXPORT.read_bytes())
    tasks[0]["annotations"] *= 2
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    assert apply_checked(ROWS, tmp_path / "export.json")[0]["relation"] == "born_in"
    tasks[0]["annotations"][1] = json.loads(json.dumps(tasks[0]["annotations"][1]).replace("born_in", "NA"))
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    with pytest.raises(SSLREError, match=r"says 'born_in', but .* says 'NA'"):
        apply_checked(ROWS, tmp_path / "export.json")


def test_label_studios_export_comes_back():
    """Row 0 and row 3 were confirmed, rows 1 and 2 corrected, and row 4 skipped."""
    expected = [("born_in", 1 / 3), ("NA", 1 / 4), (LABELS[2], 1 / 5), ("עובד", 1 / 6), None]
    assert answers(apply_checked(ROWS, EXPORT)) == expected
