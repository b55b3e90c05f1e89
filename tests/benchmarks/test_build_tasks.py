import os
from pathlib import Path

import pytest

from benchmarks import build_tasks
from benchmarks.tasks import Task


@pytest.mark.skipif("SSLRE_DATA" not in os.environ, reason="SSLRE_DATA names no folder of public data")
def test_the_sources_give_the_known_tasks_and_none_is_overwritten(tmp_path, capsys):
    words = ["--sources", os.environ["SSLRE_DATA"], "--output", str(tmp_path)]
    assert build_tasks.main(words) == 0
    assert {file.relative_to(tmp_path) for file in tmp_path.glob("*/*")} == set(
        map(Path, build_tasks.CHECKSUMS["built"])
    )
    _, known, wrong = Task(tmp_path / "conll04-kb").audited()
    assert (len(known), wrong.sum()) == (11_998, 546)
    assert build_tasks.main([*words, "--on", "chemprot"]) == 1
    assert "exists" in capsys.readouterr().err


@pytest.mark.parametrize(("content", "fault"), [(None, "is missing"), ("[]", "has another checksum")])
def test_a_wrong_source_is_named_with_where_to_get_it(content, fault, tmp_path, capsys):
    (tmp_path / "conll04").mkdir()
    if content:
        (tmp_path / "conll04/train_triples.json").write_text(content)
    assert build_tasks.main(["--sources", str(tmp_path), "--output", str(tmp_path / "out"), "--on", "conll04-kb"]) == 1
    assert f"train_triples.json {fault}: take data/CONLL04/" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
