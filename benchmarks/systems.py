"""The systems of the accuracy tables, by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.peers.bags import PoolingTrainer
from benchmarks.peers.checked import train_alone, train_corrected
from benchmarks.peers.cil import CilTrainer
from benchmarks.peers.confident_learning import SOURCES, label_issues, train_filtered
from benchmarks.peers.cosine import CosineTrainer
from benchmarks.peers.hiclre import HiclreTrainer
from benchmarks.peers.label_models import LABEL_MODELS, train_on_votes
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
# A review budget, and its use: our loop, the same rows alone, or cleanlab's top suspects.
BUDGETS = (25, 50, 100, 200, 400)
ROUTES = ("sslre-checked", "only-checked", "cleanlab-checked")
CHECKED = {f"{route}-{count}": count for route in ROUTES for count in BUDGETS}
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
    "cil": lambda run: CilTrainer(run).fit(),
    "cil-light": lambda run: CilTrainer(run, contrast_weight=1, mlm_weight=0).fit(),
    "hiclre": lambda run: HiclreTrainer(run).fit(),
    "sent": train_sent,
    "cosine": lambda run: CosineTrainer(run).fit(),
    **{name: partial(train_on_votes, label_model=model) for name, model in LABEL_MODELS.items()},
    **{name: partial(train_filtered, source=source) for name, source in SOURCES.items()},
}
GROUPS = {
    "peers": ["bag-one", "bag-avg", "bag-att", "pare", "cil", "hiclre", "sent", "cosine", "cleanlab"],
    "votes": list(LABEL_MODELS),
    "budgets": list(CHECKED),
    "ablations": ["sslre", *ABLATIONS],
    "departures": ["sslre", *DEPARTURES],
    "dropout": list(DROPOUT_SWEEP),
}


def expanded(names: list[str]) -> list[str]:
    return list(dict.fromkeys(system for name in names for system in GROUPS.get(name, [name])))


def descriptions_for(system: str, task: Task) -> Schema | None:
    return task.descriptions() if system in DESCRIBED else None


_audits: list[tuple[tuple, Any]] = []


def _audit_of(run: Run, by_cleanlab: bool) -> Any:
    """Made once for all budgets, so only the first one's CPU time includes it."""
    key = (by_cleanlab, run.encoder, run.settings, run.rows)
    if not _audits or _audits[0][0] != key:
        judge = partial(judge_labels, run.rows, encoder=run.encoder, **run.settings)
        _audits[:] = [(key, label_issues(run, SOURCES["cleanlab"]) if by_cleanlab else judge())]
    return _audits[0][1]


def checked_for(system: str, task: Task, run: Run) -> list[Row] | None:
    """The audit chooses the rows, and the true labels answer. An unknown one uses up its place."""
    if system not in CHECKED:
        return None
    if system.startswith("cleanlab"):
        suspects = np.argsort(-_audit_of(run, by_cleanlab=True)[0], kind="stable")[: CHECKED[system]]
        chosen = [run.rows[index] | {"row": index} for index in suspects.tolist()]
    else:
        evidence = _audit_of(run, by_cleanlab=False)
        chosen = review_rows(run.rows, evidence.noise_score, CHECKED[system], evidence.negative_label, run.seed)
    gold = task.gold()
    return [row | {"relation": gold[row["row"]]} for row in chosen if gold[row["row"]] != UNKNOWN]


def train(system: str, run: Run, descriptions: Schema | None = None, checked: list[Row] | None = None) -> SSLRETrainer:
    if system in PEERS:
        return PEERS[system](run)
    if system.startswith("only-checked"):
        return train_alone(run, checked or [])
    if system.startswith("cleanlab-checked"):
        return train_corrected(run, checked or [], flagged=_audit_of(run, by_cleanlab=True)[1])
    args = run.arguments(**SETTINGS[system])
    trainer = SSLRETrainer(run.encoder, args, train_dataset=run.rows, descriptions=descriptions, checked=checked)
    trainer.train()
    return trainer
