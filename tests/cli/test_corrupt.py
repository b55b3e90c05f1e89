import json

from data.layouts import ROWS, json_lines

from hf_sslre.cli.main import main


def test_half_the_labels_change(tmp_path, capsys):
    (tmp_path / "rows").write_text(json_lines(ROWS * 5), encoding="utf-8")
    assert main(["corrupt", str(tmp_path / "rows"), "--rate", "0.5", "--kind", "class"]) == 0
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert sum(noisy["relation"] != clean["relation"] for noisy, clean in zip(rows, ROWS * 5, strict=True)) == 5
