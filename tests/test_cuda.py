"""Skipped without a GPU. `make test-gpu` runs these alone, and SSLRE_TEST_DEVICE=cpu rehearses them."""

import os

import numpy as np
import pytest
import tiny
import torch
from peft import LoraConfig

from hf_sslre import SSLREForRelationExtraction, SSLREProcessor, SSLRETrainer
from hf_sslre.inference.predictor import Predictor
from hf_sslre.selection.neighbours import nearest, unit_length

DEVICE = os.environ.get("SSLRE_TEST_DEVICE", "cuda")
ON_CPU = DEVICE == "cpu"
pytestmark = pytest.mark.skipif(not ON_CPU and not torch.cuda.is_available(), reason="no CUDA device")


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
    on_wait("error")
    try:
        trainer.training_step(model, step)
    finally:
        on_wait("default")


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
