"""The span head, from its training to the triples."""

import json
import random
from itertools import permutations
from types import SimpleNamespace

import forked
import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import pipeline

from hf_sslre import Predictor, SSLREForRelationExtraction, SSLREProcessor, export_onnx, extract_triples
from hf_sslre.cli.main import main
from hf_sslre.data.writing import write_rows
from hf_sslre.inference.entities import whole_mentions
from hf_sslre.model.attention_sslre import TextCache
from hf_sslre.model.entities_sslre import find_entities, span_layers, text_states, text_windows
from hf_sslre.model.running_sslre import run_model
from hf_sslre.training.entities import fit_entities

ARGS = SimpleNamespace(seed=0, bf16=False)
TEXTS = ["ada founded ben .", "we hear that cleo , who works for dan , was born in eve .", "gus , hana"]
TOKENIZER = tiny.make_tokenizer()


def names_in(model, text):
    return [text[start:end] for start, end, *_ in find_entities(model, [text])[0]]


def test_the_model_finds_its_own_entities_and_their_types(finding_model):
    text = "today ada founded pia ."
    (triple,) = [triple for triple in extract_triples(finding_model, text) if triple["head"]["name"] == "ada"]
    assert (triple["head"]["type"], triple["relation"], triple["tail"]["type"]) == ("person", "founded", "place")
    found = pipeline("relation-extraction", model=finding_model)(text)
    assert [one["score"] for one in found if one["head"]["name"] == "ada"] == pytest.approx([triple["score"]], abs=1e-5)
    assert not list(extract_triples(finding_model, text, entity_types=["person"]))
    assert not list(extract_triples(finding_model, text, names=["ada"]))


def test_types_that_only_the_default_tagger_has_choose_it(finding_model, tiny_tagger, monkeypatch):
    monkeypatch.setattr("hf_sslre.inference.entities.DEFAULT_NER_MODEL", tiny_tagger)
    assert next(extract_triples(finding_model, TEXTS[0], entity_types="PER,LOC"))["head"]["type"] == "PER"
    with pytest.raises(ValueError, match="'river'; there are: person, place"):
        extract_triples(finding_model, TEXTS[0], entity_types="river")


def test_doubt_about_an_entity_lowers_its_triples_scores(finding_model):
    predictor = Predictor(finding_model)
    predictor.config.span_head["label_frequency"] = 1.5
    head, tail = find_entities(predictor.model, TEXTS[:1])[0]
    own, named = (next(extract_triples(predictor, TEXTS[0], threshold=0, names=n)) for n in (None, tiny.NAMES))
    assert own["score"] == pytest.approx(named["score"] * head.score * tail.score, abs=1e-4)
    assert own["score"] < named["score"] / 2


def test_fitting_is_deterministic_and_changes_neither_relations_nor_random_state(tiny_model, sample_rows):
    model = SSLREForRelationExtraction.from_pretrained(tiny_model)
    scores, heads = Predictor(model).probabilities(sample_rows), []
    for seed in (1, 2):
        state = torch.manual_seed(seed).get_state()
        fit_entities(model, sample_rows[:120], ARGS)
        assert torch.equal(torch.get_rng_state(), state)
        heads.append(model.span_head.state_dict())
    torch.testing.assert_close(*heads, atol=0, rtol=0)
    assert np.array_equal(Predictor(model).probabilities(sample_rows), scores)


def fitted_weight(folder):
    torch.distributed.init_process_group("gloo")
    model = SSLREForRelationExtraction.from_pretrained(folder)
    fit_entities(model, tiny.make_rows(120), ARGS)
    print(model.span_head.output.weight.sum().item(), model.config.span_head)
    return 0


def test_every_process_gets_the_same_head(tiny_model):
    first, second = forked.run_ranks(fitted_weight, tiny_model)
    assert (first.code, second.code, first.out) == (0, 0, second.out)
    assert "label_frequency" in first.out


def test_entities_that_rows_leave_out_are_found(tiny_model):
    model, draw, rows = SSLREForRelationExtraction.from_pretrained(tiny_model), random.Random(0), []
    for _ in range(300):
        names = draw.sample(tiny.NAMES, 4)
        text = "{} founded {} , and {} never saw {} .".format(*names)
        rows.append(tiny.make_row(text, *draw.sample(names, 2)))
    fit_entities(model, rows, ARGS)
    assert model.config.span_head["label_frequency"] < 0.8
    assert names_in(model, "ada founded ben , and eve never saw gus .") == ["ada", "ben", "eve", "gus"]


def test_a_head_that_fails_its_check_is_not_kept(finding_model):
    model, draw = SSLREForRelationExtraction.from_pretrained(finding_model), random.Random(0)
    texts = [" ".join(draw.sample(tiny.NAMES, 16)) for _ in range(70)]
    fit_entities(model, [tiny.make_row(text, *draw.sample(tiny.NAMES, 2)) for text in texts], ARGS)
    assert (model.span_head, model.config.span_head, model.config.entity_check["passed"]) == (None, None, False)
    fit_entities(model, tiny.make_rows(30), ARGS)
    assert model.config.entity_check is None


