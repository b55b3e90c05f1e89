import json
import math

import numpy as np
import pytest
import tiny
import torch
from datasets import ClassLabel, Dataset
from transformers import EarlyStoppingCallback, Trainer, TrainerCallback

from hf_sslre import SSLREError, SSLREForRelationExtraction, SSLREProcessor, SSLRETrainer, SSLRETrainingArguments
from hf_sslre.training.callbacks import Monitor
from hf_sslre.training.setup import CPU_ENCODER
from hf_sslre.training.stage import StageTrainer

CLEAN = tiny.make_rows(120, seed=1)
BRIEF = {"num_train_epochs": 1, "warmup_epochs": 1}


def trained(encoder, folder, rows, settings=None, **options):
    trainer = SSLRETrainer(encoder, tiny.quick_arguments(folder, **settings or {}), train_dataset=rows, **options)
    trainer.train()
    return trainer


@pytest.fixture(scope="module")
def full_run(tiny_encoder, sample_rows, tmp_path_factory):
    settings = {"logging_steps": 10, "eval_strategy": "epoch"}
    folder = tmp_path_factory.mktemp("run")
    return trained(
        tiny_encoder,
        folder,
        Dataset.from_list(sample_rows),
        settings,
        eval_dataset=CLEAN,
        unlabelled_dataset=tiny.make_rows(60, seed=3),
    )


def test_one_call_finds_the_wrong_labels_and_learns_the_right_ones(full_run, sample_rows):
    wrong = np.array([row["gold"] != row["relation"] for row in sample_rows])
    assert (full_run.evidence.flagged == wrong).mean() > 0.93
    assert full_run.evaluate()["eval_micro_f1"] > 0.95


def test_rows_without_a_label_get_a_second_view_that_a_resumed_run_keeps(tiny_encoder, sample_rows, tmp_path):
    def run(resume):
        args = tiny.quick_arguments(tmp_path, num_train_epochs=1, save_strategy="epoch")
        trainer = SSLRETrainer(tiny_encoder, args, train_dataset=sample_rows, unlabelled_dataset=CLEAN[:7])
        trainer.train(resume)
        return trainer.batches.split.second_view

    view, resumed = run(False), run(True)
    assert (view.entries - len(sample_rows)).tolist() == list(range(7))
    np.testing.assert_array_equal(resumed.scores, view.scores)


def test_terms_and_thresholds_are_logged(full_run):
    logged = {name for entry in full_run.state.log_history for name in entry}
    assert {"classifier_loss", "contrast_loss", "pseudo_loss", "pseudo_accepted", "threshold/founded"} <= logged
    assert [entry["epoch"] for entry in full_run.state.log_history if "eval_loss" in entry][:3] == [1, 2, 3]


def test_the_saved_model_scores_alike_and_holds_the_evidence_but_no_text(full_run, tmp_path):
    full_run.save_model(tmp_path)
    model = SSLREForRelationExtraction.from_pretrained(tmp_path)
    logits = model(**SSLREProcessor.from_pretrained(tmp_path)(CLEAN)).logits.detach()
    np.testing.assert_allclose(logits, full_run.predict(CLEAN).predictions, atol=1e-4)
    assert model.config.threshold == full_run.model.config.threshold > 0.4
    assert model.config.score_temperature != 1

    verdicts = [json.loads(line) for line in (tmp_path / "selection.jsonl").read_text().splitlines()]
    assert [verdict["flagged"] for verdict in verdicts] == full_run.evidence.flagged.tolist()
    relations = json.loads((tmp_path / "training_summary.json").read_text())["relations"]
    assert sum(fates["kept"] for fates in relations.values()) == sum(not verdict["flagged"] for verdict in verdicts)
    assert not (tmp_path / "training_args.bin").exists()
    saved = b"".join(file.read_bytes() for file in tmp_path.iterdir() if file.is_file())
    assert not any(row["text"].encode() in saved for row in [*full_run.rows, *CLEAN])


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "paper"},
        {"method": "supervised"},
        {"selection": "random", "mixup": False, "curriculum": False, "pseudo_head": False},
        {"bf16": True, "gradient_checkpointing": True},
        {"dataloader_num_workers": 1, "label_smoothing_factor": 0.1},
    ],
    ids=str,
)
def test_methods_and_ablations_train_the_encoder(tiny_encoder, sample_rows, tmp_path, settings):
    trainer = trained(tiny_encoder, tmp_path, sample_rows[:64], BRIEF | settings)
    before = SSLREForRelationExtraction.from_encoder(tiny_encoder, ["a", "b"]).encoder
    same = [torch.equal(*pair) for pair in zip(before.parameters(), trainer.model.encoder.parameters(), strict=True)]
    assert same[0] == trainer.args.freeze_word_embeddings
    assert sum(same) <= 1
    assert trainer.model.config.markers == ("inline" if settings.get("method") == "paper" else "floating")
    assert (trainer.evidence is None) == (settings.get("method") == "supervised")


