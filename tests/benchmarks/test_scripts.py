import json
from pathlib import Path

import numpy as np
import pytest
import tiny
from matplotlib.image import imread
from transformers import AutoModelForSequenceClassification

from benchmarks import accuracy, audit_quality, label_accuracy, plots, selection_quality, systems
from benchmarks.tasks import FEW_LABELS, Run, Task
from hf_sslre.data.writing import write_rows

QUICK = ["learning_rate=1e-2", "head_rate_factor=2", "per_device_train_batch_size=24", "bf16=false", "use_cpu=true"]
ONE_STEP = ["max_steps=1", "num_train_epochs=1"]


def votes_for(row):
    return [
        {"source": source, "label": row[field]} for source, field in (("a", "relation"), ("b", "gold"), ("c", "gold"))
    ]


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    """Synthetic tasks in the form of the real ones."""
    root = tmp_path_factory.mktemp("tasks")
    noisy = tiny.make_rows(300, noise=0.2)
    judged = [row | {"is_noise": row["relation"] != row["gold"]} for row in tiny.make_rows(60, noise=0.3, seed=2)]
    files = {
        "semeval/train": tiny.make_rows(300),
        "semeval/test": tiny.make_rows(60, seed=1),
        "semeval40/train": noisy,
        "voted/train": [row | {"votes": votes_for(row)} for row in noisy],
        "nyt/train": noisy[:60],
        "nyt/test": tiny.make_rows(40, seed=1),
        "nyt/noise": judged,
    }
    for name, rows in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        write_rows(rows, root / f"{name}.jsonl")
    for name in ("semeval40", "voted"):
        (root / name / "train.gold.txt").write_text("".join(f"{row['gold']}\n" for row in noisy))
    described = {label: f"{{head}} {phrase} {{tail}}." for label, (phrase, _) in tiny.PHRASES.items() if label != "NA"}
    (root / "nyt/descriptions.json").write_text(json.dumps(described))
    return root


@pytest.fixture(scope="module")
def entailment_setting(tmp_path_factory):
    options = {"auto_class": AutoModelForSequenceClassification, "id2label": {0: "neutral", 1: "entailment"}}
    return f"entailment_model={tiny.save_encoder(tmp_path_factory.mktemp('entailment'), **options)}"


