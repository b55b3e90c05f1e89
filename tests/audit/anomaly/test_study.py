import json
from pathlib import Path

import pytest
from audit_samples import rows_with_outliers

from hf_sslre.audit.anomaly import study as runs
from hf_sslre.audit.anomaly.significance import compare_means, compare_ranks
from hf_sslre.audit.anomaly.study import StudyPlan
from hf_sslre.cli.main import main
from hf_sslre.data.writing import write_rows

pytest.importorskip("statsmodels")


@pytest.fixture
def study(tmp_path):
    write_rows(rows_with_outliers(), tmp_path / "rows.jsonl")
    command = ["study", str(tmp_path / "rows.jsonl"), "--output", str(tmp_path / "study")]
    return lambda options, *more: main(
        [*command, "--replications=2", "--final-replications=3", *options.split(), *more]
    )


def test_anova_and_holm_by_hand():
    result = compare_means({"a": [1, 2, 3], "b": [2, 3, 4], "c": [6, 7, 8]})
    assert result["f"] == pytest.approx(21)  # mean squares: 21 between, 1 within
    # t = 1.22, 6.12 and 4.90 on 4 degrees of freedom; Holm multiplies the smallest p by 3, the next by 2.
    assert [test["p"] for test in result["t_tests"]] == pytest.approx([0.2879, 3 * 0.003602, 2 * 0.00805], rel=1e-3)
    assert [test["differs"] for test in result["t_tests"]] == [False, True, True]


def test_friedman_by_hand():
    result = compare_ranks({"a": [9, 8, 7, 9], "b": [5, 5, 5, 5], "c": [1, 2, 3, 4]})
    assert result["chi_square"] == pytest.approx(8)  # full agreement: blocks x (groups - 1)
    assert result["mean_ranks"] == {"a": 1, "b": 2, "c": 3}


def test_groups_that_never_vary():
    assert compare_means({"a": [1, 1], "b": [2, 2]}) is None
    assert compare_ranks({"a": [1, 1], "b": [1, 1], "c": [1, 1]}) is None
    tests = compare_means({"a": [1, 1], "b": [1, 1], "c": [2, 2], "d": [0, 5]})["t_tests"]
    assert [test["p"] for test in tests[:2]] == [1, 0]


def test_the_default_grid_never_reads_labels_that_mark_the_outliers():
    by_label = StudyPlan(outlier_label="Other", encoders=["a", "b"]).pairs()
    assert len(by_label) == (12 + 2 * 7) * 7
    assert len(StudyPlan(outlier_column="odd").pairs()) == (12 + 8) * 7


def test_three_experiments(study, tiny_encoder, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("hf_sslre.audit.anomaly.autoencoders.WIDTH", 16)
    grid = (
        "--outlier-label Other --epochs 1 --detectors knn loda --representations count-char-1 aae-random aae-gaussian"
    )
    assert study(grid, "--encoders", str(tiny_encoder), "--test", str(tmp_path / "rows.jsonl")) == 0
    result = json.loads((tmp_path / "study" / "study.json").read_text())
    assert (result["fitted_rows"], result["scored_rows"], result["outliers"]) == (100, 100, 4)
    assert [len(group["aucs"]) for group in result["all_pairs"]] == [2] * 6
    assert [len(group["aucs"]) for group in result["best_pairs"]["groups"]] == [3] * 6
    assert len(result["best_pairs"]["anova"]["t_tests"]) == 15
    assert len(result["inputs"]["friedman"]["mean_ranks"]) == 8
    assert [len(group["aucs"]) for group in result["real_rows"]["groups"]] == [4, 4]
    assert (tmp_path / "study" / "roc.png").read_bytes().startswith(b"\x89PNG")
    assert capsys.readouterr().out == (tmp_path / "study" / "study.md").read_text(encoding="utf-8")
    files = filter(Path.is_file, (tmp_path / "study").rglob("*"))
    assert not any(str(Path(tiny_encoder).parent).encode() in file.read_bytes() for file in files)


def test_a_stopped_study_resumes(study, tmp_path, monkeypatch, capsys):
    real, calls = runs.outlier_scores, []

    def stop_at_third(name, *arguments):
        calls.append(name)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return real(name, *arguments)

    monkeypatch.setattr(runs, "outlier_scores", stop_at_third)
    grid = "--outlier-column odd --representations count-char-1 --detectors knn lof loda"
    assert study(grid) == 130
    assert study(grid) == 0
    assert calls == ["knn", "lof", "loda", "loda", "loda", "loda"]
    assert "| count-char-1 + knn | 1.000 |" in capsys.readouterr().out
    assert study(grid) == 1
    assert study(grid, "--overwrite") == 0
    (tmp_path / "study" / "study.md").write_text("my notes")
    assert study(grid, "pca", "--overwrite") == 1
    assert (tmp_path / "study" / "study.md").read_text() == "my notes"
    assert len(calls) == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--outlier-label other", "'other' marks 0 of 100"),
        ("--outlier-column noisy", "row 1: field 'noisy'"),
        ("--outlier-label Other --representations ae-per-relation", "give the outliers away"),
        ("--outlier-label Other --detectors svm", "unknown detector 'svm'"),
        ("--outlier-label Other --encoders /a/model /b/model", "have the same name"),
        ("--outlier-label Other --replications 1", "at least 2"),
    ],
)
def test_bad_plans_are_refused_before_any_work(study, options, message, tmp_path, capsys):
    assert study(options) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "study").exists()