def test_every_stage_of_every_run_keeps_its_precision_and_leaves_a_plain_model(tiny_encoder, sample_rows, tmp_path):
    args = tiny.quick_arguments(tmp_path, **BRIEF, bf16=True)
    trainer, seen = SSLRETrainer(tiny_encoder, args, train_dataset=sample_rows[:64]), set()
    layer = trainer.model.encoder.encoder.layer[0].intermediate
    layer.register_forward_hook(lambda module, inputs, output: seen.add(output.dtype))
    trainer.train()
    trainer.train()
    assert seen == {torch.bfloat16}
    trainer.model(**trainer.processing_class(sample_rows[:2]))
    assert torch.float32 in seen


def test_the_papers_preset():
    args = SSLRETrainingArguments("unused", method="paper")
    assert (args.learning_rate, args.per_device_train_batch_size, args.num_train_epochs) == (2e-5, 64, 5)
    assert (args.weak_dropout, args.strong_dropout, args.confidence, args.quota_quantile) == (0.2, 0.4, 0.95, 0.8)
    assert (args.contrast_weight, args.pseudo_weight, args.classifier_weight) == (1, 1, 0.2)
    assert SSLRETrainingArguments("unused", method="paper", weak_dropout=0.0).weak_dropout == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"method": "best"}, "method must be one of"), ({"weak_dropout": 2}, "weak_dropout"), ({"fsdp": True}, "FSDP")],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(SSLREError, match=message):
        SSLRETrainingArguments("unused", **settings)


def test_twenty_rows_and_a_class_of_one_train_with_the_defaults(tiny_encoder, tmp_path):
    rows = [*tiny.make_rows(19), tiny.make_row("ada saw ben", "ada", "ben", "saw")]
    trainer = SSLRETrainer(tiny_encoder, SSLRETrainingArguments(str(tmp_path)), train_dataset=rows)
    assert math.isfinite(trainer.train().training_loss)
    assert not trainer.evidence.flagged.any()
    assert "saw" in trainer.evidence.too_small


def test_an_own_split_and_unlabelled_rows(tiny_encoder, sample_rows, tmp_path):
    trusted = [index < 30 for index in range(40)]
    trainer = trained(tiny_encoder, tmp_path, sample_rows[:40], BRIEF, trusted=trusted, unlabelled_dataset=CLEAN[:7])
    assert (trainer.batches.split.targets >= 0).tolist() == trusted + [False] * 7
    assert trainer.summary()["rows_without_label"] == 7


def test_accumulating_two_batches_equals_one_of_twice_the_size(tiny_encoder, tmp_path):
    rows = list({row["text"]: row for row in CLEAN}.values())[:32]
    plain = {"method": "supervised", "weak_dropout": 0.0, "optim": "sgd", "max_grad_norm": 0.0, "warmup_steps": 0}
    whole, halves = (
        trained(tiny_encoder, tmp_path, rows, plain | BRIEF | sizes).model
        for sizes in ({"per_device_train_batch_size": 32}, {"gradient_accumulation_steps": 2})
    )
    torch.testing.assert_close(halves.state_dict(), whole.state_dict(), atol=1e-6, rtol=1e-4)
    assert whole.classifier.bias.abs().max() > 1e-4