@pytest.fixture
def call(tasks, easy_encoder, tmp_path, capsys):
    """Runs a script, and returns the lines of its table."""

    def call(script, words, *settings, status=0):
        where = ["--tasks", str(tasks), "--results", str(tmp_path / "results.jsonl"), "--encoder", easy_encoder]
        assert script.main([*words.split(), *where, "--set", *QUICK, *settings]) == status
        lines = [line[2:-2].split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
        return [dict(zip(lines[0], line, strict=True)) for line in lines[2:]]

    return call


def records(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]


def test_accuracy_resumes_and_averages_seeds(call, tmp_path):
    words = "--on semeval40 --systems supervised --seeds 1"
    call(accuracy, words, "num_train_epochs=1")
    (line,) = call(accuracy, f"{words} 2", "num_train_epochs=1")
    first, second = (100 * record["bag_auc"] for record in records(tmp_path))
    assert first != second
    assert line["seeds"] == "2"
    assert line["bag AUC"] == f"{(first + second) / 2:.1f} ± {abs(first - second) / 2**0.5:.1f}"
    assert call(accuracy, f"{words} --table-only", "num_train_epochs=2") == []


def test_the_systems_run_and_are_plotted(call, tmp_path, entailment_setting):
    names = [name for name in systems.SETTINGS if name not in list(systems.DROPOUT_SWEEP)[2:]]
    names = [name for name in names if name not in (*systems.CHECKED, "true-labels")]
    names += ["bag-att", "cleanlab"]  # The other peers have tests of their own.
    settings = [*ONE_STEP, entailment_setting]
    lines = call(accuracy, f"--on nyt --seeds 1 --systems {' '.join(names)}", *settings)
    assert [line["system"] for line in lines] == names
    for record in records(tmp_path):
        assert record["cpu_seconds"] > 0
        assert record["curve"]["recall"][-1] == 1
    for plot in plots.PLOTS:
        call(plots, f"{plot} --on nyt --output {tmp_path}/{plot}.png", *settings)
        red, _, blue, _ = imread(tmp_path / f"{plot}.png").T
        assert (red != blue).sum() > 500  # Axes and text are grey.
    call(plots, f"curves --on semeval --output {tmp_path}/none.png", *settings, status=1)


def test_true_labels_train_a_system_or_answer_its_review(call):
    names = ["true-labels", *(f"{route}-25" for route in systems.ROUTES)]
    lines = call(accuracy, f"--on semeval40 --seeds 1 --systems {' '.join(names)}", *ONE_STEP)
    assert [line["system"] for line in lines] == names


def test_a_task_with_few_labels(call, tasks, monkeypatch):
    monkeypatch.setitem(FEW_LABELS, "semeval-400", 40)
    task = Task(tasks / "semeval-400")
    assert [row["relation"] for row in task.rows("train")] == task.gold()[:40] + [None] * 260
    assert task.gold() == [row["gold"] for row in task.rows("train")]
    assert len(call(accuracy, "--on semeval-400 --seeds 1 --systems supervised cosine sslre", *ONE_STEP)) == 3


def test_votes_correct_the_given_labels(call):
    lines = call(label_accuracy, "--on voted --systems majority-vote snorkel sslre", *ONE_STEP)
    assert [float(line["% right"]) > 95 > 85 > float(line["% right as given"]) for line in lines] == [True] * 3


def test_a_failed_run_spares_the_others_and_fails_the_command(call):
    lines = call(accuracy, "--on absent nyt --systems supervised --seeds 1", *ONE_STEP, status=1)
    assert [line["task"] for line in lines] == ["nyt"]


def test_selection_is_shown_beside_the_paper_s(call):
    (line,) = call(selection_quality, "--noise 20")
    assert float(line["precision"]) > 0.95
    assert float(line["recall"]) > 0.9
    assert (line["the paper's precision"], line["the paper's recall"]) == ("0.985", "0.897")


def test_audits_find_the_wrong_labels(call):
    lines = call(audit_quality, "--on semeval40 --systems sslre cleanlab-frozen")
    ours, frozen = (float(line["ROC-AUC"]) for line in lines)
    assert ours > 0.95
    assert frozen > 0.7


def test_audit_of_judged_rows_and_of_clean_ones(call, entailment_setting):
    (clean,) = call(audit_quality, "--on semeval --systems sslre", *ONE_STEP)
    assert (clean["ROC-AUC"], clean["% wrong"]) == ("-", "0.0")
    (judged,) = call(audit_quality, "--on nyt --systems sslre-descriptions", *ONE_STEP, entailment_setting)
    assert 15 < float(judged["% wrong"]) < 45


def test_judged_rows_are_appended_and_no_truth_reaches_a_system(tasks):
    rows, known, wrong = Task(tasks / "nyt").audited()
    assert known.tolist() == [index for index in range(60, 120) if rows[index]["relation"] != "NA"]
    assert wrong.tolist() == [rows[index]["relation"] != rows[index]["gold"] for index in known]
    assert {name for row in Run(rows, "", {"seed": 0}, Path()).rows for name in row} == {"text", "h", "t", "relation"}


def test_audit_figures_by_hand():
    scores, wrong = np.array([0.9, 0.8, 0.7, 0.1]), np.array([True, False, True, False])
    figures = audit_quality.audit_figures(scores, scores > 0.5, wrong)
    assert figures == {"auc": 0.75, "precision": 2 / 3, "recall": 1, "flagged": 0.75, "wrong": 0.5}
