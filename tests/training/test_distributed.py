"""Two real processes over gloo."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import forked
import mishaps
import numpy as np
import pytest
import tiny
import two_ranks
from mishaps import Mishap, contents
from transformers import AutoModelForSequenceClassification

from hf_sslre import SSLREError, SSLRETrainingArguments

CONFIGURATIONS = Path(__file__).parents[2] / "examples" / "accelerate"


def values_of(ended):
    assert [one.code for one in ended] == [0] * len(ended), "\n".join(one.err for one in ended)
    return [one.value for one in ended]


def machines(folder):
    """A working folder for each process. Neither sees what the other writes under a relative path."""
    for name in ("first", "second"):
        (folder / name).mkdir()
    return folder / "first", folder / "second"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Of one process, then of the first and the second of two."""
    new = tmp_path_factory.mktemp
    options = {"auto_class": AutoModelForSequenceClassification, "id2label": {0: "neutral", 1: "entailment"}}
    entailment = str(tiny.save_encoder(new("entailment"), **options))
    encoders = {family: str(tiny.save_encoder(new(family), family)) for family in tiny.FAMILIES}
    alone = forked.run(two_ranks.many_checks, encoders, entailment, new("alone"))
    return values_of([alone, *forked.run_ranks(two_ranks.many_checks, encoders, entailment, new("two"))])


@pytest.mark.parametrize("case", two_ranks.STEP_CASES)
def test_a_step_of_two_processes_has_the_gradients_of_one_on_the_doubled_batch(results, case):
    alone, first, second = (result["steps"][case] for result in results)
    assert (alone["world"], first["world"], second["world"]) == (1, 2, 2)
    np.testing.assert_equal(first["gradients"], second["gradients"])
    assert max(abs(values).max() for values in alone["gradients"].values()) > 1e-2
    for name, values in alone["gradients"].items():
        np.testing.assert_allclose(first["gradients"][name], values, rtol=1e-3, atol=2e-5, err_msg=name)
    assert first["log"] == pytest.approx(alone["log"], rel=1e-3)


def test_the_cases_accept_the_pseudo_labels_that_they_claim_to(results):
    accepted = {case: step["log"].get("pseudo_accepted") for case, step in results[1]["steps"].items()}
    assert accepted["even shards"] == accepted["a rank without unlabelled rows"] == 1
    assert accepted["a rank without an accepted pseudo label"] == 0.5
    assert accepted["no accepted pseudo label"] == 0


def test_all_processes_hold_the_same_evidence_split_curriculum_and_scores(results):
    np.testing.assert_equal(results[1]["run"], results[2]["run"])


def test_a_whole_run_with_descriptions_equals_that_of_one_process(results):
    alone, shared = results[0]["run"], results[1]["run"]
    assert (alone["curriculum"] < len(tiny.PHRASES)).any()
    assert np.isfinite(alone["evidence"]["scores/entailment"]).any()
    for name in ("targets", "curriculum"):
        np.testing.assert_array_equal(shared[name], alone[name])
    for name in ("scores/entailment", "scores/neighbours", "noise_score"):
        np.testing.assert_allclose(shared["evidence"][name], alone["evidence"][name], atol=1e-3)
    for name in ("logits", "one row"):
        np.testing.assert_allclose(shared[name], alone[name], atol=1e-3)
    assert shared["scores"] == pytest.approx(alone["scores"], abs=1e-3)


@pytest.mark.parametrize("accumulated", [1, 2])
def test_activation_checkpointing_keeps_the_gradients_under_both_dropout_rates(tiny_encoder, tmp_path, accumulated):
    def gradients(**settings):
        settings = {"weak_dropout": 0.1, "strong_dropout": 0.4, "gradient_accumulation_steps": accumulated} | settings
        return two_ranks.one_step(tiny_encoder, tmp_path, 8, 16, 16, settings)["gradients"]

    stored, recomputed, other_rate = (
        gradients(),
        gradients(gradient_checkpointing=True),
        gradients(strong_dropout=0.1),
    )
    for name, values in stored.items():
        np.testing.assert_allclose(recomputed[name], values, atol=1e-6, err_msg=name)
    assert max(abs(other_rate[name] - values).max() for name, values in stored.items()) > 1e-2


