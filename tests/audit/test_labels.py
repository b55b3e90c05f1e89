import json
import re
import shutil
from pathlib import Path

import pytest
from audit_samples import SMALL_ROWS, make_evidence, rows_with_outliers, small_evidence
from datasets import Dataset
from sklearn.metrics import roc_auc_score

from hf_sslre import SSLREError, audit_labels
from hf_sslre.audit.cleaning import clean_rows
from hf_sslre.cli.main import main
from hf_sslre.data.reading import read_rows
from hf_sslre.data.writing import write_rows

JUDGE = "hf_sslre.audit.judging.judge_labels"


@pytest.fixture
def given_evidence(monkeypatch):
    monkeypatch.setattr(JUDGE, lambda rows, **options: small_evidence())


def test_a_trained_model_finds_planted_errors(sample_rows, tiny_model, tmp_path, capsys):
    write_rows(sample_rows, tmp_path / "rows.jsonl")
    command = ["audit", str(tmp_path / "rows.jsonl"), "--output", str(tmp_path / "audit"), "--model", str(tiny_model)]
    assert main(command) == 0
    scored = list(read_rows(tmp_path / "audit" / "scores.jsonl"))
    assert [{key: row[key] for key in given} for row, given in zip(scored, sample_rows, strict=True)] == sample_rows
    assert all(0 <= row["noise_score"] <= 1 for row in scored)
    assert all(row["flagged"] or row["suggested"] == row["relation"] for row in scored)
    assert (
        roc_auc_score([row["relation"] != row["gold"] for row in scored], [row["noise_score"] for row in scored]) > 0.9
    )
    summary = json.loads((tmp_path / "audit" / "summary.json").read_text())
    assert summary["flagged_rows"] == sum(row["flagged"] for row in scored)
    assert f"Flagged {summary['flagged_rows']:,} of" in capsys.readouterr().out
    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err


def test_a_dataset_comes_back_with_three_more_columns(tiny_encoder):
    rows = rows_with_outliers()
    audited = audit_labels(Dataset.from_list(rows), encoder=str(tiny_encoder))
    assert set(audited.column_names) == {*rows[0], "noise_score", "flagged", "suggested"}
    assert list(audited["text"]) == [row["text"] for row in rows]
    assert audited.features["flagged"].dtype == "bool"


def test_rows_with_several_labels_make_list_columns(given_evidence):
    audited = audit_labels(SMALL_ROWS)
    assert audited["relation"][2] == ["born_in", "lives_in"]
    assert list(audited["suggested"][:4]) == [["born_in"], ["NA"], ["lives_in"], None]


