from pathlib import Path

import pytest
import tiny
from huggingface_hub import ModelCard

from hf_sslre import Predictor, SSLRETrainer

ODD_LABEL = "<b>a|b</b> *c*"


def relabelled(rows):
    return [row | {"relation": ODD_LABEL} if row["relation"] == "founded" else row for row in rows]


@pytest.fixture(scope="module")
def trainer(tiny_encoder, tmp_path_factory):
    args = tiny.quick_arguments(tmp_path_factory.mktemp("run"), num_train_epochs=2, eval_strategy="epoch")
    rows, clean = relabelled(tiny.make_rows(100, noise=0.2)), relabelled(tiny.make_rows(70, seed=1))
    trainer = SSLRETrainer(tiny_encoder, args, train_dataset=rows, eval_dataset=clean)
    trainer.train()
    trainer.predict(rows[:5])
    trainer.save_model()
    return trainer


@pytest.fixture(scope="module")
def card(trainer):
    return ModelCard.load(f"{trainer.args.output_dir}/README.md")


def test_the_scores_are_those_of_the_saved_model(trainer, card):
    scores = Predictor(trainer.args.output_dir).evaluate(trainer.eval_dataset)
    shown = {result.metric_name: result.metric_value for result in card.data.eval_results}
    assert (shown["Micro F1"], shown["Accuracy"]) == (round(scores["micro_f1"], 4), round(scores["accuracy"], 4))
    assert "on 70 rows" in card.text
    assert "fitted without it" in card.text
    assert "entailment_model" not in card.text
    assert f'model_id = "{Path(trainer.args.output_dir).name}"' in card.text


def test_it_says_what_became_of_each_relations_rows(trainer, card):
    counts = trainer.summary()["relations"]["born_in"]
    assert f"| born_in | {counts['kept']} | {counts['relabelled']} | {counts['unlabelled']} |" in card.text
    assert "| method | sslre |" in card.text


def test_labels_stay_text(card):
    assert r"| \<b\>a\|b\</b\> \*c\* |" in card.text
    assert "<b>" not in card.text


def test_only_an_encoder_on_the_hub_is_the_base_model(trainer, card, monkeypatch):
    assert card.data.base_model is None
    monkeypatch.setattr(trainer.model.config, "encoder_name", "owner/encoder")
    assert ModelCard(str(trainer.model.card)).data.base_model == "owner/encoder"


def test_scores_of_earlier_weights_are_left_out(tiny_encoder, tmp_path):
    args = tiny.quick_arguments(tmp_path, method="supervised", max_steps=3, calibrate=False)
    trainer = SSLRETrainer(tiny_encoder, args, train_dataset=tiny.make_rows(48), eval_dataset=tiny.make_rows(9))
    trainer.train()
    trainer.evaluate()
    assert "on 9 rows" in str(trainer.model.card)
    trainer.train()
    assert "were not evaluated" in str(trainer.model.card)
    assert "model-index" not in str(trainer.model.card)
