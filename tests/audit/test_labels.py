import json
import shutil
from pathlib import Path

import pytest
from audit_samples import SMALL_ROWS, rows_with_outliers, small_evidence
from datasets import Dataset
from sklearn.metrics import roc_auc_score

from hf_sslre import SSLREError, audit_labels
from hf_sslre.audit.cleaning import clean_rows
from hf_sslre.cli.main import main
from hf_sslre.data.reading import read_rows
from hf_sslre.data.writing import write_rows

JUDGE = "hf_sslre.training.judging.judge_labels"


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
        ("--model m --encoder e", "one or the other"),
    ],
)
def test_contradictions_are_refused(options, message, tmp_path, capsys):
    assert main(["audit", "rows.jsonl", "--output", str(tmp_path / "audit"), *options.split()]) == 1
    assert message in capsys.readouterr().err
