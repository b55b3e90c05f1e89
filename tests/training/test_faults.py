"""Kills, Ctrl-C, full disks and damaged checkpoints. SSLRE_KILLS=20 asks for more kills than the usual one a stage."""

import json
import os
import random
import shutil
import signal
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import forked
import mishaps
import pytest
import tiny
from mishaps import STAGES, Mishap, contents, read_diary

from hf_sslre import SSLREForRelationExtraction, SSLRETrainer
from hf_sslre.cli.main import main
from hf_sslre.errors import SSLREError
from hf_sslre.training.checkpoints import MANIFEST, find_checkpoint, list_checkpoints, rotate_checkpoints
from hf_sslre.training.record import replace_model

KILLS = int(os.environ.get("SSLRE_KILLS", len(STAGES)))


class Unbroken(NamedTuple):
    words: list[str]
    folder: Path
    diary: list[tuple[str, str]]

    def moments(self, stage):
        return sum(found == stage for _, found in self.diary)

    def into(self, output, *more, diary=None, mishap=None):
        return forked.run(mishaps.command, [*self.words, "--output", output, *more], diary, mishap)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, tiny_encoder):
    folder = tmp_path_factory.mktemp("unbroken")
    run = Unbroken(mishaps.train_command(folder, tiny_encoder), folder / "model", [])
    ended = run.into(run.folder, diary=folder / "diary")
    assert (ended.code, ended.out) == (0, ""), ended.err
    return run._replace(diary=read_diary(folder / "diary"))


@pytest.fixture
def finished(unbroken, tmp_path):
    """A copy of the unbroken run's folder."""
    return shutil.copytree(unbroken.folder, tmp_path / "model")


def last_checkpoint(output):
    return list_checkpoints(output)[-1]


def steps(diary):
    return Counter(kind for kind, _ in diary)["step"]


def refusal(capsys, words):
    assert main([str(word) for word in words]) == 1
    return capsys.readouterr().err.splitlines()[-1]


def assert_resumes_to_the_same_model(unbroken, output, *more, diary=None):
    resumed = unbroken.into(output, "--resume", *more, diary=diary)
    assert resumed.code == 0, resumed.err
    assert contents(output) == contents(unbroken.folder)
    assert not list(output.glob("_*"))


def test_a_finished_run_leaves_the_model_and_its_last_checkpoints_only(unbroken):
    assert all(map(unbroken.moments, STAGES))
    (folder,) = filter(Path.is_dir, unbroken.folder.iterdir())
    assert folder == last_checkpoint(unbroken.folder)
    assert len({file.stat().st_mode for file in unbroken.folder.rglob("*") if file.is_file()}) == 1


@pytest.mark.parametrize("number", range(KILLS))
def test_after_a_kill_resume_repeats_no_stage_and_gives_the_same_bytes(unbroken, tmp_path, number):
    stage = list(STAGES)[number % len(STAGES)]
    mishap = Mishap(stage, random.Random(number).randrange(unbroken.moments(stage)))
    output = tmp_path / "model"
    assert unbroken.into(output, diary=tmp_path / "before", mishap=mishap).code == -signal.SIGKILL
    if (output / "config.json").exists():
        assert contents(output) == contents(unbroken.folder)

    assert_resumes_to_the_same_model(unbroken, output, diary=tmp_path / "after")
    before, after = read_diary(tmp_path / "before"), read_diary(tmp_path / "after")
    assert 0 <= steps(before) + steps(after) - steps(unbroken.diary) <= mishaps.SAVE_STEPS
    for earlier, later in [("warm-up", "judging"), ("judging", "training"), ("re-selection", "final save")]:
        if any(kind == "pass" and found == later for kind, found in before) or stage == later:
            assert ("pass", earlier) not in after


def test_the_papers_method_with_accumulation_resumes_within_the_warm_up_and_an_epoch(unbroken, tmp_path):
    more = ["--method", "paper", "--gradient-accumulation-steps", "2", "--save-steps", "1"]
    assert unbroken.into(tmp_path / "whole/model", *more).code == 0
    for mishap in (Mishap("warm-up", 9), Mishap("training", 12), None):
        ended = unbroken.into(tmp_path / "model", *more, "--resume", mishap=mishap)
        assert ended.code == (-signal.SIGKILL if mishap else 0), ended.err
    assert ended.err.count("Resuming from") == 1
    assert contents(tmp_path / "model") == contents(tmp_path / "whole/model")


@pytest.mark.parametrize(("stage", "moment"), [("warm-up", 4), ("re-selection", 0)])
def test_ctrl_c_saves_at_once_even_if_nothing_else_is_saved(unbroken, tmp_path, stage, moment):
    output, mishap = tmp_path / "model", Mishap(stage, moment, signal.SIGINT)
    ended = unbroken.into(output, "--save-strategy", "no", diary=tmp_path / "before", mishap=mishap)
    assert ended.code == 130
    assert ended.last_line.startswith("hf-sslre: interrupted and saved at step")
    assert_resumes_to_the_same_model(unbroken, output, "--save-strategy", "no", diary=tmp_path / "after")
    assert steps(read_diary(tmp_path / "before") + read_diary(tmp_path / "after")) == steps(unbroken.diary)


def test_with_jit_checkpoints_sigterm_saves_and_stops_even_the_warm_up(unbroken, tmp_path):
    ended = unbroken.into(tmp_path, "--enable-jit-checkpoint", mishap=Mishap("warm-up", 4, signal.SIGTERM))
    assert ended.code == 130
    assert f"saved at step {last_checkpoint(tmp_path / '_warm-up').name.partition('-')[2]}:" in ended.last_line


