"""Train systems on noisy tasks and score them on clean test rows. Runs that have finished are not repeated.

python -m benchmarks.accuracy --on nyt --systems sslre supervised peers --seeds 42
"""

import copy
import sys
import uuid
from collections.abc import Sequence

import numpy as np

from benchmarks import systems
from benchmarks.grid import CPU_COLUMN, Record, Trial, add_run_options, markdown, results_parser, run_grid, table_lines
from benchmarks.peers.base import BagTrainer
from benchmarks.tasks import SUITE
from hf_sslre.data.rows import Row, labels_of, pair_key
from hf_sslre.metrics.bags import rank_bags
from hf_sslre.metrics.scoring import score_logits
from hf_sslre.model.decisions_sslre import probabilities
from hf_sslre.model.running_sslre import run_model
from hf_sslre.training.trainer import SSLRETrainer

RESULTS = "runs/accuracy.jsonl"
CURVE_POINTS = 200
PERCENTAGES = {
    "micro F1": "micro_f1",
    "precision": "micro_precision",
    "recall": "micro_recall",
    "macro F1": "macro_f1",
    "F1 unshifted": "micro_f1_unshifted",
    "bag AUC": "bag_auc",
    "bag F1": "bag_micro_f1",
    "best bag F1": "bag_max_micro_f1",
}


def scores_of(trainer: SSLRETrainer, rows: list[Row]) -> Record:
    config, logits = trainer.model.config, trainer.logits_for(rows, "Evaluation")
    sentences = score_logits(rows, logits, config)
    # The shift is the same for all systems, so this shows whether it works against one of them.
    unshifted = copy.copy(config)
    unshifted.negative_bias = 0.0
    scores = trainer.bag_scores(rows) if isinstance(trainer, BagTrainer) else probabilities(logits, config)
    gold, pairs = [labels_of(row) for row in rows], [pair_key(row) for row in rows]
    ranking = rank_bags(scores, gold, pairs, config.labels, config.negative_label)
    bags, curve = ranking.summary(), ranking.curve()
    kept = np.linspace(0, len(curve["rank"]) - 1, min(CURVE_POINTS, len(curve["rank"]))).round().astype(int)
    return {
        **{name: sentences[name] for name in ("micro_f1", "micro_precision", "micro_recall", "macro_f1")},
        "micro_f1_unshifted": score_logits(rows, logits, unshifted)["micro_f1"],
        **{f"bag_{name}": bags[name] for name in ("auc", "micro_f1", "max_micro_f1", "macro_f1")},
        "curve": {name: curve[name][kept].round(4).tolist() for name in ("recall", "precision")},
    }


def measure(trial: Trial) -> Record:
    task = trial.open_task()
    test, descriptions = task.rows("test"), systems.descriptions_for(trial.system, task)
    with trial.timed(task.true_rows() if trial.system == "true-labels" else task.rows("train")) as run:
        trainer = systems.train(trial.system, run, descriptions, systems.checked_for(trial.system, task, run))
    figures = scores_of(trainer, test)
    if trial.system in systems.MAPPED:
        figures["vectors"] = f"vectors/{uuid.uuid4().hex}.npy"
        path = trial.args.results.parent / figures["vectors"]
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, run_model(trainer.model, trainer.processing_class.tokenise(test)).embeddings.astype(np.float16))
    return figures


def main(argv: Sequence[str] | None = None) -> int:
    parser = results_parser(__doc__, RESULTS)
    parser.add_argument("--on", nargs="+", default=SUITE, metavar="TASK", help="default: %(default)s")
    names = [*systems.GROUPS, *systems.SETTINGS, *systems.PEERS]
    add_run_options(parser, names, default=["supervised", "sslre"], seeds=[42, 43, 44])
    args = parser.parse_args(argv)
    args.systems = systems.expanded(args.systems)
    status = run_grid(args, args.on, measure)
    columns = {heading: (field, 100, 1) for heading, field in PERCENTAGES.items()}
    print(markdown(table_lines(args, args.on, {**columns, **CPU_COLUMN})))
    return status


if __name__ == "__main__":
    sys.exit(main())
