"""Start from no labels: the teacher labels a task's training rows, and a student is trained on them.

python -m benchmarks.labelling --on conll04-kb --systems teacher student --seeds 42

teacher-raw   on the test rows, the best entailed relation if its probability is 0.5 or more
teacher       `label` on the test rows
student       `label` on the training rows, then `train`; both are also timed on the same test rows
checked-100   the same, with the 100 rows that the audit chooses answered by the true labels
true-labels   supervised training on the true labels
"""

import sys
import time
from collections.abc import Callable, Sequence

from benchmarks import systems
from benchmarks.grid import CPU_COLUMN, Record, Trial, add_run_options, markdown, results_parser, run_grid, table_lines
from benchmarks.tasks import UNKNOWN
from hf_sslre import label_rows
from hf_sslre.data.descriptions import without_negative
from hf_sslre.data.rows import Row, labels_of
from hf_sslre.metrics.scoring import score_logits
from hf_sslre.metrics.sentence import score_sentences
from hf_sslre.selection.sources.entailment import DEFAULT_ENTAILMENT_MODEL, Entailment

RESULTS = "runs/labelling.jsonl"
STUDENTS = {"student": "sslre", "checked-100": "sslre-checked-100", "true-labels": "true-labels"}
SYSTEMS = ["teacher-raw", "teacher", *STUDENTS]
SCORES = {"micro F1": "micro_f1", "precision": "micro_precision", "recall": "micro_recall"}
FURTHER = {
    "F1 of the training labels": ("labels_f1", 100, 1),
    "teacher's pairs a second": ("teacher_speed", 1, 0),
    "student's pairs a second": ("student_speed", 1, 0),
}


class UncachedEntailment(Entailment):
    def _read(self, keys: list[bytes]) -> dict[bytes, float]:
        return {}


def unlabelled(rows: list[Row]) -> list[Row]:
    return [{name: row[name] for name in ("text", "h", "t")} for row in rows]


def raw_labels(entailment: Entailment, rows: list[Row], negative: str) -> list[str]:
    scores, labels = entailment.every_relation(rows), list(entailment.schema)
    return [labels[own.argmax()] if own.max() >= 0.5 else negative for own in scores]


def pairs_a_second(run: Callable[[list[Row]], object], rows: list[Row]) -> float:
    run(rows[:8])  # Loads the model.
    start = time.perf_counter()
    run(rows)
    return len(rows) / (time.perf_counter() - start)


def measure(trial: Trial) -> Record:
    task, model = trial.open_task(), dict(trial.args.set).get("entailment_model", DEFAULT_ENTAILMENT_MODEL)
    test, (schema, negative) = task.rows("test"), without_negative(task.descriptions(), None)
    figures: Record = dict.fromkeys(field for field, _, _ in [*FURTHER.values(), *CPU_COLUMN.values()])

    def labelled(rows: list[Row]) -> list[Row]:
        return label_rows(unlabelled(rows), schema, entailment_model=model)

    if trial.system not in STUDENTS:
        if trial.system == "teacher":
            predicted = [labels_of(row)[0] for row in labelled(test)]
        else:
            predicted = raw_labels(Entailment(schema, model), test, negative)
        scores = score_sentences(predicted, [labels_of(row) for row in test], negative)
        return figures | {field: scores[field] for field in SCORES.values()}

    system = STUDENTS[trial.system]
    rows = task.true_rows() if system == "true-labels" else labelled(task.rows("train"))
    with trial.timed(rows) as run:
        trainer = systems.train(system, run, None, systems.checked_for(system, task, run))
    scores = score_logits(test, trainer.logits_for(test, "Evaluation"), trainer.model.config)
    if trial.system == "student":
        known = [(labels_of(row)[0], [true]) for row, true in zip(rows, task.gold(), strict=True) if true != UNKNOWN]
        figures["labels_f1"] = score_sentences(*zip(*known, strict=True), negative)["micro_f1"]
        timed, teacher = test[: trial.args.timed_rows], UncachedEntailment(schema, model, trainer.args.device, False)
        figures["teacher_speed"] = pairs_a_second(teacher.every_relation, timed)
        figures["student_speed"] = pairs_a_second(lambda rows: trainer.logits_for(rows, "Timing"), timed)
    return figures | {field: scores[field] for field in SCORES.values()} | {"cpu_seconds": trial.record["cpu_seconds"]}


def main(argv: Sequence[str] | None = None) -> int:
    parser = results_parser(__doc__, RESULTS)
    parser.add_argument(
        "--on", nargs="+", default=["conll04-kb", "crowdtruth-worker"], metavar="TASK", help="default: %(default)s"
    )
    parser.add_argument("--timed-rows", type=int, default=500, metavar="N", help="default: %(default)s")
    add_run_options(parser, SYSTEMS, default=SYSTEMS, seeds=[42, 43, 44])
    args = parser.parse_args(argv)
    status = run_grid(args, args.on, measure)
    columns = {heading: (field, 100, 1) for heading, field in SCORES.items()}
    print(markdown(table_lines(args, args.on, {**columns, **FURTHER, **CPU_COLUMN})))
    return status


if __name__ == "__main__":
    sys.exit(main())