def test_ctrl_c_during_the_last_save_of_the_warm_up_is_not_lost(unbroken, tmp_path):
    ended = unbroken.into(tmp_path, "--save-steps", "500", mishap=Mishap("saving", 3, signal.SIGINT))
    assert (ended.code, ended.last_line) == (130, "hf-sslre: interrupted")
    assert last_checkpoint(tmp_path / "_warm-up")


@pytest.mark.parametrize("largest_file", [100_000, 200_000], ids=["weights", "optimizer"])
def test_a_full_disk_leaves_the_last_checkpoint(unbroken, tmp_path, largest_file):
    ended = unbroken.into(tmp_path, mishap=Mishap("re-selection", 0, largest_file=largest_file))
    assert ended.code == 1
    assert ended.last_line.startswith(f"hf-sslre: error: cannot write {tmp_path}/checkpoint-")
    assert list(tmp_path.iterdir()) == [last_checkpoint(tmp_path)]
    assert find_checkpoint(tmp_path, True).arrays


@pytest.mark.parametrize(
    "mishap",
    [Mishap("final save", 0, largest_file=100_000), Mishap("final save", 12), Mishap("training", 12)],
    ids=["full disk", "kill while saving", "kill while training"],
)
def test_overwrite_keeps_the_old_model_until_the_new_one_is_whole(unbroken, finished, mishap):
    ended = unbroken.into(finished, "--overwrite", "--seed", "7", "--method", "supervised", mishap=mishap)
    if mishap.largest_file:
        assert (
            ended.last_line
            == f"hf-sslre: error: cannot write {finished} (File too large); what was saved before is whole"
        )
    assert ended.code != 0
    assert contents(finished) == contents(unbroken.folder)


def test_a_model_that_is_half_replaced_does_not_load(tmp_path, monkeypatch):
    def write(version):
        return lambda to: [(to / name).write_text(version) for name in ("a", "config.json", "model")]

    def replace(source, target):
        Path.rename(source, target)
        seen.append(contents(tmp_path))

    seen = []
    replace_model(tmp_path, write('{"model_type": "sslre"}'))
    monkeypatch.setattr(Path, "replace", replace)
    replace_model(tmp_path, write("new"))
    assert ["config.json" in files for files in seen] == [False, False, True]
    assert set(seen[-1].values()) == {b"new"}


@pytest.mark.parametrize("name", ["model.safetensors", "optimizer.pt", MANIFEST])
def test_a_cut_off_checkpoint_is_named_and_nothing_changes(unbroken, finished, capsys, name):
    file = last_checkpoint(finished) / name
    os.truncate(file, 100)
    before = contents(finished, "**/*")
    assert f"{file} is cut off" in refusal(capsys, [*unbroken.words, "--output", finished, "--resume"])
    assert contents(finished, "**/*") == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["--learning-rate", "1e-3"], "learning_rate was 0.005, not 0.001"),
        (["--mixup", "false"], "mixup was True, not False"),
        (["--unlabelled", "clean.jsonl"], "the rows have changed"),
    ],
)
def test_resuming_with_other_rows_or_settings_is_refused(unbroken, finished, capsys, monkeypatch, change, message):
    monkeypatch.chdir(unbroken.folder.parent)
    assert message in refusal(capsys, [*unbroken.words, "--output", finished, "--resume", *change])
    assert contents(finished, "**/*") == contents(unbroken.folder, "**/*")


def test_a_checkpoint_of_a_newer_format_is_refused_by_name(unbroken, finished, capsys):
    (last_checkpoint(finished) / MANIFEST).write_text(json.dumps({"format_version": 99}))
    line = refusal(capsys, [*unbroken.words, "--output", finished, "--resume"])
    assert f"{last_checkpoint(finished)}, has format version 99" in line


def test_a_checkpoint_without_its_optimizer_is_not_resumed(tiny_encoder, sample_rows, tmp_path):
    args = tiny.quick_arguments(tmp_path, method="supervised", max_steps=1, save_strategy="steps", save_only_model=True)
    trainer = SSLRETrainer(tiny_encoder, args, train_dataset=sample_rows[:32])
    trainer.train()
    assert SSLREForRelationExtraction.from_pretrained(tmp_path / "checkpoint-1")
    with pytest.raises(SSLREError, match="save_only_model"):
        trainer.train(resume_from_checkpoint=True)


def test_an_unwritable_folder_is_refused_before_training(unbroken, tmp_path, capsys):
    (tmp_path / "locked").mkdir(0o500)
    (tmp_path / "file").touch()
    # Permissions do not stop the superuser.
    output = tmp_path / ("locked" if os.geteuid() else "file") / "model"
    assert f"cannot write in {output}" in refusal(capsys, [*unbroken.words, "--output", output])


@pytest.mark.parametrize(
    ("newest", "limit", "best", "kept"),
    [(30, 2, None, [20, 30]), (30, 2, 10, [10, 30]), (30, 1, 10, [10, 30]), (20, 2, None, [10, 20])],
)
def test_eviction_spares_the_newest_the_best_and_what_is_not_ours(tmp_path, newest, limit, best, kept):
    for step in (10, 20, 30, 99):
        (tmp_path / f"checkpoint-{step}").mkdir()
    for step in (10, 20, 30):
        (tmp_path / f"checkpoint-{step}" / MANIFEST).touch()
    rotate_checkpoints(tmp_path / f"checkpoint-{newest}", limit, best and str(tmp_path / f"checkpoint-{best}"))
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"checkpoint-{step}" for step in (*kept, 99)]
    assert last_checkpoint(tmp_path).name == f"checkpoint-{kept[-1]}"
