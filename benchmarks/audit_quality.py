"""How well do the audit and cleanlab find the wrong labels of each task? Runs that have finished are not repeated.

python -m benchmarks.audit_quality --on nyt chemprot --systems sslre-descriptions cleanlab-frozen

`true-labels` audits the rows with their true labels, so every flag is a false alarm.
"""

import sys
from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.grid import CPU_COLUMN, Record, Trial, add_run_options, markdown, results_parser, run_grid, table_lines
from benchmarks.peers.confident_learning import SOURCES, label_issues
from benchmarks.systems import descriptions_for
from benchmarks.tasks import SUITE
from hf_sslre.audit.judging import judge_labels
from hf_sslre.metrics.sentence import precision_recall_f1

COLUMNS = {
    "ROC-AUC": ("auc", 1, 3),
    "precision": ("precision", 1, 3),
    "recall": ("recall", 1, 3),
    "% flagged": ("flagged", 100, 1),
    "% wrong": ("wrong", 100, 1),
    **CPU_COLUMN,
}


def audit_figures(scores: np.ndarray, flagged: np.ndarray, wrong: np.ndarray) -> Record:
    shares = {"flagged": float(flagged.mean()), "wrong": float(wrong.mean())}
    if not wrong.any():
        return shares | dict.fromkeys(["auc", "precision", "recall"])
    precision, recall, _ = precision_recall_f1(int((flagged & wrong).sum()), int(flagged.sum()), int(wrong.sum()))
    return shares | {"auc": float(roc_auc_score(wrong, scores)), "precision": precision, "recall": recall}


def measure(trial: Trial) -> Record:
    task = trial.open_task()
    rows, known, wrong = task.audited()
    if trial.system == "true-labels":
        rows = task.true_rows()
        known, wrong = np.arange(len(rows)), np.zeros(len(rows), bool)
    descriptions = descriptions_for(trial.system, task)
    with trial.timed(rows) as run:
        if trial.system in SOURCES:
            scores, flagged = label_issues(run, SOURCES[trial.system])
        else:
            evidence = judge_labels(run.rows, encoder=run.encoder, descriptions=descriptions, **run.settings)
            scores, flagged = evidence.noise_score, evidence.flagged
    return audit_figures(scores[known], flagged[known], wrong)


def main(argv: Sequence[str] | None = None) -> int:
    parser = results_parser(__doc__, "runs/audit.jsonl")
    tasks = [*SUITE, "semeval-other", "semeval"]
    parser.add_argument("--on", nargs="+", default=tasks, metavar="TASK", help="default: %(default)s")
    ours = ["sslre", "sslre-descriptions"]
    names = [*ours, "true-labels", *SOURCES]
    add_run_options(parser, names, default=[*ours, "cleanlab-frozen", "cleanlab"], seeds=[42])
    args = parser.parse_args(argv)
    status = run_grid(args, args.on, measure)
    print(markdown(table_lines(args, args.on, COLUMNS)))
    return status


if __name__ == "__main__":
    sys.exit(main())
