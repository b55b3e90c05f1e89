import json
import os
import shutil

import pytest
import tiny
from mishaps import contents, write_lines

from hf_sslre import SSLREForRelationExtraction
from hf_sslre.cli.main import main, parse
from hf_sslre.files import claim_folder

ROWS = tiny.make_rows(40, noise=0.2)


@pytest.fixture
def train(tiny_encoder, tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that holds train.jsonl. Gives the exit code and the last line of standard error."""
    monkeypatch.chdir(tmp_path)
    write_lines("train.jsonl", ROWS)

    def run(options="", file="train.jsonl"):
        code = main(
            ["train", file, "--output", "model", "--encoder", tiny_encoder, "--max-steps", "2", *options.split()]
        )
        printed = capsys.readouterr()
        assert printed.out == ""
        return code, printed.err.rstrip().rpartition("\n")[2]

    return run


def stored(folder, name):
    return json.loads((folder / name).read_text())


def test_any_training_argument_is_an_option_with_dashes_or_underscores(train, tmp_path):
    options = "--learning_rate 1e-3 --weight-decay=0.05 --mixup false --per_device_train_batch_size=8 --seed 3"
    assert train(f"{options} --method paper --negative_label founded")[0] == 0
    settings = stored(tmp_path / "model", "training_summary.json")["settings"]
    wanted = {"learning_rate": 1e-3, "weight_decay": 0.05, "mixup": False, "per_device_train_batch_size": 8, "seed": 3}
    assert wanted.items() <= settings.items()
    config = SSLREForRelationExtraction.from_pretrained(tmp_path / "model").config
    assert (config.markers, config.negative_label) == ("inline", "founded")


@pytest.mark.parametrize(
    "line",
    [
        "--max-steps 5 --mixup false train.jsonl --output model",
        "--max_steps 5 --output model train.jsonl --mixup false",
        "--mixup=false --bf16 train.jsonl --output model --max-steps 5",
    ],
)
def test_settings_may_come_before_the_file(train, line):
    args = parse(["train", *line.split()])
    assert (args.train, args.max_steps, args.mixup, args.bf16) == ("train.jsonl", 5, False, "bf16" in line or None)


def test_eval_rows_are_scored_and_calibrate_and_unlabelled_rows_lose_their_labels(train, tmp_path, caplog):
    write_lines("clean.jsonl", tiny.make_rows(60, seed=1))
    write_lines("text.jsonl", [row | {"relation": "unknown"} for row in tiny.make_rows(7, seed=2)])
    assert train("--eval clean.jsonl --eval_steps 1 --unlabeled text.jsonl")[0] == 0
    assert "micro F1" in caplog.text
    assert stored(tmp_path / "model", "config.json")["threshold"] is not None
    summary = stored(tmp_path / "model", "training_summary.json")
    assert (summary["rows_without_label"], set(summary["relations"])) == (7, set(tiny.PHRASES))
    history = stored(tmp_path / "model/checkpoint-2", "trainer_state.json")["log_history"]
    assert [entry["step"] for entry in history if "eval_loss" in entry] == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--no-such 3", "unrecognized arguments: --no-such 3"),
        ("--learning-rate fast", "invalid float value: 'fast'"),
        ("--weak-dropout 2", "weak_dropout must be from 0 to 0.95"),
        ("--max-steps 0", "max_steps"),
        ("--auto-find-batch-size", "auto_find_batch_size is not supported"),
        ('--lr-scheduler-type cosine --lr-scheduler-kwargs {"cycles":1}', "lr_scheduler_kwargs does not suit"),
        ("--fsdp full_shard", "FSDP and DeepSpeed are not supported"),
        ("--eval-strategy epoch", "eval_dataset"),
        ("--eval train.jsonl --metric-for-best-model f1 --save-strategy no", "must be one of eval_loss"),
        ("--encoder ./nowhere", "there is no folder ./nowhere"),
        ("--encoder train.jsonl", "train.jsonl is a file and no model"),
        ("--eval absent.jsonl", "absent.jsonl"),
        ("--descriptions absent.json", "absent.json"),
        ("--negative-label none_such", "none_such"),
        ("--resume-from-checkpoint nowhere", "nowhere is no checkpoint"),
    ],
)
def test_a_wrong_option_gets_one_line_and_leaves_no_file(train, tmp_path, options, message):
    code, line = train(options)
    assert code == 1
    assert line.startswith("hf-sslre: error:")
    assert message in line
    assert not contents(tmp_path / "model", "**/*")


def test_a_failure_before_the_first_save_leaves_the_folder_free(train):
    assert train("--eval-on-start --save-strategy no")[0] == 1
    assert train()[0] == 0


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*ROWS[:2], ROWS[2] | {"t": {"name": "ben", "pos": [900, 903]}}], "3: field 't"),
        ([row | {"relation": "NA"} for row in ROWS], "field 'relation': the rows need at least two different labels"),
    ],
)
def test_a_wrong_row_is_named_before_anything_is_written(train, tmp_path, rows, message):
    code, line = train(file=write_lines("wrong.jsonl", rows))
    assert (code, "wrong.jsonl" in line) == (1, True)
    assert message in line
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("options", ["", "--resume"])
def test_a_folder_with_other_files_is_not_touched(train, tmp_path, options):
    (tmp_path / "model" / "checkpoint-500").mkdir(parents=True)
    (tmp_path / "model" / "README.md").write_text("mine")
    assert train(options) == (1, "hf-sslre: error: model is not empty: choose another folder, or give --overwrite")
    assert contents(tmp_path / "model", "**/*") == {"README.md": b"mine"}


def test_overwrite_replaces_a_run_and_keeps_the_owners_files(train, tmp_path):
    model = tmp_path / "model"
    assert train("--resume")[0] == 0
    assert "give --resume or --overwrite" in train()[1]
    assert "give --resume or --overwrite" in train("--resume-from-checkpoint elsewhere/checkpoint-2")[1]
    (model / "notes.txt").write_text("mine")
    (model / "README.md").write_text((model / "README.md").read_text() + "\nAsk the owner.\n")
    before = contents(model)
    assert "selection.jsonl" in before

    assert train("--overwrite --method supervised --max-steps 1")[0] == 0
    after = contents(model)
    assert after["model.safetensors"] != before["model.safetensors"]
    assert (after["notes.txt"], b"Ask the owner." in after["README.md"]) == (b"mine", True)
    assert "selection.jsonl" not in after
    assert [folder.name for folder in model.iterdir() if folder.is_dir()] == ["checkpoint-1"]


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "selection.jsonl"])
def test_overwrite_refuses_to_replace_a_file_of_the_users_before_training(train, tmp_path, name):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / name).write_text("{}")
    assert f"{name} would be replaced" in train("--overwrite")[1]
    assert contents(tmp_path / "model", "**/*") == {name: b"{}"}


def test_overwrite_keeps_the_users_code_and_checkpoints(train, tmp_path):
    own = {"errors.py": b"mine", "packing.py": b"mine", "checkpoint-2/weights": b"mine"}
    (tmp_path / "model/checkpoint-2").mkdir(parents=True)
    for name, content in own.items():
        (tmp_path / "model" / name).write_bytes(content)
    assert "checkpoint-2 would be replaced" in train("--overwrite")[1]
    assert train("--overwrite --max-steps 1")[0] == 0
    assert own.items() <= contents(tmp_path / "model", "**/*").items()


def test_a_second_run_into_the_same_folder_is_refused(train):
    with claim_folder("model"):
        assert "another run is writing model" in train("--overwrite")[1]
    assert train()[0] == 0


def test_a_negative_label_is_named_when_training_goes_on_from_a_model(train, tmp_path):
    assert train()[0] == 0
    assert train("--encoder model --output again --negative-label Founded")[0] == 0
    assert stored(tmp_path / "again", "config.json")["negative_label"] == "founded"


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
def test_a_cut_off_encoder_gets_one_line(train, tiny_encoder, tmp_path, name):
    os.truncate(shutil.copytree(tiny_encoder, tmp_path / "encoder") / name, 200)
    code, line = train("--encoder encoder")
    assert (code, name in line) == (1, True)
