"""Inject label noise into SemEval. Of the labels kept, how many are right? Of the right ones, how many are kept?

python -m benchmarks.selection_quality --noise 20 40 60
"""

import sys
from collections.abc import Sequence

import numpy as np

from benchmarks.grid import Record, Trial, add_run_options, markdown, results_parser, run_grid, table_lines
from hf_sslre.audit.judging import judge_labels
from hf_sslre.data.noise import corrupt_labels
from hf_sslre.metrics.sentence import precision_recall_f1

# Precision and recall in Sun et al. (2023), by the percentage of noise.
PUBLISHED = {20: (0.985, 0.897), 30: (0.973, 0.876), 40: (0.953, 0.872), 50: (0.925, 0.866), 60: (0.874, 0.817)}
CAVEAT = "The paper's figures are for other data (NYT10m test rows), BERT-base and a warm-up of 10 epochs."


def measure(trial: Trial) -> Record:
    rate = int(trial.task.removesuffix("%")) / 100
    rows = list(corrupt_labels(trial.open_task("semeval").rows("train"), rate, seed=trial.seed))
    with trial.timed(rows) as run:
        run.settings["method"] = trial.system
        kept = ~judge_labels(run.rows, encoder=run.encoder, **run.settings).flagged
    right = ~np.array([row["is_noise"] for row in rows])
    precision, recall, _ = precision_recall_f1(int((kept & right).sum()), int(kept.sum()), int(right.sum()))
    return {"precision": precision, "recall": recall}


def main(argv: Sequence[str] | None = None) -> int:
    parser = results_parser(__doc__, "runs/selection.jsonl")
    parser.add_argument("--noise", nargs="+", type=int, choices=PUBLISHED, default=list(PUBLISHED), help="in percent")
    add_run_options(parser, ["sslre", "paper"], default=["sslre"], seeds=[42])
    args = parser.parse_args(argv)
    levels = {f"{percent}%": PUBLISHED[percent] for percent in args.noise}
    status = run_grid(args, list(levels), measure)
    heading, *lines = table_lines(args, list(levels), {name: (name, 1, 3) for name in ("precision", "recall")})
    heading = ["noise", *heading[1:], "the paper's precision", "the paper's recall"]
    print(markdown([heading, *([*line, *map(str, levels[line[0]])] for line in lines)]), CAVEAT, sep="\n\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
