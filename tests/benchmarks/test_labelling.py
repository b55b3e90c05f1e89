import json

import tiny

from benchmarks import labelling
from hf_sslre.data.writing import write_rows
from hf_sslre.selection.sources.entailment import Entailment


def test_a_student_learns_from_its_teacher_and_never_from_the_files_labels(tmp_path, easy_encoder, monkeypatch, capsys):
    def ask(self, questions):
        stated = {ways[0]: ways for ways in tiny.PHRASES.values()}
        return [
            0.98 if any(w in text for w in stated[claim.split(" ", 1)[1].rsplit(" ", 1)[0]]) else 0.02
            for text, claim in questions
        ]

    monkeypatch.setattr(Entailment, "_ask", ask)
    (task := tmp_path / "task").mkdir()
    rows = tiny.make_rows(300, noise=1.0)
    write_rows(rows, task / "train.jsonl")
    write_rows(tiny.make_rows(60, seed=1), task / "test.jsonl")
    (task / "train.gold.txt").write_text("".join(f"{row['gold']}\n" for row in rows))
    described = {label: f"{{head}} {phrase} {{tail}}." for label, (phrase, _) in tiny.PHRASES.items() if label != "NA"}
    (task / "descriptions.json").write_text(json.dumps(described))
    words = f"--tasks {tmp_path} --results {tmp_path}/results.jsonl --encoder {easy_encoder} --on task --seeds 1"
    settings = "entailment_model=stand-in learning_rate=1e-2 head_rate_factor=2 bf16=false use_cpu=true"
    assert labelling.main(f"{words} --systems teacher-raw teacher student --set {settings}".split()) == 0
    raw, teacher, student = map(json.loads, (tmp_path / "results.jsonl").read_text().splitlines())
    assert raw["micro_f1"] == teacher["micro_f1"] == student["labels_f1"] == 1 and student["micro_f1"] > 0.8
    assert student["student_speed"] > 0 and "| task | student | 1 |" in capsys.readouterr().out
