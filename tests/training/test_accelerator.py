"""A whole run on a stand-in accelerator, which refuses mixed devices and counts each wait for the device."""

import runpy

import forked
import tiny
import torch
from transformers import TrainerCallback

from hf_sslre import SSLRETrainer


def run_on_stand_in(script, encoder, folder):
    device = runpy.run_path(script)
    waits = []

    class CountWaits(TrainerCallback):
        def on_step_begin(self, *_, **__):
            self.before = device["waits"].copy()

        def on_pre_optimizer_step(self, *_, **__):
            waits.append(dict(device["waits"] - self.before))

    with device["Mode"]():
        args = tiny.quick_arguments(folder, use_cpu=False, optim="adamw_torch", warmup_epochs=1, num_train_epochs=2)
        rows, text = tiny.make_rows(48, noise=0.2), tiny.make_rows(16, seed=2)
        trainer = SSLRETrainer(encoder, args, train_dataset=rows, unlabelled_dataset=text, callbacks=[CountWaits()])
        trainer.train()
        logits = trainer.predict(rows[:5]).predictions
    return {"device": trainer.model.device.type, "waits": waits, "finite": bool(torch.tensor(logits).isfinite().all())}


def test_a_whole_run_keeps_to_the_device_and_no_step_waits_for_it(shared_data, tiny_encoder, tmp_path):
    ended = forked.run(run_on_stand_in, str(shared_data.parent / "faults/pretend_device.py"), tiny_encoder, tmp_path)
    assert ended.code == 0, ended.err
    assert (ended.value["device"], ended.value["finite"]) == ("sim", True)
    assert len(ended.value["waits"]) >= 4
    assert not any(ended.value["waits"])
