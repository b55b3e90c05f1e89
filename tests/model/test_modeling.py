import copy
import json

import numpy as np
import pytest
import tiny
import torch
from transformers import AutoConfig, AutoModel, AutoModelForMaskedLM

from hf_sslre import SSLREConfig, SSLREForRelationExtraction, SSLREProcessor
from hf_sslre.errors import SSLREError
from hf_sslre.model.configuration_sslre import first_position
from hf_sslre.model.running_sslre import half_dtype, run_model

LABELS = ["NA", "a", "b"]
CROWDED = "we hear that ada , who works for ben , was born in cleo and never saw dan or eve today as you know ."
ROWS = [
    tiny.make_row(CROWDED, "ada", "eve today"),
    tiny.make_row("gus founded hana .", "hana", "gus"),
    tiny.make_row(CROWDED, "cleo", "ben"),
    tiny.make_row(CROWDED, "dan", "ada"),
]
FAMILIES, INLINE_ONLY = tiny.FAMILIES + tiny.MORE_FAMILIES, ("mpnet", "deberta-v2", "roformer")
KINDS = [(family, "inline") for family in FAMILIES] + [(one, "floating") for one in FAMILIES if one not in INLINE_ONLY]


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    return {family: tiny.save_encoder(tmp_path_factory.mktemp(family), family) for family in FAMILIES}


def load(folder, markers=None):
    model = SSLREForRelationExtraction.from_encoder(folder, LABELS, markers=markers)
    return model, SSLREProcessor.from_pretrained(folder, markers=markers)


def step(distance):
    return sum(distance >= least for least in (1, 2, 3, 4, 6, 9, 14, 22, 35))


def plain_geometry(geometry, spans, positions, side):
    """One marker's gap vector and its [heads, tokens] attention bias, a token at a time."""
    own, other = spans[side], spans[1 - side]
    head_first = spans[0][0] <= spans[1][0]
    kind = 3 - head_first if side else int(head_first)
    gap = max(own[0], other[0]) - min(own[1], other[1]) + 1
    biases = []
    for position in positions:
        near, far = (min(abs(position - token) for token in range(*span)) for span in (own, other))
        between = min(own[0], other[0]) < position <= max(own[0], other[0])
        distance, special = step(min(near, far)), position in (0, max(positions))
        place = 40 if special else (2 * between + (far < near)) * 10 + distance
        biases.append(4 * geometry.focus[41 * kind + place] - (0 if between or special else 0.35 * distance))
    return geometry.gaps[10 * kind + step(gap)], torch.stack(biases, 1)


def stock_vector(stock, roles, geometry, processor, row):
    """One pair through the untouched encoder: no packing, eager attention, masks written out in full."""
    passages = processor.tokenise([row])
    ids, spans = torch.tensor(passages.tokens).long(), passages.spans[0].tolist()
    words = list(stock.get_input_embeddings()(ids))
    entities = [torch.stack(words[start:end]).mean(0) for start, end in spans]
    if processor.markers == "inline":
        placed = [(index, 2, word, None) for index, word in enumerate(words)]
        placed += [(spans[side][0], 1, entities[side] + roles[side], side) for side in (0, 1)]
        placed += [(spans[side][1], 0, entities[side] + roles[2 + side], None) for side in (0, 1)]
        placed.sort(key=lambda item: item[:2])
        states = stock(inputs_embeds=torch.stack([item[2] for item in placed])[None])[0][0]
        return torch.cat([states[[item[3] for item in placed].index(side)] for side in (0, 1)])
    positions = torch.tensor([*range(len(words)), spans[0][0], spans[1][0]])
    gaps, biases = zip(*(plain_geometry(geometry, spans, positions.tolist(), side) for side in (0, 1)), strict=True)
    embeds = torch.stack([*words, *(entities[side] + roles[side] + gaps[side] for side in (0, 1))])
    mask = torch.zeros(1, stock.config.num_attention_heads, len(embeds), len(embeds))
    mask[..., :-2, -2:] = -1e9
    mask[0, :, -2:] = torch.stack(biases, 1)
    if stock.config.model_type == "modernbert":
        far = (positions[:, None] - positions).abs() > stock.config.local_attention // 2
        mask = {"full_attention": mask, "sliding_attention": mask.masked_fill(far, -1e9)}
    positions = positions[None] + first_position(stock.config)
    return stock(inputs_embeds=embeds[None], position_ids=positions, attention_mask=mask)[0][0, -2:].flatten()


@pytest.mark.parametrize(("family", "markers"), KINDS)
def test_fast_path_gives_the_stock_encoders_outputs_and_gradients(encoders, family, markers):
    model, processor = load(encoders[family], markers)
    stock = AutoModel.from_pretrained(encoders[family], attn_implementation="eager")
    roles = model.marker_roles.weight.detach().clone().requires_grad_()
    for table in model.geometry.parameters() if model.geometry else ():
        torch.nn.init.normal_(table, std=0.1)
    geometry = copy.deepcopy(model.geometry)
    expected = torch.stack([stock_vector(stock, roles, geometry, processor, row) for row in ROWS])
    # A tiny rate takes the training path of attention and drops nothing.
    found = model.train().encode_pairs(**processor(ROWS, block_cost=0, pad_to_multiple_of=16), dropout=1e-12)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(model.eval().encode_pairs(**processor(ROWS)), expected, atol=1e-5, rtol=1e-4)

    direction = torch.randn_like(expected)
    found.backward(direction)
    expected.backward(direction)
    torch.testing.assert_close(model.marker_roles.weight.grad, roles.grad, atol=1e-3, rtol=1e-3)
    for name, table in geometry.named_parameters() if geometry else ():
        torch.testing.assert_close(model.geometry.get_parameter(name).grad, table.grad, atol=1e-3, rtol=1e-3)
    for name, parameter in model.encoder.named_parameters():
        torch.testing.assert_close(parameter.grad, stock.get_parameter(name).grad, atol=1e-3, rtol=1e-3, msg=name)


