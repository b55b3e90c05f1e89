import json

from data.layouts import FACTS, ROWS, json_lines, row

from hf_sslre.cli.main import main


def test_counts(tmp_path, capsys):
    text, head, tail, _ = FACTS[0]
    rows = [*ROWS, ROWS[0], row(text, head, tail, "lives_in"), row(text, tail, head, "NA"), row(*FACTS[1][:3])]
    (tmp_path / "rows").write_text(json_lines(rows), encoding="utf-8")
    assert main(["summary", str(tmp_path / "rows"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {
        "rows": 6,
        "unlabelled_rows": 1,
        "duplicate_rows": 1,
        "sentences": 2,
        "entity_pairs": 3,
        "mean_pairs_in_sentence": 1.5,
        "max_pairs_in_sentence": 2,
        "pairs_with_several_labels": 1,
        "longest_text": 54,
        "negative_label": "NA",
        "labels": {"born_in": 2, "works_for": 1, "lives_in": 1, "NA": 1},
    }
    assert main(["summary", str(tmp_path / "rows")]) == 0
    assert "1   16.7%  NA (negative)" in capsys.readouterr().out