def test_a_long_or_empty_text_is_read_to_its_end(finding_model):
    model = Predictor(finding_model).model
    model.config.max_text_length = 16
    assert names_in(model, "ada founded ben . " + "they say that " * 20 + "gus set up hana .")[-2:] == ["gus", "hana"]
    assert find_entities(model, ["", " "]) == [[], []]


@given(st.lists(st.text("ab ,北", max_size=60), min_size=1, max_size=3), st.integers(8, 20), st.integers(1, 5))
def test_candidate_spans_are_distinct_whole_words_within_a_window(texts, room, max_tokens):
    windows = text_windows(texts, TOKENIZER, room)
    spans = windows.spans(np.arange(len(windows.shapes)), max_tokens)
    first, last = (np.searchsorted(windows.passages.starts, ends, side="right") - 1 for ends in spans.T)
    assert np.array_equal(first, last)
    assert len(np.unique(spans, axis=0)) == len(spans)
    for text, start, end in zip(windows.text[first], *(windows.offsets[spans[:, n], n] for n in (0, 1)), strict=True):
        padded = f" {texts[text]} "
        assert start < end
        assert not {*padded[start : start + 2]} <= {"a", "b"} and not {*padded[end : end + 2]} <= {"a", "b"}


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "modernbert", "albert"])
def test_markers_read_the_cached_text_and_give_the_same_scores(family, tmp_path):
    model = SSLREForRelationExtraction.from_encoder(tiny.save_encoder(tmp_path, family), ["a", "b"])
    cache, windows, tokens = TextCache(), text_windows(TEXTS, model.tokenizer, 100), []
    states = text_states(model, windows.passages, cache, max_tokens=20)
    stock = model.encoder(input_ids=torch.tensor(windows.passages.tokens_of(0))[None], output_hidden_states=True)
    expected = torch.cat([stock.hidden_states[layer][0] for layer in span_layers(model.config)], dim=1)
    torch.testing.assert_close(states[: len(expected)], expected, atol=1e-5, rtol=1e-4)

    pairs = [(text, pair) for text in TEXTS for pair in permutations(set(text.split()) & set(tiny.NAMES), 2)]
    passages = SSLREProcessor.for_model(model).tokenise([tiny.make_row(text, *pair) for text, pair in pairs])
    plain = run_model(model, passages).logits
    model.encoder.register_forward_hook(
        lambda _, __, k, ___: tokens.append(k["inputs_embeds"].shape[1]), with_kwargs=True
    )
    np.testing.assert_allclose(run_model(model, passages, cache=cache).logits, plain, atol=1e-5)
    assert tokens == [2 * len(pairs)]
    assert 0 < np.abs(run_model(model, passages, cache=cache, bf16=True).logits - plain).max() < 0.05


@pytest.mark.parametrize("family", ["bert", "deberta-v2"])
def test_a_model_with_inline_markers_learns_entities_too(family, tmp_path, sample_rows):
    model = SSLREForRelationExtraction.from_encoder(tiny.save_encoder(tmp_path, family), ["a", "b"], markers="inline")
    fit_entities(model, sample_rows[:150], ARGS)
    triples = extract_triples(model, "today ada founded ben .")
    assert {triple["head"]["name"] for triple in triples} == {"ada", "ben"}


def test_an_export_finds_the_same_triples(finding_model, tmp_path):
    export_onnx(finding_model, tmp_path / "onnx")
    exported, expected = (
        list(extract_triples(one, TEXTS)) for one in (Predictor(tmp_path, subfolder="onnx"), finding_model)
    )
    assert [(one["head"], one["tail"]) for one in exported] == [(one["head"], one["tail"]) for one in expected] != []
    assert [one["score"] for one in exported] == pytest.approx([one["score"] for one in expected], abs=1e-4)


def test_evaluate_scores_end_to_end(finding_model, tmp_path, capsys):
    rows = [tiny.make_row(f"{a} founded {b} .", a, b, "FOUNDED") for a, b in [("ada", "ben"), ("gus", "eve")]]
    write_rows([*rows, tiny.make_row("dan founded kai .", "dan founded", "kai", "founded")], tmp_path / "rows.jsonl")
    words = ["evaluate", finding_model, str(tmp_path / "rows.jsonl"), "--end-to-end"]
    assert main([*words, "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    predicted = len(list(extract_triples(finding_model, [row["text"] for row in rows] + ["dan founded kai ."])))
    assert (scores["micro_recall"], scores["micro_precision"]) == (2 / 3, 2 / predicted)
    assert scores["entities"]["recall"] == 5 / 6
    assert main(words) == 0
    assert "66.7" in capsys.readouterr().out
    assert main([*words[:-1], "--ner", "x"]) == 1


@pytest.mark.parametrize(
    ("text", "tags", "names"),
    [
        ("in N.J. now", [(3, 4), (5, 6)], ["N.J."]),
        ("Sununu , O'Hare", [(0, 3), (3, 5), (7, 8), (11, 15)], ["Sununu", "O'Hare"]),
        ("AT&T of Paris-London", [(0, 2), (7, 13), (14, 20)], ["AT&T", "Paris", "London"]),
    ],
)
def test_a_taggers_word_pieces_become_whole_words(text, tags, names):
    tags = [{"start": start, "end": end, "entity_group": "X"} for start, end in tags]
    assert [mention.entity["name"] for mention in whole_mentions(text, tags)] == names