def test_callbacks_metrics_and_the_best_model(tiny_encoder, sample_rows, tmp_path):
    settings = {"eval_strategy": "epoch", "save_strategy": "epoch", "num_train_epochs": 5, "warmup_epochs": 1}
    settings |= {"load_best_model_at_end": True, "metric_for_best_model": "falling", "calibrate": False}
    falling = iter(range(9, 0, -1))
    trainer = trained(
        None,
        tmp_path,
        sample_rows[:48],
        settings,
        model_init=lambda: SSLREForRelationExtraction.from_encoder(tiny_encoder, list(tiny.PHRASES)),
        eval_dataset=CLEAN,
        compute_metrics=lambda outputs: {"falling": next(falling), "rows": len(outputs.label_ids)},
        callbacks=[EarlyStoppingCallback(1)],
    )
    first = next(entry for entry in trainer.state.log_history if "eval_loss" in entry)
    assert (trainer.state.epoch, first["eval_rows"]) == (2, 120)
    assert trainer.evaluate()["eval_loss"] == pytest.approx(first["eval_loss"])


def test_a_label_that_the_model_lacks_is_named(tiny_encoder, sample_rows, tmp_path):
    model = SSLREForRelationExtraction.from_encoder(tiny_encoder, ["a", "b"])
    with pytest.raises(SSLREError, match="row 1: field 'relation'"):
        trained(model, tmp_path, sample_rows)


def test_a_loss_that_is_not_finite_stops_training_before_a_checkpoint(tiny_encoder, sample_rows, tmp_path):
    settings = {"method": "supervised", "learning_rate": 1e30, "save_strategy": "epoch"}
    with pytest.raises(SSLREError, match="stopped being finite"):
        trained(tiny_encoder, tmp_path, sample_rows[:80], settings)
    assert not list(tmp_path.glob("checkpoint-*"))


@pytest.mark.parametrize(
    ("predicted", "step", "stops"), [([0, 0], 600, True), ([0, 1], 600, False), ([0, 0], 300, False)]
)
def test_a_late_collapse_stops_training(predicted, step, stops):
    monitor = Monitor(["NA", "founded"], torch.device("cpu"))
    monitor.check(step - 100, 1000)
    monitor.record(torch.tensor(1.0), {"predicted": torch.tensor(predicted)}, torch.tensor([0, 1]))
    if stops:
        with pytest.raises(SSLREError, match="every row was predicted as 'NA'"):
            monitor.check(step, 1000)
    else:
        monitor.check(step, 1000)


@pytest.mark.parametrize("stream", [iter, lambda rows: Dataset.from_list(rows).to_iterable_dataset()])
def test_streams_of_rows_need_no_max_steps_and_serve_every_evaluation(stream, tiny_encoder, sample_rows, tmp_path):
    args = tiny.quick_arguments(tmp_path, method="supervised", num_train_epochs=2)
    trainer = SSLRETrainer(tiny_encoder, args, train_dataset=stream(sample_rows[:48]), eval_dataset=stream(sample_rows))
    assert trainer.train().global_step == 6
    assert trainer.evaluate()["eval_micro_f1"] == trainer.predict(sample_rows).metrics["test_micro_f1"] > 0


@pytest.mark.parametrize("template", ["{cue} {filler} {pair} .", "{pair} {filler} {cue} ."])
def test_a_deciding_word_far_from_the_pair_is_learned_and_judged(tmp_path, template):
    def row(head, tail, cue):
        filler = "according to the long report that the town office sent to us early last week ,"
        text = template.format(cue=f"it is {cue} ,", filler=filler, pair=f"{head} founded {tail}")
        return tiny.make_row(text, head, tail, "NA" if cue == "false" else "founded")

    rows = [row(head, tail, cue) for head in tiny.NAMES[:8] for tail in tiny.NAMES[8:] for cue in ("false", "true")]
    args = SSLRETrainingArguments(str(tmp_path), save_strategy="no", per_device_train_batch_size=16)
    trainer = SSLRETrainer(CPU_ENCODER, args, train_dataset=rows[:96])
    trainer.train()
    assert trainer.evaluate(rows[96:])["eval_accuracy"] == 1
    assert not trainer.evidence.flagged.any()


