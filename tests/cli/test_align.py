import json

from hf_sslre.cli.main import main


def test_rows_and_counts(tmp_path, capsys, caplog):
    (tmp_path / "corpus.txt").write_text("ADA left Rome. Bram slept.")
    (tmp_path / "kb.csv").write_text("Wer,Was,Wo\nAda,born_in,Rome\nBram,works_for,Velora\n")
    columns = [word for pair in ("head=Wer", "relation=Was", "tail=Wo") for word in ("--column", pair)]
    assert main(["align", str(tmp_path / "corpus.txt"), str(tmp_path / "kb.csv"), "--ignore-case", *columns]) == 0
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(row["h"]["id"], row["relation"]) for row in rows] == [("Ada", "born_in"), ("Rome", "NA")]
    assert caplog.messages[-1].split()[-6:] == ["1", "born_in", "1", "NA", "0", "works_for"]
