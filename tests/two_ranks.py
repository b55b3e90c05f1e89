"""What the distributed tests run in each process. With no launcher's environment, it is the run to compare with."""

import hashlib
import os
from pathlib import Path

import tiny
import torch
from huggingface_hub import constants
from transformers import TrainerCallback

from hf_sslre import SSLREError, SSLREForRelationExtraction, SSLREProcessor, SSLRETrainer
from hf_sslre.cli.main import main
from hf_sslre.distributed import broadcast_result, rank_and_size

DESCRIPTIONS = {"born_in": "{head} was born in {tail}.", "founded": "{head} founded {tail}."}
ROWS = list({row["text"]: row for row in tiny.make_rows(120, noise=0.2)}.values())
CLEAN = tiny.make_rows(121, seed=1)
# Rows in the global batch, then the labelled rows, the unlabelled ones and other settings.
STEP_CASES = {
    "even shards": (16, 16, 16, {}),
    "uneven shards": (16, 15, 5, {}),
    "a rank without rows": (2, 1, 0, {}),
    "a rank without unlabelled rows": (8, 8, 1, {}),
    "no accepted pseudo label": (8, 8, 8, {"confidence": 1.0}),
    "a rank without an accepted pseudo label": (8, 8, 2, {"confidence": "between"}),
    "two views and inline markers": (8, 8, 8, {"labelled_views": 2, "markers": "inline", "mixup": False}),
    **{family: (8, 7, 3, {"freeze_word_embeddings": False}) for family in tiny.FAMILIES[1:]},
    "accumulation and activation checkpointing": (
        *(8, 15, 15),
        {"gradient_accumulation_steps": 2, "gradient_checkpointing": True},
    ),
}


class Gradients(TrainerCallback):
    def on_pre_optimizer_step(self, args, state, control, model, **_):
        trained = {name: values for name, values in model.named_parameters() if values.requires_grad}
        self.last = {name: values.grad.numpy().copy() for name, values in trained.items()}


def one_step(encoder, folder, batch, labelled, unlabelled, settings):
    """The gradients of the first step, with every loss term at work and no dropout."""
    settings = dict(settings)
    plain = {"weak_dropout": 0.0, "strong_dropout": 0.0, "max_grad_norm": 0.0, "pseudo_ramp": 0.0, "max_steps": 1}
    plain |= {"confidence": 0.2, "curriculum": False, "logging_steps": 1}
    size = batch // int(os.environ.get("WORLD_SIZE", 1))
    gradients = Gradients()
    torch.manual_seed(0)
    model = SSLREForRelationExtraction.from_encoder(encoder, list(tiny.PHRASES))
    text = ROWS[labelled : labelled + unlabelled]
    if settings.get("confidence") == "between":
        logits = model(**SSLREProcessor.from_pretrained(encoder)(text)).logits
        settings["confidence"] = logits.softmax(dim=1).amax(dim=1).mean().item()
    trainer = SSLRETrainer(
        model,
        tiny.quick_arguments(folder, per_device_train_batch_size=size, selection="none", **plain | settings),
        train_dataset=ROWS[:labelled],
        unlabelled_dataset=text,
        callbacks=[gradients],
    )
    trainer.train()
    return {"gradients": gradients.last, "log": trainer.state.log_history[0], "world": rank_and_size()[1]}


def whole_run(encoder, entailment, folder):
    settings = {"entailment_model": entailment, "weak_dropout": 0.0, "strong_dropout": 0.0, "confidence": 0.3}
    settings |= {"warmup_epochs": 1, "num_train_epochs": 2, "optim": "sgd", "learning_rate": 0.05}
    settings |= {"per_device_train_batch_size": 16 // int(os.environ.get("WORLD_SIZE", 1))}
    trainer = SSLRETrainer(
        encoder,
        tiny.quick_arguments(folder, **settings),
        train_dataset=ROWS[:61],
        unlabelled_dataset=ROWS[61:80],
        eval_dataset=CLEAN,
        descriptions=DESCRIPTIONS,
    )
    trainer.train()
    return {
        "evidence": trainer.evidence.arrays(),
        "targets": trainer.batches.split.targets,
        "curriculum": trainer.objective.curriculum.latest.numpy(),
        "logits": trainer.predict(CLEAN).predictions,
        "one row": trainer.predict(CLEAN[:1]).predictions,
        "scores": {name: value for name, value in trainer.evaluate().items() if name.endswith(("f1", "loss"))},
    }


def many_checks(encoders, entailment, folder):
    folder = Path(folder)
    constants.HF_ASSETS_CACHE = str(folder / "assets")  # Or one run would read the other's answers.
    encoder = encoders["bert"]
    steps = {name: one_step(encoders.get(name, encoder), folder / "step", *case) for name, case in STEP_CASES.items()}
    return {"steps": steps, "run": whole_run(encoder, entailment, folder / "run")}


def faults(encoder):
    """Each error, as this process sees it. The processes must stay in step through all of them."""

    def differing_rows():
        args = tiny.quick_arguments("model")
        SSLRETrainer(encoder, args, train_dataset=ROWS[int(os.environ["RANK"]) : 40]).train()

    errors = []
    for work in (differing_rows, lambda: broadcast_result(lambda: {}["key"])):
        try:
            work()
        except (SSLREError, KeyError) as error:
            errors.append(str(error))
    return errors


def best_model(encoder):
    """The first of three epochs scores best, and only the first process can see its checkpoint."""
    settings = {"method": "supervised", "eval_strategy": "epoch", "save_strategy": "epoch", "calibrate": False}
    settings |= {"load_best_model_at_end": True, "metric_for_best_model": "falling"}
    falling = iter(range(9, 0, -1))
    trainer = SSLRETrainer(
        encoder,
        tiny.quick_arguments("model", **settings),
        train_dataset=ROWS[:32],
        eval_dataset=CLEAN,
        compute_metrics=lambda _: {"falling": next(falling)},
    )
    trainer.train()
    trainer.save_model()
    weights = torch.nn.utils.parameters_to_vector(trainer.model.parameters())
    return hashlib.sha256(weights.detach().numpy().tobytes()).hexdigest()


def separate_checks(encoder, rows_file):
    checks = {"errors": faults(encoder), "best": best_model(encoder), "world": rank_and_size()[1]}
    return checks | {"audited": main(["audit", rows_file, "--encoder", encoder, "--output", "audit"])}


def gloo_threads_after(words):
    assert main([str(word) for word in words]) == 0
    names = [file.read_text() for file in Path("/proc/self/task").glob("*/comm")]
    return [name for name in names if "gloo" in name]
