import tiny

from benchmarks import extraction
from hf_sslre.data.writing import write_rows


def test_it_trains_and_scores_every_route(tiny_encoder, tiny_tagger, finding_model, sample_rows, tmp_path, capsys):
    write_rows(sample_rows[:40], tmp_path / "task" / "train.jsonl")
    write_rows(tiny.make_rows(30, seed=1), tmp_path / "task" / "test.jsonl")
    common = ["--tasks", str(tmp_path), "--task", "task", "--ner", tiny_tagger]
    extraction.main(
        [*common, "--labels", "noisy", "--encoder", tiny_encoder, "--method", "supervised", "--epochs", "1"]
    )
    assert "kept no span head" in capsys.readouterr().out

    extraction.main([*common, "--model", finding_model])
    table = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[1:]]
    assert [cells[0] for cells in table] == ["| NER model", "| learned", "| learned, int8"]
    assert all(float(cells[3]) > 50 for cells in table)