def test_only_the_first_process_writes(given_evidence, tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    assert sum(audit_labels(SMALL_ROWS, output=tmp_path / "audit")["flagged"]) == 3
    assert not (tmp_path / "audit").exists()


def test_no_file_holds_an_absolute_path(given_evidence, tmp_path):
    write_rows(SMALL_ROWS, tmp_path / "rows.jsonl")
    audit_labels(tmp_path / "rows.jsonl", output=tmp_path / "audit")
    files = list((tmp_path / "audit").iterdir())
    assert len(files) == 3
    assert not any(tmp_path.name in file.read_text(encoding="utf-8") for file in files)


@pytest.mark.parametrize("earlier_audit", [False, True])
@pytest.mark.parametrize("name", ["scores.jsonl", "summary.json", "report.html"])
def test_overwrite_refuses_a_users_file_before_judging(name, earlier_audit, given_evidence, tmp_path, monkeypatch):
    if earlier_audit:
        audit_labels(SMALL_ROWS, output=tmp_path)
    (tmp_path / name).write_text('{"mine": 1}')
    monkeypatch.setattr(JUDGE, lambda rows, **options: pytest.fail("the long work began"))
    with pytest.raises(SSLREError, match="would be replaced"):
        audit_labels(SMALL_ROWS, output=tmp_path, overwrite=True)
    assert (tmp_path / name).read_text() == '{"mine": 1}'


def test_overwrite_replaces_an_audit_of_any_release_and_keeps_other_files(given_evidence, tmp_path):
    audit = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format1" / "audit", tmp_path / "audit")
    for _ in range(2):
        audit_labels(SMALL_ROWS, output=audit, overwrite=True)
    assert {file.name for file in audit.iterdir()} == {"decisions.json", "report.html", "scores.jsonl", "summary.json"}


def test_a_users_column_named_like_ours_comes_back(given_evidence, tmp_path):
    rows = [row | {"flagged": "mine"} for row in SMALL_ROWS]
    assert set(audit_labels(rows, output=tmp_path)["original_flagged"]) == {"mine"}
    assert [row["flagged"] for row in clean_rows(tmp_path)] == ["mine"] * 8


@pytest.fixture
def judged(monkeypatch, tmp_path):
    """Works in a folder with rows.jsonl, and flags nothing. Holds the options of the last judging."""
    seen = {}
    monkeypatch.setattr(JUDGE, lambda rows, **options: seen.update(options) or make_evidence(rows, {}))
    monkeypatch.chdir(tmp_path)
    write_rows(rows_with_outliers(), "rows.jsonl")
    return seen


def audit(options):
    return main(["audit", "rows.jsonl", *options.split()])


def answer(folder, lines):
    """A reviewer who finds every works_for wrong, and deletes the last lines."""
    rows = list(read_rows(f"{folder}/review.jsonl"))
    corrected = [row | {"relation": row["relation"].replace("works_for", "lives_in")} for row in rows[:lines]]
    write_rows(corrected, f"{folder}/review.jsonl", overwrite=True)
    return {row["row"] for row in corrected}


def test_two_rounds_of_review(judged, capsys):
    assert audit("--output one --review 30") == 0
    scored = list(read_rows("one/scores.jsonl"))
    assert [row["text"] == scored[row["row"]]["text"] for row in read_rows("one/review.jsonl")] == [True] * 30
    assert json.loads(Path("one/summary.json").read_text())["estimated_noise"] is None
    first = answer("one", 25)
    assert audit("--output two --review 30 --checked one/review.jsonl") == 0
    assert not first & answer("two", 30)
    assert audit("--output three --checked one/review.jsonl --checked two/review.jsonl") == 0
    earlier, summary = (json.loads(Path(name, "summary.json").read_text()) for name in ("two", "three"))
    wide, narrow = earlier["estimated_noise"], summary["estimated_noise"]
    assert set(narrow) == {"rate", "low", "high"}
    assert narrow["low"] < 0.32 < narrow["high"]
    assert narrow["high"] - narrow["low"] < wide["high"] - wide["low"]
    assert summary["estimated_noise_by_relation"]["works_for"]["rate"] == pytest.approx(1)
    assert "from a checked sample of 55" in capsys.readouterr().out
    assert list(audit_labels("rows.jsonl", checked="one/review.jsonl")["checked"]).count(True) == 25


def test_a_new_audit_never_takes_a_reviewers_work(judged, capsys):
    assert audit("--output out --review 10") == 0
    assert audit("--output out --overwrite --review 10 --checked out/review.jsonl") == 1  # Confirmed as it is.
    assert audit("--output out --overwrite --checked out/review.jsonl") == 0
    assert {file.name for file in Path("out").iterdir()} == {
        "review.jsonl",
        "report.html",
        "scores.jsonl",
        "summary.json",
    }
    assert audit("--output edited --review 10") == 0
    answer("edited", 9)
    assert audit("--output edited --overwrite --review 10") == 1
    assert "review.jsonl would be replaced" in capsys.readouterr().err
    assert audit("--output edited --overwrite") == 0
    assert len(list(read_rows("edited/review.jsonl"))) == 9


def test_training_settings_reach_the_judge(judged):
    assert audit("--output out --schema semeval --neighbours 7 --seed 3 --encoding utf-8") == 0
    assert (judged["descriptions"], judged["args"].neighbours, judged["args"].seed) == ("semeval", 7, 3)
    audit_labels("rows.jsonl", neighbours=5, encoding="utf-8", sources=["mine"])
    assert (judged["neighbours"], judged["sources"], "encoding" in judged) == (5, ["mine"], False)
    with pytest.raises(SSLREError, match="'neigbours' is neither"):
        audit_labels("rows.jsonl", neigbours=5)


def test_the_report_numbers_rows_as_the_file_does(judged):
    Path("rows.jsonl").write_text('{"text": "no entities"}\n'.join(Path("rows.jsonl").read_text().splitlines(True)[:3]))
    assert audit("--output out --skip-invalid") == 0
    assert re.findall(r'"file_row":(\d+)', Path("out/report.html").read_text()) == ["1", "3", "5"]


def test_label_free_audit_then_clean(tmp_path, capsys):
    pytest.importorskip("pyod")
    rows = rows_with_outliers()
    rows[0]["relation"] = rows[-1]["relation"] = None
    write_rows([*rows, *[rows[-2]] * 9], tmp_path / "rows.jsonl")  # copies must not make an odd row look usual
    options = ["--label-free", "--representation", "count-char-1", "--flag-share", "0.04"]
    assert main(["audit", str(tmp_path / "rows.jsonl"), "--output", str(tmp_path / "audit"), *options]) == 0
    assert "no estimate of the noise" in capsys.readouterr().out
    assert all(row["flagged"] == row["odd"] for row in read_rows(tmp_path / "audit" / "scores.jsonl"))
    assert main(["clean", str(tmp_path / "audit")]) == 0
    cleaned = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [row.get("relation") for row in cleaned] == [row["relation"] for row in rows[:96]] + [None] * 13


def test_label_free_scores_ignore_the_labels(tiny_encoder):
    pytest.importorskip("pyod")
    labelled = rows_with_outliers()
    first, second = (
        list(audit_labels(rows, label_free=True, encoder=str(tiny_encoder))["noise_score"])
        for rows in (labelled, [row | {"relation": None} for row in labelled])
    )
    assert first == second
    assert len(set(first)) > 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--detector lof", "--detector applies only with --label-free"),
        ("--label-free --flag-share 10", "between 0 and 1"),
        ("--label-free --model m", "neither a model nor descriptions"),
        ("--label-free --num-train-epochs 2", "num_train_epochs does not apply"),
        ("--review 0", "a review needs a number of rows"),
        ("--model m --encoder e", "one or the other"),
    ],
)
def test_contradictions_are_refused(options, message, tmp_path, capsys):
    assert main(["audit", "rows.jsonl", "--output", str(tmp_path / "audit"), *options.split()]) == 1
    assert message in capsys.readouterr().err
