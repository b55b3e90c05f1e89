"""The entailment model as a voter. Its raw scores favour vague descriptions, so they are calibrated on the file."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import logit, softmax
from sklearn.feature_extraction.text import TfidfVectorizer

from hf_sslre.data.descriptions import Schema
from hf_sslre.data.rows import SIDES, Row, mention_key
from hf_sslre.labelling.voters import Ballot
from hf_sslre.selection.sources.entailment import DEFAULT_ENTAILMENT_MODEL, Entailment
from hf_sslre.selection.sources.lexical import Words

_RULED_OUT = -20.0
_LEAST_SCORE = 0.1
_LEAST_ROWS, _MOST_FITTED, _COMPARED_AT_ONCE = 200, 10_000, 500
_NEIGHBOURS = 15
_TEMPERATURE = 0.5
# A label's kappa is shrunk as if by this many rows that agree only by chance.
_PRIOR_ROWS = 10.0
_BIAS_PENALTY = 3e-4
# A label that no neighbour has keeps this share of its odds.
_UNSUPPORTED = 0.1


def entailment_ballots(schema: Schema, model: str | None, rows: Sequence[Row], negative_label: str) -> list[Ballot]:
    """Each row's likely labels with their probabilities, the best first."""
    device = torch.accelerator.current_accelerator(check_available=True)
    entailment = Entailment(schema, model or DEFAULT_ENTAILMENT_MODEL, device)
    distinct = {mention_key(row): row for row in rows}
    pairs, labels = list(distinct.values()), [*schema, negative_label]
    ballots: dict[tuple, Ballot] = {}
    for key, scores in zip(distinct, calibrated(entailment.every_relation(pairs), pairs), strict=True):
        best, *others = np.argsort(-scores, kind="stable")
        kept = [best, *(label for label in others if scores[label] >= _LEAST_SCORE)]
        ballots[key] = {labels[label]: round(float(scores[label]), 3) for label in kept}
    return [ballots[mention_key(row)] for row in rows]


def calibrated(entailed: np.ndarray, rows: Sequence[Row]) -> np.ndarray:
    """From [rows, relations] probabilities of entailment to a distribution over those and, last, the negative label."""
    log_odds = np.where(entailed > 0, logit(entailed.clip(1e-4, 1 - 1e-4)), _RULED_OUT)
    logits = np.column_stack([log_odds, _lead_of_rivals(log_odds, rows)])
    if len(rows) < _LEAST_ROWS:
        return softmax(logits, axis=1)
    sample = np.sort(np.random.default_rng(0).permutation(len(rows))[:_MOST_FITTED])
    nearest = _nearest(rows, sample)
    logits -= _biases(logits[sample], nearest[sample])
    scores = softmax(logits[sample], axis=1)
    # The wording is a second opinion: how much commoner each label is among the neighbours than in the file.
    lift = sum(scores[column] for column in nearest.T) / _NEIGHBOURS / (scores.mean(axis=0) + 1e-4)
    return softmax(logits + np.log(lift + _UNSUPPORTED), axis=1)


def _lead_of_rivals(log_odds: np.ndarray, rows: Sequence[Row]) -> np.ndarray:
    """How far other pairs of each row's two entities, its reverse among them, outscore it for its best relation.

    A sentence that states a relation lends it to the pairs nearby, so this counts for the negative label.
    """
    numbers: dict[tuple, int] = {}
    keys = [numbers.setdefault((row["text"], *row[side]["pos"]), len(numbers)) for row in rows for side in SIDES]
    entities, best = np.array(keys, int).reshape(-1, 2), np.full((len(numbers), log_odds.shape[1]), _RULED_OUT)
    np.maximum.at(best, entities, log_odds[:, None])
    return (best[entities, log_odds.argmax(axis=1)[:, None]] - log_odds.max(axis=1)[:, None]).sum(axis=1)


def _nearest(rows: Sequence[Row], sample: np.ndarray) -> np.ndarray:
    """[rows, neighbours] the places in `sample` of the pairs that other sentences word most alike."""
    vectorizer = TfidfVectorizer(analyzer=Words().features, min_df=3, binary=True, dtype=np.float32)
    known = sparse.csr_array(vectorizer.fit_transform(rows[index] for index in sample).T)
    numbers: dict[str, int] = {}
    sentence, parts = np.array([numbers.setdefault(row["text"], len(numbers)) for row in rows]), []
    for start in range(0, len(rows), _COMPARED_AT_ONCE):
        part = slice(start, start + _COMPARED_AT_ONCE)
        similarity = (vectorizer.transform(rows[part]) @ known).toarray()
        similarity[sentence[part, None] == sentence[sample]] = -1
        parts.append(np.argpartition(-similarity, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS].copy())
    return np.concatenate(parts)


def _biases(logits: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """For each label, the bias without which neighbours agree most: by Cohen's kappa, averaged over the labels.

    A label that is given too freely spreads over unlike wordings, and one that is given too seldom misses like ones.
    """
    scores, neighbours, size = torch.from_numpy(logits), torch.from_numpy(nearest), len(logits)

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        bias = torch.tensor(values, requires_grad=True)
        with torch.enable_grad():
            labels = ((scores - bias) / _TEMPERATURE).softmax(1)
            agreed = (labels * torch.nn.functional.embedding_bag(neighbours, labels, mode="mean")).sum(0)
            counts = labels.sum(0)
            by_chance = counts.square() / size
            kappa = (agreed - by_chance) / (counts - by_chance + _PRIOR_ROWS)
            loss = (_BIAS_PENALTY + 0.3 / size) * bias.square().sum() - kappa.mean()
            return loss.item(), torch.autograd.grad(loss, bias)[0].numpy()

    return minimize(loss_and_gradient, np.zeros(logits.shape[1]), jac=True, method="L-BFGS-B").x
