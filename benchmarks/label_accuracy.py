"""How many training labels are right after majority vote, Snorkel and the audit? Finished runs are not repeated.

python -m benchmarks.label_accuracy --on semeval-rules --systems majority-vote snorkel sslre
"""

import sys
from collections.abc import Sequence

import numpy as np

from benchmarks.grid import CPU_COLUMN, Record, Trial, add_run_options, markdown, results_parser, run_grid, table_lines
from benchmarks.peers.label_models import LABEL_MODELS
from benchmarks.systems import descriptions_for
from benchmarks.tasks import UNKNOWN
from hf_sslre import audit_labels

WITH_VOTES = ["semeval-rules", "crowdtruth-worker"]
COLUMNS = {"% right": ("accuracy", 100, 1), "% right as given": ("given", 100, 1), **CPU_COLUMN}


def measure(trial: Trial) -> Record:
    task = trial.open_task()
    with trial.timed(task.rows("train")) as run:
        if trial.system in LABEL_MODELS:
            labels = np.array(run.labels)[LABEL_MODELS[trial.system](run)]
        else:
            options = {"encoder": run.encoder, "descriptions": descriptions_for(trial.system, task), **run.settings}
            labels = np.array(list(audit_labels(run.rows, **options)["suggested"]))
    gold, given = np.array(task.gold()), np.array([row["relation"] for row in run.rows])
    known = gold != UNKNOWN
    return {"accuracy": float((labels == gold)[known].mean()), "given": float((given == gold)[known].mean())}


def main(argv: Sequence[str] | None = None) -> int:
    parser = results_parser(__doc__, "runs/labels.jsonl")
    parser.add_argument("--on", nargs="+", default=WITH_VOTES, metavar="TASK", help="default: %(default)s")
    names = [*LABEL_MODELS, "sslre"]
    add_run_options(parser, [*names, "sslre-descriptions"], default=names, seeds=[42])
    args = parser.parse_args(argv)
    status = run_grid(args, args.on, measure)
    print(markdown(table_lines(args, args.on, COLUMNS)))
    return status


if __name__ == "__main__":
    sys.exit(main())
