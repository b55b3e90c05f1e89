"""These read a folder in format 1, as an earlier release wrote it. Never regenerate it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from audit_samples import make_row

from hf_sslre.cli.main import main
from hf_sslre.data.reading import read_rows
from hf_sslre.data.writing import write_rows
from hf_sslre.review.decisions import fingerprint

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format1" / "audit"
GIVEN = {
    1: "born_in",
    2: "born_in",
    3: ["born_in", "lives_in"],
    4: None,
    5: "NA",
    6: "born_in",
    7: "owns",
    8: "born_in",
}


@pytest.fixture
def audit(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "audit")


def clean(audit, *options):
    assert main(["clean", str(audit), "--output", str(audit / "cleaned.jsonl"), *map(str, options)]) == 0
    return {row["source"]: row for row in read_rows(audit / "cleaned.jsonl")}


def relations(rows):
    return {source: row.get("relation") for source, row in rows.items()}


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("options", "changes", "dropped"),
    [
        ([], {2: None, 3: "lives_in", 5: None}, []),
        (["--flagged", "relabel"], {2: "NA", 3: "lives_in", 5: "born_in"}, []),
        (["--flagged", "unlabel"], {2: None, 3: "lives_in", 5: None}, []),
        (["--flagged", "drop"], {3: "lives_in"}, [2, 5]),
        (["--flagged", "keep"], {}, []),
    ],
)
def test_automatic_flags(audit, options, changes, dropped):
    rows = clean(audit, *options)
    assert relations(rows) == {source: label for source, label in (GIVEN | changes).items() if source not in dropped}
    originals = {source: row["original_relation"] for source, row in rows.items() if "original_relation" in row}
    assert originals == {source: GIVEN[source] for source in changes}
    assert not any({"noise_score", "flagged", "suggested"} & set(row) for row in rows.values())


def test_decisions_change_only_the_rows_decided(audit, caplog):
    expected = GIVEN | {1: "lives_in", 3: "lives_in"}
    del expected[6]
    assert relations(clean(audit, "--decisions", audit / "decisions.json")) == expected
    assert "8 rows: 5 unchanged, 2 relabelled, 0 left without a label, 1 dropped" in caplog.text


def test_cleaning_does_not_wait_for_pytorch(audit):
    program = "import sys; from hf_sslre.cli.main import main; print(main(sys.argv[1:]), 'torch' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", program, "clean", audit], text=True)
    assert output.splitlines()[-1] == "0 False"


def test_decisions_come_before_flags(audit):
    result = relations(clean(audit, "--decisions", audit / "decisions.json", "--flagged", "relabel"))
    assert (result[2], result[5]) == ("born_in", "born_in")


KEEP = {"row": 1, "label": "born_in", "action": "keep"}


def test_several_files_of_decisions_are_merged_unless_they_conflict(audit, capsys):
    first, second = audit / "decisions.json", shutil.copy(audit / "decisions.json", audit / "second.json")
    edit(second, decisions=[KEEP | {"row": 2}, KEEP | {"row": 8, "action": "relabel", "relation": "owns"}])
    result = relations(clean(audit, "--decisions", first, "--decisions", second))
    assert (result[1], result[8]) == ("lives_in", "owns")
    edit(second, decisions=[KEEP])
    assert main(["clean", str(audit), "--decisions", str(first), "--decisions", str(second)]) == 1
    assert f"{first}: decision 1 says 'lives_in', but {second}: decision 1 says 'born_in'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("summary.json", {"format_version": 2}, "summary.json has format version 2"),
        ("decisions.json", {"format_version": 3}, "decisions.json has format version 3"),
        ("decisions.json", {"fingerprint": "0"}, "made for other rows"),
        ("decisions.json", {"decisions": None}, "field 'decisions'"),
        ("decisions.json", {"decisions": [3]}, "decision 1: expected an object"),
        ("decisions.json", {"decisions": [KEEP | {"row": 0}]}, "field 'row'"),
        ("decisions.json", {"decisions": [KEEP | {"label": "NA"}]}, "field 'label'"),
        ("decisions.json", {"decisions": [KEEP | {"action": "fix"}]}, "field 'action'"),
        ("decisions.json", {"decisions": [KEEP | {"action": "relabel"}]}, "field 'relation'"),
        ("decisions.json", {"decisions": [KEEP, KEEP | {"action": "drop"}]}, "already has another decision"),
    ],
)
def test_bad_files_are_named(audit, file, changes, message, capsys):
    edit(audit / file, **changes)
    assert main(["clean", str(audit), "--decisions", str(audit / "decisions.json")]) == 1
    captured = capsys.readouterr()
    assert message in captured.err
    assert not captured.out


def test_decisions_never_land_on_reordered_rows(audit, capsys):
    scores = audit / "scores.jsonl"
    scores.write_text("\n".join(scores.read_text().splitlines()[::-1]))
    assert main(["clean", str(audit), "--decisions", str(audit / "decisions.json")]) == 1
    assert "reordered" in capsys.readouterr().err


def rewrite(audit, changes):
    """`changes` are by row number."""
    rows = [json.loads(line) for line in (audit / "scores.jsonl").read_text().splitlines()]
    rows = [row | changes.get(row["source"], {}) for row in rows]
    write_rows(rows, audit / "scores.jsonl", overwrite=True)
    return rows


def test_decided_rows_are_marked_as_checked(audit):
    rows = clean(audit, "--decisions", audit / "decisions.json", "--flagged", "relabel")
    assert [source for source, row in rows.items() if row.get("checked")] == [1, 2, 3]


def test_a_refused_suggestion_is_not_added_by_the_flags(audit):
    rewrite(audit, {3: {"suggested": ["owns", "NA"]}})
    edit(audit / "decisions.json", decisions=[KEEP | {"row": 3}])
    assert relations(clean(audit, "--decisions", audit / "decisions.json", "--flagged", "relabel"))[3] == GIVEN[3]


def test_no_former_label_is_lost_and_votes_bring_none_back(audit):
    votes = [{"source": "rule", "label": "born_in"}]
    rewrite(audit, {2: {"original_relation": "owns", "votes": votes}})
    row = clean(audit)[2]
    assert (row["original_relation"], row["earlier_relations"]) == ("born_in", ["owns"])
    assert (row["votes"], row["original_votes"]) == ([], votes)


def test_decisions_fit_an_audit_that_kept_two_spellings_apart(audit):
    rows = rewrite(audit, {8: {"relation": "BORN IN", "suggested": "BORN IN"}})
    edit(
        audit / "decisions.json",
        fingerprint=fingerprint(rows),
        decisions=[{"row": 8, "label": "BORN IN", "action": "drop"}],
    )
    assert set(clean(audit, "--decisions", audit / "decisions.json")) == set(range(1, 8))


def test_answers_on_other_rows_are_refused(audit, capsys):
    write_rows([make_row("Zed", " met ", "Yan", "NA")], audit / "checked.jsonl")
    assert main(["clean", str(audit), "--decisions", str(audit / "checked.jsonl")]) == 1
    assert "checked.jsonl: row 1 was made for other rows" in capsys.readouterr().err


def test_a_folder_that_is_no_audit(tmp_path, capsys):
    assert main(["clean", str(tmp_path)]) == 1
    assert "not a finished audit" in capsys.readouterr().err
