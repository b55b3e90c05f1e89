import json

from hf_sslre.cli.main import main


def test_the_demo_takes_the_whole_road_with_the_real_encoder(tmp_path, capsys):
    assert main(["demo", "--output", str(tmp_path)]) == 0
    shown = capsys.readouterr().out
    assert all(step in shown for step in ("1. Schema", "synthetic", "2. Label", "3. Audit", "4. Check", "5. Train"))
    assert shown.partition("6. Extract")[2].count(" | ") == 10
    assert (tmp_path / "audit" / "report.html").exists()

    assert main(["evaluate", str(tmp_path / "model"), str(tmp_path / "sample" / "test.jsonl"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["micro_f1"] > 0.6
    assert main(["demo", "--output", str(tmp_path)]) == 1
