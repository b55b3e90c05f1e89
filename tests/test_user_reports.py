"""What users of other relation-extraction and label-cleaning tools have asked for, where no other test shows it."""

import json
import multiprocessing.process
import random
import shutil

import numpy as np
import pytest
import tiny
from transformers import AutoModel

from hf_sslre import Predictor, SSLREForRelationExtraction, SSLRETrainer, audit_labels, load_relations
from hf_sslre.cli.main import main
from hf_sslre.data.writing import write_rows


@pytest.fixture(scope="module")
def predictor(tiny_model):
    return Predictor(tiny_model)


def test_varying_mentions_form_one_bag_by_id_and_otherwise_by_name(predictor):
    rows = [tiny.make_row(f"{name} est née à Orléans .", name, "Orléans", "born_in") for name in ("Jeanne", "Elle")]
    with_ids = [row | {"h": row["h"] | {"id": "Q1"}} for row in rows]
    assert (predictor.evaluate(rows)["bag"]["bags"], predictor.evaluate(with_ids)["bag"]["bags"]) == (2, 1)


def test_a_bag_is_scored_whole_wherever_its_one_good_sentence_stands(predictor):
    stated = tiny.make_row("ada founded ben .", "ada", "ben", "founded")
    bag = [tiny.make_row(f"{'today ' * (n % 20)}ada never saw ben .", "ada", "ben", "founded") for n in range(600)]
    best = predictor.probabilities([stated])[0, predictor.config.label2id["founded"]]
    for rows in ([stated, *bag], [*bag, stated]):
        assert predictor.evaluate(rows)["bag"]["best_threshold"] == pytest.approx(best, abs=1e-5)


def test_a_text_that_is_not_read_whole_is_reported(predictor, caplog):
    limit = predictor.config.max_text_length
    fits, too_long = (tiny.make_row("ada " + "we " * words + "ben", "ada", "ben") for words in (limit - 2, limit - 1))
    list(predictor.predict([fits]))
    assert not caplog.text
    assert len(list(predictor.predict([fits, too_long]))) == 2
    assert f"For 1 of 2 pairs the text has over {limit} tokens" in caplog.text


def test_a_result_records_its_rows_labels_support_and_threshold(tiny_model, tmp_path, capsys):
    rows = tiny.make_rows(40)
    write_rows(rows, tmp_path / "rows.jsonl")
    command = ["evaluate", tiny_model, str(tmp_path / "rows.jsonl"), "--threshold", "0.4"]
    main([*command, "--json"])
    scores = json.loads(capsys.readouterr().out)
    assert (scores["rows"], scores["threshold"], scores["negative_label"]) == (40, 0.4, "NA")
    labels = [row["relation"] for row in rows if row["relation"] != "NA"]
    assert {name: entry["support"] for name, entry in scores["per_relation"].items()} == {
        label: labels.count(label) for label in labels
    }
    main(command)
    table = capsys.readouterr().out
    assert "support" in table and "threshold of 0.400" in table


def test_a_file_with_other_labels_cannot_shift_the_models(predictor):
    rows = [row for row in tiny.make_rows(60, seed=4) if row["relation"] in ("works_for", "founded")]
    renamed = [row | {"relation": "aaa"} if row["relation"] == "founded" else row for row in rows]
    first, second = (load_relations(each).class_encode_column("relation") for each in (rows, renamed))
    assert [row["prediction"] for row in predictor.predict(first)] == [
        row["prediction"] for row in predictor.predict(second)
    ]
    scores = predictor.evaluate(second)
    assert scores["unseen_labels"] == ["aaa"]
    assert scores["per_relation"]["works_for"] == predictor.evaluate(rows)["per_relation"]["works_for"]


def test_a_checkpoint_rebuilds_its_own_architecture(tmp_path):
    encoder = tiny.save_encoder(tmp_path / "encoder", "distilbert")
    model = SSLREForRelationExtraction.from_encoder(encoder, ["z", "a", "m"], markers="inline")
    model.save_pretrained(tmp_path / "model")
    shutil.rmtree(encoder)
    loaded, rows = AutoModel.from_pretrained(tmp_path / "model"), tiny.make_rows(5)
    assert (loaded.config.labels, loaded.encoder.config.model_type) == (["z", "a", "m"], "distilbert")
    assert np.array_equal(Predictor(loaded).probabilities(rows), Predictor(model).probabilities(rows))


def test_a_class_without_rows_trains_in_one_process(tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(multiprocessing.process.BaseProcess, "start", lambda _: pytest.fail("a worker was started"))
    model = SSLREForRelationExtraction.from_encoder(tiny_encoder, ["empty", *tiny.PHRASES], negative_label="NA")
    rows = tiny.make_rows(60, noise=0.2)
    SSLRETrainer(model, tiny.quick_arguments(tmp_path, num_train_epochs=1), train_dataset=rows).train()
    assert all(parameter.isfinite().all() for parameter in model.parameters())
    assert np.isfinite(audit_labels(rows, model=model)["noise_score"]).all()


def test_an_audit_names_a_tiny_class_once_and_its_summary_counts_its_own_flags(tiny_model, tmp_path, capsys, caplog):
    rows = [row for row in tiny.make_rows(150, noise=0.2) if row["relation"] not in ("founded", "born_in")]
    rows += [tiny.make_row(f"{name} founded ben .", name, "ben", "founded") for name in ("ada", "eve")]
    random.Random(0).shuffle(rows)
    write_rows(rows, tmp_path / "rows.jsonl")
    assert main(["audit", str(tmp_path / "rows.jsonl"), "--model", tiny_model, "--output", str(tmp_path / "out")]) == 0
    assert ("".join(capsys.readouterr()) + caplog.text).count("founded") == 1
    scored = [json.loads(line) for line in (tmp_path / "out/scores.jsonl").read_text().splitlines()]
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["flagged_rows"] == sum(row["flagged"] for row in scored) > 0
    assert summary["too_small"] == ["founded"]