@pytest.fixture(scope="module")
def separate(tiny_encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("separate")
    rows = mishaps.write_lines(folder / "rows.jsonl", two_ranks.ROWS[:45])
    cwds = machines(folder)
    ended = forked.run_ranks(two_ranks.separate_checks, tiny_encoder, rows, cwds=cwds)
    return cwds, ended, values_of(ended)


def test_only_the_first_process_writes_and_prints_an_audit(separate):
    (first, second), ended, values = separate
    assert [(value["audited"], value["world"]) for value in values] == [(0, 2)] * 2
    assert len((first / "audit" / "scores.jsonl").read_text().splitlines()) == 45
    assert [bool(one.out) for one in ended] == [True, False]
    assert not list(second.iterdir())


def test_other_rows_on_one_machine_and_any_error_of_the_first_process_stop_both(separate):
    first, second = (value["errors"] for value in separate[2])
    assert first[0] == second[0] == "processes 0 and 1 differ in rows: give all the same files and settings"
    assert (first[1], second[1]) == ("'key'", "process 0 failed: KeyError: 'key'")


def test_the_best_model_reaches_a_process_that_cannot_see_its_checkpoint(separate):
    (first, _), _, values = separate
    assert values[0]["best"] == values[1]["best"]
    assert contents(first / "model", "*.safetensors") == contents(first / "model/checkpoint-1", "model.safetensors")


@pytest.fixture(scope="module")
def words(tiny_encoder, tmp_path_factory):
    command = mishaps.train_command(tmp_path_factory.mktemp("rows"), tiny_encoder)
    return [*command, "--per-device-train-batch-size", "8", "--output", "model"]


@pytest.fixture(scope="module")
def unbroken(words, tmp_path_factory):
    cwds = machines(tmp_path_factory.mktemp("unbroken"))
    values_of(forked.run_ranks(mishaps.command, words, cwds=cwds))
    return cwds[0] / "model"


def test_after_ctrl_c_and_dead_processes_separate_machines_resume_to_the_same_bytes(words, unbroken, tmp_path):
    def attempt(mishap):
        return forked.run_ranks(mishaps.command, [*words, "--resume"], None, mishap, cwds=cwds)

    cwds = machines(tmp_path)
    interrupted = attempt(Mishap("warm-up", 1, signal.SIGINT, rank=1))
    assert [(one.code, "interrupted and saved" in one.last_line) for one in interrupted] == [(130, True)] * 2
    for mishap in (Mishap("training", 2, rank=1), Mishap("re-selection", 0, rank=0)):
        ended = attempt(mishap)
        dead, alive = ended[mishap.rank], ended[1 - mishap.rank]
        assert (dead.code, alive.code) == (-signal.SIGKILL, 1)
        assert "lost contact with another process" in alive.last_line
    full = attempt(Mishap("final save", 0, largest_file=100_000))
    assert [(one.code, "cannot write model" in one.last_line) for one in full] == [(1, True)] * 2
    first, second = ended = attempt(None)
    values_of(ended)
    assert contents(cwds[0] / "model") == contents(unbroken)
    assert "Resuming from model/checkpoint-" in first.err
    assert (second.out, second.err, list(cwds[1].iterdir())) == ("", "", [])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_command_leaves_no_thread_that_could_abort_its_exit(words, tmp_path):
    assert values_of(forked.run_ranks(two_ranks.gloo_threads_after, words, cwds=[tmp_path] * 2)) == [[], []]


def test_a_full_disk_of_the_first_process_stops_both_at_a_checkpoint(words, tmp_path):
    ended = forked.run_ranks(
        mishaps.command, words, None, Mishap("warm-up", 1, largest_file=100_000), cwds=[tmp_path] * 2
    )
    assert [(one.code, "cannot write model/_warm-up/" in one.last_line) for one in ended] == [(1, True)] * 2


@pytest.mark.parametrize(
    "launcher",
    [
        ["torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1", "--master-port"],
        ["accelerate.commands.launch", "--config_file", CONFIGURATIONS / "one-node.yaml", "--main_process_port"],
    ],
    ids=["torchrun", "accelerate"],
)
def test_the_launchers_give_the_same_model(words, unbroken, tmp_path, launcher):
    command = [sys.executable, "-m", *launcher, str(forked.free_port()), "-m", "hf_sslre", *words]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600)
    assert (ended.returncode, ended.stdout) == (0, ""), ended.stderr
    assert ended.stderr.count("Saved the model") == 1
    assert "find_unused_parameters" not in ended.stderr
    assert json.loads((tmp_path / "model" / "training_summary.json").read_text())["settings"]["world_size"] == 2
    assert contents(tmp_path / "model") == contents(unbroken)


@pytest.mark.parametrize("variable", ["ACCELERATE_USE_FSDP", "ACCELERATE_USE_DEEPSPEED"])
def test_sharding_that_accelerate_asks_for_is_refused(monkeypatch, variable):
    monkeypatch.setenv(variable, "true")
    with pytest.raises(SSLREError, match="FSDP and DeepSpeed are not supported"):
        SSLRETrainingArguments("unused")