def test_other_spellings_of_the_labels_score_alike(full_run):
    respelled = [
        row | {"relation": {"NA": "no_relation", "born_in": "BORN IN"}.get(row["gold"], row["gold"])} for row in CLEAN
    ]
    as_trained, other = (full_run.predict(rows) for rows in (CLEAN, respelled))
    assert other.metrics["test_micro_f1"] == as_trained.metrics["test_micro_f1"] > 0.95
    assert other.label_ids.tolist() == as_trained.label_ids.tolist()


@pytest.mark.parametrize("column", ["relation", "label"])
def test_a_class_label_column_keeps_its_order(tiny_encoder, tmp_path, column):
    names = ["works_for", "NA", "founded", "born_in"]
    rows = [{"text": row["text"], "h": row["h"], "t": row["t"], column: names.index(row["gold"])} for row in CLEAN]
    dataset = Dataset.from_list(rows).cast_column(column, ClassLabel(names=names))
    trainer = trained(tiny_encoder, tmp_path, dataset, {"method": "supervised", "max_steps": 1})
    assert trainer.model.config.labels == names
    assert trainer.predict(dataset).label_ids.tolist() == list(dataset[column])


def test_the_users_arguments_never_change(tiny_encoder, tmp_path):
    args = SSLRETrainingArguments(str(tmp_path), max_steps=1, save_strategy="no")
    before, during = args.to_dict(), []

    class Watch(TrainerCallback):
        def on_step_end(self, used, state, control, **_):
            during.append((args.to_dict(), used.learning_rate))

    trainer = SSLRETrainer(tiny_encoder, args, train_dataset=CLEAN[:20], callbacks=[Watch()])
    trainer.train()
    assert during == [(before, 1e-3)]
    assert trainer.args is args


def test_the_labels_are_selected_again_before_each_later_epoch(tiny_encoder, sample_rows, tmp_path):
    seen = []

    class Watch(TrainerCallback):
        def on_epoch_end(self, *_, **__):
            seen.append(trainer.evidence)

    args = tiny.quick_arguments(tmp_path, warmup_epochs=1)
    trainer = SSLRETrainer(tiny_encoder, args, train_dataset=sample_rows[:48], callbacks=[Watch()])
    trainer.train()
    assert len({id(evidence) for evidence in seen}) == 3


def test_the_trainer_still_calls_each_private_method_that_we_override(tiny_encoder, tmp_path, monkeypatch):
    private = {name for kind in (StageTrainer, SSLRETrainer) for name in vars(kind) if name[0] == "_" != name[1]}
    overridden, called = {name for name in private if hasattr(Trainer, name)}, set()
    assert overridden == {"_save_checkpoint", "_load_best_model"}
    for name in overridden:
        method = getattr(StageTrainer, name)
        monkeypatch.setattr(
            StageTrainer, name, lambda *args, name=name, method=method: (called.add(name), method(*args))
        )
    settings = {"method": "supervised", "eval_strategy": "epoch", "save_strategy": "epoch", "num_train_epochs": 1}
    trained(tiny_encoder, tmp_path, CLEAN[:16], settings | {"load_best_model_at_end": True}, eval_dataset=CLEAN[:8])
    assert called == overridden


def typed(row, head, tail):
    return row | {"h": row["h"] | {"type": head}, "t": row["t"] | {"type": tail}}


def test_entity_types_are_learned_limit_the_relations_and_may_be_absent(tiny_encoder, tmp_path):
    kinds = {"born_in": "town", "works_for": "firm"}
    rows = [
        typed(tiny.make_row(f"{head} saw {tail} .", head, tail, label), "person", kind)
        for head in tiny.NAMES[:8]
        for tail in tiny.NAMES[8:]
        for label, kind in [list(kinds.items())[len(head + tail) % 2]]
    ]
    trainer = trained(tiny_encoder, tmp_path, rows, {"num_train_epochs": 6})
    assert trainer.evidence.weights["types"] > 0.1
    limits = trainer.model.config.type_limits
    assert ["person", "town"] in limits["born_in"]
    assert ["person", "firm"] not in limits["born_in"]
    asked = [typed(rows[0], "Person", kind) for kind in kinds.values()]
    assert trainer.predict(asked).predictions.argmax(axis=1).tolist() == [0, 1]
    assert np.abs(trainer.predict([tiny.make_row("ada saw ben", "ada", "ben")]).predictions).max() < 100


