"""Skipped without a GPU. `make test-gpu` runs these alone, and SSLRE_TEST_DEVICE=cpu rehearses them."""

import os
from contextlib import nullcontext

import numpy as np
import pytest
import tiny
import torch
from peft import LoraConfig

from hf_sslre import SSLREForRelationExtraction, SSLREProcessor, SSLRETrainer
from hf_sslre.inference.predictor import Predictor
from hf_sslre.model.configuration_sslre import PACKED_FAMILIES
from hf_sslre.selection.neighbours import nearest, unit_length
from hf_sslre.training.graphs import GraphedEncoder

DEVICE = os.environ.get("SSLRE_TEST_DEVICE", "cuda")
ON_CPU = DEVICE == "cpu"
pytestmark = pytest.mark.skipif(not ON_CPU and not torch.cuda.is_available(), reason="no CUDA device")
needs_graphs = pytest.mark.skipif(ON_CPU, reason="a CPU has no CUDA graphs")


@pytest.mark.parametrize("family", tiny.FAMILIES + tiny.MORE_FAMILIES)
def test_outputs_and_gradients_match_the_cpu(family, tmp_path):
    folder = tiny.save_encoder(tmp_path, family)
    model = SSLREForRelationExtraction.from_encoder(folder, ["a", "b"])
    results = []
    for device in ("cpu", DEVICE):
        model.to(device).zero_grad()
        logits = model(**SSLREProcessor.from_pretrained(folder)(tiny.make_rows(20) * 2).to(device)).logits
        logits.square().sum().backward()
        results.append([logits.detach().cpu(), model.marker_roles.weight.grad.to("cpu", copy=True)])
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"cuda_graphs": False},
        {"bf16": False, "fp16": True},
        {"gradient_checkpointing": True},
        {"gradient_accumulation_steps": 2, "per_device_train_batch_size": 8},
        {"labelled_views": 2, "freeze_word_embeddings": False},
    ],
    ids=str,
)
def test_training_learns_and_a_step_never_waits_for_the_device(settings, tiny_encoder, sample_rows, tmp_path):
    args = tiny.quick_arguments(tmp_path, **{"use_cpu": ON_CPU, "bf16": None} | settings)
    trainer = SSLRETrainer(tiny_encoder, args, train_dataset=sample_rows)
    trainer.train()
    assert trainer.evaluate(tiny.make_rows(100, seed=1))["eval_micro_f1"] > 0.9
    step = trainer.get_batch_samples(iter(trainer.get_train_dataloader()), 1, args.device)[0][0]
    model = trainer.accelerator.prepare(trainer.model)  # Training leaves it without mixed precision.
    on_wait = (lambda _: None) if ON_CPU else torch.cuda.set_sync_debug_mode
    with trainer.replaying():
        trainer.training_step(model, step)  # Recording a graph does wait.
        on_wait("error")
        try:
            trainer.training_step(model, step)
        finally:
            on_wait("default")


@needs_graphs
@pytest.mark.parametrize("markers", ["floating", "inline"])
@pytest.mark.parametrize("family", sorted(PACKED_FAMILIES))
def test_replayed_passes_match_plain_ones_as_batches_grow_and_weights_change(family, markers, tmp_path):
    folder = tiny.save_encoder(tmp_path, family)
    model = SSLREForRelationExtraction.from_encoder(folder, ["a", "b"], markers=markers, entity_types=["person"])
    processor, graphs = SSLREProcessor.for_model(model), GraphedEncoder(model.cuda().train())
    for count in (5, 3, 40, 8, 7):
        model.get_input_embeddings().requires_grad_(count == 7)
        views = [processor(tiny.make_uneven_rows(count, seed), fixed_widths=True).to("cuda") for seed in (count, 99)]
        results = []
        for way in (graphs.step, nullcontext):
            model.zero_grad()
            with way():
                vectors = torch.cat([model.encode_pairs(**view, dropout=0.0) for view in views])
            model.classifier(vectors).square().mean().backward()
            results.append([vectors, {name: values.grad for name, values in model.named_parameters()}])
        torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)
        torch.optim.SGD(model.parameters(), 1e-2).step()


@needs_graphs
def test_a_replay_draws_new_dropout_masks_and_reads_new_weights_in_bf16(tiny_encoder):
    model = SSLREForRelationExtraction.from_encoder(tiny_encoder, ["a", "b"]).cuda().train()
    inputs = SSLREProcessor.from_pretrained(tiny_encoder)(tiny.make_rows(8), fixed_widths=True).to("cuda")
    graphs = GraphedEncoder(model)

    @torch.autocast("cuda", torch.bfloat16)
    def encoded(way, dropout):
        with way():
            return model.encode_pairs(**inputs, dropout=dropout)

    assert not torch.equal(encoded(graphs.step, 0.2), encoded(graphs.step, 0.2))
    before = encoded(graphs.step, 0.0)
    model.encoder.encoder.layer[0].output.dense.weight.data.neg_()
    assert (encoded(graphs.step, 0.0) - before).abs().max() > 0.3
    torch.testing.assert_close(encoded(graphs.step, 0.0), encoded(nullcontext, 0.0), atol=0.05, rtol=0)


def test_lora_learns(tiny_encoder, sample_rows, tmp_path):
    model = SSLREForRelationExtraction.from_encoder(tiny_encoder, sorted(tiny.PHRASES))
    model.add_adapter(LoraConfig(target_modules=["query", "value", "dense"], lora_dropout=0.1))
    args = tiny.quick_arguments(tmp_path, use_cpu=ON_CPU, bf16=None, method="supervised", num_train_epochs=6)
    trainer = SSLRETrainer(model, args, train_dataset=sample_rows)
    trainer.train()
    assert trainer.evaluate(tiny.make_rows(100, seed=1))["eval_micro_f1"] > 0.9


def test_a_stopped_run_resumes_and_its_model_predicts_alike_on_the_cpu(tiny_encoder, sample_rows, tmp_path):
    args = tiny.quick_arguments(tmp_path, use_cpu=ON_CPU, save_strategy="steps", save_steps=20, save_total_limit=0)
    SSLRETrainer(tiny_encoder, args, train_dataset=sample_rows).train()
    trainer = SSLRETrainer(tiny_encoder, args, train_dataset=sample_rows)
    trainer.train(resume_from_checkpoint=tmp_path / "checkpoint-20")
    trainer.save_model()
    rows = tiny.make_rows(100, seed=1)
    on_cpu, on_gpu = (
        [row["prediction"] for row in Predictor(tmp_path, device=device).predict(rows)] for device in ("cpu", DEVICE)
    )
    assert on_cpu == on_gpu
    assert np.mean([label == row["gold"] for label, row in zip(on_gpu, rows, strict=True)]) > 0.9


def test_neighbour_search_is_exact():
    vectors = unit_length(np.random.default_rng(0).normal(size=(500, 16)))
    _, _, found = next(nearest(vectors, 5, torch.device(DEVICE)))
    assert (found == np.argsort(-vectors @ vectors.T, axis=1)[:, 1:6]).mean() > 0.99
