import numpy as np
import pytest
import tiny
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, DebertaV2Config

from hf_sslre import SSLREError, SSLRETrainer
from hf_sslre.data.descriptions import load_schema
from hf_sslre.model.running_sslre import Outputs
from hf_sslre.selection.deberta import skip_unreachable_positions
from hf_sslre.selection.sources import Pairs
from hf_sslre.selection.sources.entailment import Entailment, question

DESCRIPTIONS = load_schema({"born_in": "{head} was born in {tail}.", "founded": "{head} founded {tail}."})


@pytest.fixture(scope="module")
def tiny_entailment(tmp_path_factory):
    labels = {0: "contradiction", 1: "ENTAILMENT"}
    folder = tmp_path_factory.mktemp("entailment")
    return str(tiny.save_encoder(folder, auto_class=AutoModelForSequenceClassification, id2label=labels))


def test_a_question_holds_the_names_as_they_are():
    row = tiny.make_row("In Rome the {mayor} spoke", "{mayor}", "Rome")
    assert question(row, "{head} works in {tail}.") == ("In Rome the {mayor} spoke", "{mayor} works in Rome.")
    nested = tiny.make_row("at the Tacoma Art Museum", "Tacoma Art Museum", "Tacoma")
    assert question(nested, "{head} is in {tail}.") == (nested["text"], "Tacoma Art Museum is in Tacoma.")


@pytest.mark.parametrize(
    ("by_pair", "expected"),
    [
        (0.1, ("In Rome ada was born", "ada was born in Rome.")),
        (0.9, ("In Yorin Xander was born", "Xander was born in Yorin.")),
    ],
)
def test_names_are_hidden_where_the_labels_follow_the_pair(by_pair, expected, monkeypatch):
    asked = []
    monkeypatch.setattr(Entailment, "_answers", lambda _, questions: asked.extend(questions) or np.ones(len(questions)))
    rows = [tiny.make_row("In Rome ada was born", "ada", "Rome"), tiny.make_row("at Rome Zoo", "Rome Zoo", "Rome")]
    pairs = Pairs(rows, ["NA", "born_in"], 0, np.array([1, 1]), np.array([[1, 0], [1, 0]]), by_pair)
    Entailment(DESCRIPTIONS).score(pairs, Outputs(np.zeros((2, 2)), np.zeros((2, 2))))
    assert asked == [expected, ("at Rome Zoo", "Rome Zoo was born in Rome.")]


def test_a_question_about_a_long_text_is_short_and_holds_both_entities():
    premise, _ = question(tiny.make_row("so " * 900 + "ada" + " on" * 900 + " ben", "ada", "ben"), "{head} {tail}")
    assert len(premise) < 800
    assert {"ada", "ben"} <= set(premise.split())


def test_answers_are_cached_without_text(tiny_entailment, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(tmp_path))
    rows, relations = tiny.make_rows(40), ["born_in", "founded"] * 20
    first = Entailment(DESCRIPTIONS, tiny_entailment)(rows, relations)
    monkeypatch.setattr(Entailment, "_ask", lambda self, questions: [1.0] * len(questions))
    again = Entailment(DESCRIPTIONS | load_schema({"founded": "{head} made {tail}."}), tiny_entailment)
    np.testing.assert_array_equal(again(rows, relations), np.where(np.arange(40) % 2, 1, first))
    assert b"born" not in next(tmp_path.rglob("*.db")).read_bytes()


def test_a_model_that_is_no_entailment_model_is_refused(tiny_encoder):
    with pytest.raises(SSLREError, match="give --entailment-model an NLI model"):
        Entailment(DESCRIPTIONS, tiny_encoder)(tiny.make_rows(1), ["founded"])


def test_skipping_unreachable_positions_changes_nothing():
    sizes = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    relative = {"relative_attention": True, "position_buckets": 16, "pos_att_type": ["c2p", "p2c"]}
    model = AutoModel.from_config(DebertaV2Config(**sizes, **relative, initializer_range=0.5)).eval()
    inputs = [torch.randint(1, 50, (2, length)) for length in (5, 30, 12)]
    expected = [model(ids)[0] for ids in inputs]
    skip_unreachable_positions(model)
    torch.testing.assert_close([model(ids)[0] for ids in inputs], expected, atol=1e-4, rtol=1e-4)
    assert model.encoder.layer[0].attention.self.pos_ebd_size == 12


@pytest.mark.parametrize("selection", ["evidence", "entailment"])
def test_training_with_descriptions(tiny_encoder, tiny_entailment, sample_rows, tmp_path, selection):
    args = tiny.quick_arguments(tmp_path, entailment_model=tiny_entailment, selection=selection, max_steps=2)
    trainer = SSLRETrainer(tiny_encoder, args, train_dataset=sample_rows[:80], descriptions=DESCRIPTIONS)
    trainer.train()
    described = [row["relation"] in DESCRIPTIONS for row in sample_rows[:80]]
    assert np.isfinite(trainer.evidence.scores["entailment"]).tolist() == described


def test_the_default_model_reads_the_sentence_and_not_the_atlas():
    rows = [tiny.make_row(text, "Ada", "Paris") for text in ("Ada, a native of Paris, won.", "Ada flew to Paris.")]
    stated, unstated = Entailment(DESCRIPTIONS)(rows, ["born_in"] * 2)
    assert stated > 0.5 > unstated


def test_any_description_may_hold_and_types_rule_a_relation_out(monkeypatch, tiny_entailment):
    schema = load_schema({"near": {"description": ["{head} by {tail}", "{tail} by {head}"], "head": "town"}})
    monkeypatch.setattr(
        Entailment, "_ask", lambda self, asked: [0.9 if said == "ben by ada" else 0.1 for _, said in asked]
    )
    row = tiny.make_row("ada lies near ben", "ada", "ben")
    rows = [row, *(row | {"h": row["h"] | {"type": kind}} for kind in ("TOWN", "person"))]
    assert Entailment(schema, tiny_entailment)(rows, ["near"] * 3) == pytest.approx([0.9, 0.9, 0])