def test_checked_rows_repair_a_rule_that_is_always_wrong(tiny_encoder, tmp_path):
    rows = [row | {"relation": "works_for"} if "set up" in row["text"] else row for row in tiny.make_rows(400)]
    checked = [row | {"relation": row["gold"]} for row in rows[:80]]
    without, with_checked = (trained(tiny_encoder, tmp_path, rows, checked=given) for given in (None, checked))
    assert with_checked.evaluate(CLEAN)["eval_micro_f1"] > 0.97 > 0.9 > without.evaluate(CLEAN)["eval_micro_f1"]
    assert with_checked.summary()["checked_rows"] >= 80


def test_a_source_of_your_own_reaches_the_saved_files_by_name(tiny_encoder, sample_rows, tmp_path):
    class Verb:
        name = "verb"

        def score(self, pairs, outputs):
            return [
                [3.0 * any(verb in row["text"] for verb in tiny.PHRASES[label]) for label in pairs.labels]
                for row in pairs.rows
            ]

    settings = BRIEF | {"source_weights": "names=0"}
    trained(tiny_encoder, tmp_path, sample_rows[:200], settings, sources=[Verb()]).save_model()
    weights = json.loads((tmp_path / "training_summary.json").read_text())["source_weights"]
    assert weights["verb"] > 0.5
    assert "names" not in weights
    verdicts = map(json.loads, (tmp_path / "selection.jsonl").read_text().splitlines())
    assert all("verb" in verdict["scores"] for verdict in verdicts if verdict["relation"] != "NA")
    with pytest.raises(SSLREError, match="source_weights names 'nouns'"):
        trained(tiny_encoder, tmp_path, sample_rows[:20], {"source_weights": {"nouns": 1}})


@pytest.mark.parametrize("wrapped", [True, False])
def test_lora_trains_saves_and_loads(tiny_encoder, sample_rows, tmp_path, wrapped):
    from peft import LoraConfig, get_peft_model

    model = SSLREForRelationExtraction.from_encoder(tiny_encoder, list(tiny.PHRASES), negative_label="NA")
    base = model.encoder.encoder.layer[0].output.dense.weight.clone()
    lora = LoraConfig(r=4, target_modules=["query", "value"])
    given = get_peft_model(model, lora) if wrapped else (model.add_adapter(lora), model)[1]
    trainer = trained(given, tmp_path, sample_rows[:96], BRIEF)
    trainer.save_model()
    assert torch.equal(model.encoder.encoder.layer[0].output.dense.weight, base)
    assert all(values.any() for name, values in model.named_parameters() if "lora_B" in name)
    loaded = SSLREForRelationExtraction.from_pretrained(tmp_path)
    logits = loaded(**SSLREProcessor.from_pretrained(tmp_path)(CLEAN)).logits.detach()
    np.testing.assert_allclose(logits, trainer.predict(CLEAN).predictions, atol=1e-4)


def test_a_data_set_in_its_own_layout_trains_and_keeps_its_label_order(tiny_encoder, tmp_path):
    names = ["works_for", "NA", "founded", "born_in"]
    sentences = [
        row["text"]
        .replace(f"{row['h']['name']} ", f"<e1>{row['h']['name']}</e1> ", 1)
        .removesuffix(f"{row['t']['name']} .")
        + f"<e2>{row['t']['name']}</e2> ."
        for row in CLEAN
    ]
    columns = {"sentence": sentences, "relation": [names.index(row["gold"]) for row in CLEAN]}
    dataset = Dataset.from_dict(columns).cast_column("relation", ClassLabel(names=names))
    trainer = trained(tiny_encoder, tmp_path, dataset, {"method": "supervised", "max_steps": 1})
    assert [row["h"] for row in trainer.rows] == [row["h"] for row in CLEAN]
    assert trainer.predict(dataset).label_ids.tolist() == columns["relation"]
