"""cleanlab (Northcutt et al. 2021), with out-of-fold probabilities from frozen vectors or from fine-tuning."""

from collections.abc import Callable
from functools import partial

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import scale

from benchmarks.peers.base import PeerTrainer, numbered
from benchmarks.tasks import Run
from hf_sslre.selection.entries import LEFT_OUT

_INVERSE_PENALTIES = (0.001, 0.003, 0.01, 0.03, 0.1, 1)

OutOfFold = Callable[[Run], np.ndarray]


def folds_of(run: Run, count: int = 5) -> list[tuple[np.ndarray, np.ndarray]]:
    """A sentence stays in one fold: its pairs share an encoder pass, and a copy cannot vouch for a row."""
    sentences = numbered(row["text"] for row in run.rows)
    return list(GroupKFold(count, shuffle=True, random_state=run.seed).split(sentences, groups=sentences))


def from_frozen_vectors(run: Run) -> np.ndarray:
    """Logistic regression. Its penalty is eased for as long as that improves the out-of-fold log loss."""
    untrained = PeerTrainer(run)
    untrained.model.marker_roles.weight.data.zero_()  # They are still random, and would only blur the entities.
    vectors = scale(untrained.vectors_for(run.rows).cpu().numpy().astype(np.float64)).astype(np.float32)
    best, least = np.zeros(0), np.inf
    for inverse_penalty in _INVERSE_PENALTIES:
        classifier = LogisticRegression(max_iter=1000)
        scaled = vectors * inverse_penalty**0.5  # The same as `C`, which scikit-learn 1.10 deprecates.
        found = cross_val_predict(classifier, scaled, run.given, cv=folds_of(run), method="predict_proba")
        if (loss := log_loss(run.given, found)) >= least:
            break
        best, least = found, loss
    return best


def from_fine_tuning(run: Run, folds: int = 5) -> np.ndarray:
    probabilities = np.zeros((len(run.rows), len(run.labels)))
    for _, held_out in folds_of(run, folds):
        targets = run.given.copy()
        targets[held_out] = LEFT_OUT
        trainer = PeerTrainer(run, targets).fit()
        probabilities[held_out] = trainer.probabilities_for([run.rows[index] for index in held_out])
    return probabilities


SOURCES: dict[str, OutOfFold] = {
    "cleanlab": from_fine_tuning,
    "cleanlab-3-folds": partial(from_fine_tuning, folds=3),
    "cleanlab-frozen": from_frozen_vectors,
}


def label_issues(run: Run, source: OutOfFold) -> tuple[np.ndarray, np.ndarray]:
    """Each row's noise score (higher is worse) and flag, under cleanlab's defaults."""
    probabilities = source(run)
    return 1 - get_label_quality_scores(run.given, probabilities), find_label_issues(run.given, probabilities, n_jobs=1)


def train_filtered(run: Run, source: OutOfFold) -> PeerTrainer:
    _, flagged = label_issues(run, source)
    return PeerTrainer(run, np.where(flagged, LEFT_OUT, run.given)).fit()
