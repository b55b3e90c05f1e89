"""The systems of the accuracy tables, by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.peers.bags import PoolingTrainer
from benchmarks.peers.confident_learning import SOURCES, train_filtered
from benchmarks.peers.pare import PareTrainer
from benchmarks.peers.sent import train_sent
from benchmarks.tasks import UNKNOWN, Run, Task
from hf_sslre.audit.judging import judge_labels
from hf_sslre.data.descriptions import Schema
from hf_sslre.data.rows import Row
from hf_sslre.review.sampling import review_rows
from hf_sslre.training.trainer import SSLRETrainer

ABLATIONS: dict[str, dict[str, Any]] = {
    "no-pseudo-head": {"pseudo_head": False},
    "fixed-threshold": {"curriculum": False},
    "no-mixup": {"mixup": False},
    "cross-entropy-only": {"contrast_weight": 0.0},
    "random-selection": {"selection": "random"},
    "entailment-selection": {"selection": "entailment"},
    "no-unlabelled": {"pseudo_weight": 0.0},
}
# Each undoes one of the defaults' departures from the paper.
DEPARTURES: dict[str, dict[str, Any]] = {
    "quota": {"selection": "quota"},
    "contrastive-warm-up": {"warmup_loss": "contrastive"},
    "restart": {"restart": True, "reselect": False},
    "no-ramp": {"pseudo_ramp": 0.0},
    "two-views": {"labelled_views": 2, "weak_dropout": 0.2, "strong_dropout": 0.4, "classifier_weight": 0.2},
    "repeated-unlabelled": {"cycle_unlabelled": True},
    "inline-markers": {"markers": "inline"},
    "near-text": {"context_tokens": 3},
    "no-wording": {"source_weights": "wording=0"},
}
DROPOUT_SWEEP = {f"strong-dropout-{rate}": {"strong_dropout": rate} for rate in (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)}
CHECKED = {f"sslre-checked-{count}": count for count in (25, 50, 100, 200, 400)}
SETTINGS: dict[str, dict[str, Any]] = {
    "sslre": {},
    "sslre-descriptions": {},
    **{name: {} for name in CHECKED},
    "supervised": {"method": "supervised"},
    "supervised-3-epochs": {"method": "supervised", "num_train_epochs": 3},
    "true-labels": {"method": "supervised"},
    "paper": {"method": "paper"},
    **ABLATIONS,
    **DEPARTURES,
    **DROPOUT_SWEEP,
}
DESCRIBED = ("sslre-descriptions", "entailment-selection")
# The two sides of the t-SNE plot.
MAPPED = {"sslre": "with the unlabelled rows", "no-unlabelled": "without them"}

PEERS: dict[str, Callable[[Run], SSLRETrainer]] = {
    "bag-one": lambda run: PoolingTrainer(run, "one").fit(),
    "bag-avg": lambda run: PoolingTrainer(run, "avg").fit(),
    "bag-att": lambda run: PoolingTrainer(run, "att").fit(),
    "pare": lambda run: PareTrainer(run).fit(),
    "sent": train_sent,
    **{name: partial(train_filtered, source=source) for name, source in SOURCES.items()},
}
GROUPS = {
    "peers": ["bag-one", "bag-avg", "bag-att", "pare", "sent", "cleanlab"],
    "ablations": ["sslre", *ABLATIONS],
    "departures": ["sslre", *DEPARTURES],
    "dropout": list(DROPOUT_SWEEP),
}


def expanded(names: list[str]) -> list[str]:
    return list(dict.fromkeys(system for name in names for system in GROUPS.get(name, [name])))


def descriptions_for(system: str, task: Task) -> Schema | None:
    return task.descriptions() if system in DESCRIBED else None


def checked_for(system: str, task: Task, run: Run) -> list[Row] | None:
    """The audit chooses the rows, and the true labels answer. An unknown one uses up its place."""
    if system not in CHECKED:
        return None
    evidence, gold = judge_labels(run.rows, encoder=run.encoder, **run.settings), task.gold()
    chosen = review_rows(run.rows, evidence.noise_score, CHECKED[system], evidence.negative_label, run.seed)
    return [row | {"relation": gold[row["row"]]} for row in chosen if gold[row["row"]] != UNKNOWN]


def train(system: str, run: Run, descriptions: Schema | None = None, checked: list[Row] | None = None) -> SSLRETrainer:
    if system in PEERS:
        return PEERS[system](run)
    args = run.arguments(**SETTINGS[system])
    trainer = SSLRETrainer(run.encoder, args, train_dataset=run.rows, descriptions=descriptions, checked=checked)
    trainer.train()
    return trainer
