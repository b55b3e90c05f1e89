"""The speed scripts run and report every row. Nothing here depends on how long they take."""

from benchmarks import commands, scale, speed
from hf_sslre.data.writing import write_rows


def test_speed_reports_each_work(tiny_encoder, sample_rows, tmp_path, capsys):
    write_rows(sample_rows, tmp_path / "nyt" / "train.jsonl")
    options = ["--only", "nyt", "--encoder", tiny_encoder, "--rows", "60", "--works", *speed.WORKS]
    speed.main(["--tasks", str(tmp_path), *options])
    printed = capsys.readouterr().out
    assert (printed.count("| nyt |"), printed.count("plain runs"), printed.count("from start to exit")) == (7, 1, 1)


def test_scale_finds_the_exact_neighbours_of_a_small_set(capsys):
    scale.main(["neighbours", "--rows", "2000"])
    assert "recall 1.000" in capsys.readouterr().out


def test_commands_are_timed_at_each_size(capsys):
    commands.main(["--rows", "50", "2000", "--only", "convert", "align"])
    assert capsys.readouterr().out.count(" MB |") == 4
