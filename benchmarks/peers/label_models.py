"""One label for each row from its `votes`: by majority, or by Snorkel's label model (Ratner et al. 2019)."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np
from snorkel.labeling.model import LabelModel

from benchmarks.peers.base import PeerTrainer
from benchmarks.tasks import Run
from hf_sslre.errors import SSLREError

ABSTAIN = -1


def vote_matrix(run: Run) -> np.ndarray:
    """[rows, voters] label ids. A source that gives one row several labels takes a column for each."""
    columns: dict[tuple[str, int], int] = {}
    cells = []
    for index, row in enumerate(run.rows):
        seen: Counter[str] = Counter()
        for vote in row.get("votes", ()):
            seen[vote["source"]] += 1
            column = columns.setdefault((vote["source"], seen[vote["source"]]), len(columns))
            cells.append((index, column, run.labels.index(vote["label"])))
    if not cells:
        raise SSLREError("the task has no votes")
    matrix = np.full((len(run.rows), len(columns)), ABSTAIN)
    rows, voters, labels = np.array(cells).T
    matrix[rows, voters] = labels
    return matrix


def majority_vote(run: Run) -> np.ndarray:
    return _best(run, (vote_matrix(run)[..., None] == np.arange(len(run.labels))).sum(axis=1))


def snorkel(run: Run, epochs: int = 100) -> np.ndarray:
    """Snorkel's defaults. Where few votes overlap, a shorter fit stays nearer its prior and can be far better."""
    votes = vote_matrix(run)
    if votes.shape[1] < 3:
        raise SSLREError("Snorkel needs at least three voters")
    model = LabelModel(len(run.labels), verbose=False)
    model.fit(votes, n_epochs=epochs, seed=run.seed, progress_bar=False)
    return np.where((votes != ABSTAIN).any(axis=1), _best(run, model.predict_proba(votes)), run.given)


def _best(run: Run, scores: np.ndarray) -> np.ndarray:
    """The row's own label wins a tie, and stays if nobody voted."""
    best = scores.max(axis=1)
    stays = (best == 0) | ((run.given >= 0) & (scores[np.arange(len(scores)), run.given] == best))
    return np.where(stays, run.given, scores.argmax(axis=1))


LABEL_MODELS: dict[str, Callable[[Run], np.ndarray]] = {
    "majority-vote": majority_vote,
    "snorkel": snorkel,
    "snorkel-10-epochs": partial(snorkel, epochs=10),
}


def train_on_votes(run: Run, label_model: Callable[[Run], np.ndarray]) -> PeerTrainer:
    return PeerTrainer(run, label_model(run)).fit()