@pytest.mark.parametrize(("family", "markers"), KINDS)
def test_bf16_gives_nearly_the_outputs_and_gradients_of_fp32(encoders, family, markers):
    model, processor = load(encoders[family], markers)
    results = []
    for half in (True, False):
        model.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=half):
            logits = model(**processor(ROWS, pad_to_multiple_of=64 if half else 1)).logits
        logits.square().sum().backward()
        learning = model.encoder.named_parameters()  # RoFormer's table of positions is fixed.
        gradients = [values.grad.flatten() for name, values in learning if "embed_positions" not in name]
        results.append([logits.detach(), torch.cat(gradients)])
    for found, exact in zip(*results, strict=True):
        assert 0 < (found - exact).norm() < 0.03 * exact.norm()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_reloaded_model_gives_the_same_scores(encoders, family, tmp_path):
    model, processor = load(encoders[family])
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    again = SSLREForRelationExtraction.from_pretrained(tmp_path)
    assert torch.equal(again(**SSLREProcessor.from_pretrained(tmp_path)(ROWS)).logits, model(**processor(ROWS)).logits)
    assert (again.config.labels, again.config.format_version) == (LABELS, 3)
    assert str(encoders[family]) not in (tmp_path / "config.json").read_text()


def test_a_pairs_score_does_not_depend_on_the_other_pairs(encoders):
    model, processor = load(encoders["bert"])
    names = ["ada", "ben", "cleo", "dan", "eve", "who", "born", "today", "know", "saw"]
    rows = [tiny.make_row(CROWDED, head, tail) for head in names for tail in names if head != tail]
    together = run_model(model, processor.tokenise(rows)).logits
    for index in (0, 63, 64, 89):
        np.testing.assert_allclose(together[index], model(**processor(rows[index])).logits[0].detach(), atol=1e-5)


@pytest.mark.parametrize("family", [family for family in FAMILIES if family not in ("mpnet", "albert")])
def test_activation_checkpointing_recomputes_each_view_at_its_own_rate(encoders, family):
    plain, processor = load(encoders[family])
    checkpointed = copy.deepcopy(plain)
    checkpointed.gradient_checkpointing_enable()
    for model in (plain, checkpointed):
        torch.manual_seed(0)
        strong = {**processor(ROWS[:2]), "dropout": 0.4}
        model.train()(**processor(ROWS), dropout=0.2, more_views=[strong]).logits.square().sum().backward()
    assert checkpointed.encoder.is_gradient_checkpointing
    for expected, found in zip(plain.encoder.parameters(), checkpointed.encoder.parameters(), strict=True):
        torch.testing.assert_close(found.grad, expected.grad)


def test_from_encoder_loads_the_weights_of_a_masked_language_model(tmp_path):
    tiny.save_encoder(tmp_path, auto_class=AutoModelForMaskedLM)
    weights = AutoModelForMaskedLM.from_pretrained(tmp_path).bert.state_dict()
    for name, values in load(tmp_path)[0].encoder.state_dict().items():
        assert torch.equal(values, weights[name])


def test_the_encoder_still_honours_padding_when_called_directly(encoders):
    model, processor = load(encoders["bert"])
    SSLREConfig(text_config=model.config.text_config)
    batch = processor.tokenizer(["ada founded ben", CROWDED], padding=True, return_tensors="pt")
    alone = model.encoder(input_ids=batch["input_ids"][:1, :5])[0]
    torch.testing.assert_close(model.encoder(**batch)[0][:1, :5], alone, atol=1e-5, rtol=1e-4)


def test_half_precision_stays_close(encoders):
    model, processor = load(encoders["bert"])
    full, bf16, fp16 = (
        run_model(model, processor.tokenise(ROWS), **way).logits for way in ({}, {"bf16": True}, {"fp16": True})
    )
    assert 0 < np.abs(fp16 - full).max() < np.abs(bf16 - full).max() < 0.02


def test_a_gpu_without_bf16_gets_fp16_for_a_large_job(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    cuda = torch.device("cuda")
    assert [half_dtype(cuda, 10**5), half_dtype(cuda, 10), half_dtype(cuda, 10**5, False)] == [
        torch.float16,
        None,
        None,
    ]


def test_refusals_name_their_cause(encoders, tmp_path):
    with pytest.raises(SSLREError, match="not a trained relation extractor"):
        SSLREForRelationExtraction.from_pretrained(encoders["bert"])
    with pytest.raises(SSLREError, match="takes inline markers"):
        load(encoders["mpnet"], "floating")
    AutoConfig.for_model("gpt2").save_pretrained(tmp_path)
    with pytest.raises(SSLREError, match="is a gpt2 model: name a text encoder"):
        SSLREForRelationExtraction.from_encoder(tmp_path, LABELS)
    (tmp_path / "config.json").unlink()
    model, _ = load(encoders["bert"])
    with pytest.raises(SSLREError, match="floating markers"):
        model(**load(encoders["bert"], "inline")[1](ROWS))
    model.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"format_version": 99}))
    with pytest.raises(SSLREError, match="format version 99"):
        SSLREForRelationExtraction.from_pretrained(tmp_path)
