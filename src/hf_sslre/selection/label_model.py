"""The label model: from votes and evidence to a distribution over each pair's true label.

Every array with a row for each pair has a column for each of its candidate labels, not for each label of the file.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit, logsumexp, softmax
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from hf_sslre.selection.sources import Pairs
from hf_sslre.selection.votes import Votes

Parameters = dict[str, torch.Tensor]

# Where the file has more labels than a pair has candidates, its last few are a random sample of the unlikely ones.
SAMPLED_LABELS = 5
# The model has few parameters, so a sample of this many pairs is enough to fit it.
_MOST_FITTED = 30_000
_APPLIED_AT_ONCE = 100_000
# A Dirichlet prior: each class starts with this many right labels, so that noise has to be shown.
_PRIOR_RIGHT_LABELS = 5.0
# In nats. A source of pure noise gains more than this once in a hundred files.
_LEAST_GAIN = 3.0
# The anchors of a class are this share of its size. Its rates are shrunk as if by that many further anchors.
_ANCHOR_SHARE = 0.4
_PRIOR_ANCHORS = 50.0
# The noise that anchors show counts in full, and not at all, when their purity falls by these shares over the ranks.
_FALLS = (0.35, 0.6)
_NOISE_RANGE = (0.01, 0.9)
# Evidence counts in full from this agreement with the labels, this ROC-AUC, or this spread of its log ratios.
_FULL_KAPPA, _FULL_AUC, _FULL_SEPARATION = 0.3, 0.6, 0.5
# A label that scores below this quantile of the decoys is rejected. A source also misses right labels, so only a
# part of the rejected are taken to be wrong.
_LOW_QUANTILE, _REJECTED_THAT_ARE_WRONG = 0.3, 0.5
_RULED_OUT = 0.05
_SURE_LOG_ODDS, _MOST_SHIFT = 12.0, 30.0


def pool_sources(
    candidates: np.ndarray,
    scores: Mapping[str, np.ndarray],
    groups: Sequence[Collection[str]],
    voted: np.ndarray,
    classes: int,
    fixed: Mapping[str, float],
) -> list[tuple[np.ndarray, dict[str, float]]]:
    """Log-linear pooling of each group of sources: each candidate's log probability of a vote, and their weights.

    Each source is calibrated alone, and counts in proportion to its gain in log-likelihood over the base rates. A
    joint fit would give all the weight to the source that has memorised most. A `fixed` weight replaces that.
    `voted` holds each candidate's share of the votes.
    """
    sample = _sample(len(candidates))
    labels, shares = torch.from_numpy(candidates[sample]).long(), torch.from_numpy(voted[sample])
    omitted = _log_represented(candidates, classes)

    def calibrated(values: np.ndarray) -> tuple[Parameters, float]:
        evidence = torch.from_numpy(values[sample]).float()

        def loss(p: Parameters) -> torch.Tensor:
            logits = p["scale"].float() * evidence + _take(p["bias"], labels) + omitted
            return _gaussian(p, {"scale": 3.0, "bias": 3.0}) - (shares * logits.log_softmax(1)).double().sum()

        best = _minimised(loss, {"scale": np.zeros(()), "bias": np.zeros(classes)}, [(0.0, None)])
        return best, loss(best).item()

    base = calibrated(np.zeros(candidates.shape, np.float32))[1]
    fits = {name: calibrated(np.nan_to_num(values)) for name, values in scores.items()}

    def pool(names: Collection[str]) -> tuple[np.ndarray, dict[str, float]]:
        gains = np.array([max(base - fits[name][1] - _LEAST_GAIN, 0) for name in names])
        estimated = (gains / max(gains.sum(), 1)).tolist()
        weights = {name: float(fixed.get(name, own)) for name, own in zip(names, estimated, strict=True)}
        pooled = np.zeros(candidates.shape, np.float32)
        for name, weight in weights.items():
            pooled += np.float32(weight * fits[name][0]["scale"].item()) * np.nan_to_num(scores[name])
        best = calibrated(pooled)[0]
        return log_softmax(best["scale"].item() * pooled + best["bias"].float().numpy()[candidates], axis=1), weights

    return list(map(pool, groups))


def anchor_confusion(candidates: np.ndarray, log_voted: np.ndarray, carried: np.ndarray, classes: int) -> np.ndarray:
    """[true label, given label] from anchor points: the pairs most surely of each class.

    Weak evidence makes anchors impure too, but less so the higher they rank. So the share that lack the label is
    extrapolated to the top rank. `carried` marks the candidates that were given.
    """
    sizes, counts = np.bincount(candidates[carried], minlength=classes), np.zeros((classes, classes))
    ranks, misses = [], []
    for label in range(classes):
        pairs, columns = np.nonzero(candidates == label)
        best = np.argsort(-log_voted[pairs, columns], kind="stable")[: int(sizes[label] * _ANCHOR_SHARE)]
        missed = ~carried[pairs[best], columns[best]]
        ranks.append((np.arange(len(best)) + 0.5) / max(len(best), 1))
        misses.append(missed)
        counts[label] = np.bincount(candidates[pairs[best][missed]][carried[pairs[best][missed]]], minlength=classes)
    anchors = np.array([len(own) for own in ranks])
    miss_rate = np.array([own.sum() for own in misses]) / np.maximum(anchors, 1)
    # A line for each class, whose slope is shrunk toward that of all. Ranks are uniform, with variance 1/12.
    slope = np.array(
        [12 * (rank - 0.5) @ missed / max(len(rank), 1) for rank, missed in zip(ranks, misses, strict=True)]
    )
    at_top = miss_rate - _shrunk(slope, anchors, 10 * _PRIOR_ANCHORS).clip(0) / 2
    # One and a half standard errors of the intercept, so that chance is not taken for noise.
    error = 3 * np.sqrt(np.average(miss_rate * (1 - miss_rate), weights=anchors + 1e-9) / (anchors.sum() + 1))
    # Evidence that hardly beats chance (by Cohen's kappa) cannot tell noise from its own ignorance.
    shares = sizes / np.maximum(sizes.sum(), 1)
    kappa = np.average((1 - miss_rate - shares) / np.maximum(1 - shares, 1e-9), weights=anchors * (1 - shares) + 1e-9)
    # Noise lowers the anchors' purity alike at all ranks. Where it falls steeply, the evidence is too weak to show any.
    mean_slope, mean_at_top = (np.average(values, weights=anchors + 1e-9) for values in (slope, at_top))
    informed = np.clip(kappa / _FULL_KAPPA, 0, 1) ** 2 * np.interp(
        mean_slope / max(1 - mean_at_top, 1e-9), _FALLS, (1, 0)
    )
    noise = (informed * (_shrunk(at_top, anchors, _PRIOR_ANCHORS) - error)).clip(*_NOISE_RANGE)[:, None]
    counts += _PRIOR_ANCHORS * normalize((counts.sum(axis=0) + 1) * (1 - np.eye(classes)), "l1")
    return (1 - noise) * np.eye(classes) + noise * normalize(counts, "l1")


def _shrunk(values: np.ndarray, counts: np.ndarray, strength: float) -> np.ndarray:
    """Toward their mean, in which no class counts for more than `strength` observations."""
    share = counts / (counts + strength)
    return share * values + (1 - share) * np.average(values, weights=share + 1e-9)


def fit_votes(
    candidates: np.ndarray, log_voted: np.ndarray, votes: Votes, confusion: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """log P(true label | evidence) and log P(votes | true label), by maximum likelihood with the true labels latent.

    Dawid and Skene's model, with the evidence as its prior. The labels are at least as noisy as `confusion`
    says; voters who disagree show more.
    """
    classes = len(confusion)
    kinds, counts = np.unique(votes.voter * classes + votes.label, return_counts=True)
    kind_voter, kind_label = (torch.from_numpy(values) for values in np.divmod(kinds, classes))
    shares = torch.from_numpy(counts / np.bincount(kind_label, counts)[kind_label.numpy()])
    is_wrong = 1 - torch.eye(classes, dtype=torch.float64)

    def log_further_confusion(p: Parameters) -> torch.Tensor:
        """The rates share terms, so that a small class borrows from the others."""
        return ((p["noise"] + p["from"][:, None] + p["to"] + p["cell"]) * is_wrong).log_softmax(1)

    def log_emission(p: Parameters) -> torch.Tensor:
        """[true label, voter and voted label]."""
        emission = (torch.from_numpy(confusion) @ log_further_confusion(p).exp())[:, kind_label]
        return (emission * voter_factors(p) if "voter" in p else emission).log()

    def voter_factors(p: Parameters) -> torch.Tensor:
        """A label's wrong votes come more from some voters than from others.

        Relative to each voter's share of the label's votes, which would else tip its choice between alternatives.
        """
        log_odds_wrong = p["all_voters"] + p["voter"][kind_voter] + p["kind"]
        factors = ((2 * is_wrong[:, kind_label] - 1) * log_odds_wrong).sigmoid()
        return factors / factors.new_zeros(classes, classes).index_add(1, kind_label, factors * shares)[:, kind_label]

    def terms_for(pairs: np.ndarray) -> Callable[[Parameters], tuple[torch.Tensor, torch.Tensor]]:
        own, labels = votes.of(pairs), torch.from_numpy(candidates[pairs]).long()
        evidence = torch.tensor(log_voted[pairs])
        kind = torch.from_numpy(np.searchsorted(kinds, own.voter * classes + own.label))
        cells, pool = labels[own.pair] * len(kinds) + kind[:, None], vote_pooling(own, len(pairs))
        return lambda p: (
            (p["scale"].float() * evidence + _take(p["bias"], labels)).log_softmax(1),
            pool(_take(log_emission(p), cells)),
        )

    def loss(p: Parameters) -> torch.Tensor:
        prior = _gaussian(p, {"bias": 3.0, "from": 1.0, "to": 2.0, "cell": 1.0})
        prior = prior - _PRIOR_RIGHT_LABELS * log_further_confusion(p).diagonal().sum()
        log_prior, log_likelihood = sample_terms(p)
        return prior - ((log_prior + omitted).log_softmax(1) + log_likelihood).logsumexp(1).double().sum()

    sample_terms, omitted = terms_for(_sample(len(candidates))), _log_represented(candidates, classes)
    start = {"scale": np.ones(()), "noise": np.array(-3 - np.log(classes)), "cell": np.zeros((classes, classes))}
    start |= dict.fromkeys(("bias", "from", "to"), np.zeros(classes))
    # The noise is fitted with all voters alike, and then shared out. Where the evidence can tell who voted, a joint fit
    # would take that for the true label, and call all of one voter's labels wrong.
    best = _minimised(loss, start, [(0.0, 5.0)])
    if len(votes.voters) > 1:
        start = {"all_voters": np.array(-1.0), "voter": np.zeros(len(votes.voters)), "kind": np.zeros(len(kinds))}
        spreads = {"all_voters": 3.0, "voter": 1.0, "kind": 1.0}
        best |= _minimised(lambda p: loss(best | p) + _gaussian(p, spreads), start, [])
    log_prior, log_likelihood = zip(*(terms_for(part)(best) for part in _parts(len(candidates))), strict=True)
    return torch.cat(log_prior).numpy(), torch.cat(log_likelihood).numpy()


def with_trained_model(
    log_scores: np.ndarray, given: np.ndarray, log_prior: np.ndarray, log_likelihood: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A trained model needs no calibration on this file, and knows labels that the file lacks.

    The prior stays near its scores, and the share of labels that it rules out is a floor for the noise.
    """
    log_scores = log_scores.astype(np.float32)
    ruled_out = ((np.exp(log_scores) * given).sum(axis=1) < _RULED_OUT).mean()
    floor = np.log((ruled_out + 1e-9) / given.shape[1], dtype=np.float32) + log_likelihood.max(axis=1, keepdims=True)
    return np.clip(log_prior, log_scores, log_scores + 1), np.logaddexp(log_likelihood, floor)


def vote_pooling(votes: Votes, pairs: int) -> Callable[[torch.Tensor], torch.Tensor]:
    """From log-likelihoods for each vote to those for each pair.

    Voters are independent given the true label. One voter's several labels are alternatives (partial labels).
    """
    ballots, ballot = np.unique(votes.pair * len(votes.voters) + votes.voter, return_inverse=True)
    confidence = np.zeros(len(ballots), np.float32)
    np.maximum.at(confidence, ballot, votes.weight)
    weight = torch.from_numpy(votes.weight + np.float32(1e-6))[:, None]

    def pool(log_likelihoods: torch.Tensor) -> torch.Tensor:
        zeros = log_likelihoods.new_zeros
        mixed = zeros(len(ballots), log_likelihoods.shape[1]).index_add(
            0, torch.from_numpy(ballot), weight * log_likelihoods.clamp(min=-30).exp()
        )
        tempered = mixed.log() * torch.from_numpy(confidence)[:, None]
        return zeros(pairs, mixed.shape[1]).index_add(0, torch.from_numpy(ballots // len(votes.voters)), tempered)

    return pool


class IndependentEvidence(NamedTuple):
    """What a source that is independent of the labels says of them."""

    wrong_share: np.ndarray  # For each pair, the chance that its label is wrong before its own score is read.
    log_ratio: np.ndarray  # log P(score | the label is true) - log P(score | it is false); 0 where there is no score.
    weight: float
    unstated: bool = False  # A wrong label gives way to the negative one, and not to its likeliest rival.
    disputed: np.ndarray | bool = False  # Marks the low scores of labels on which it abstains.


def fit_two_groups(
    candidates: np.ndarray,
    scores: np.ndarray,
    targets: np.ndarray,
    decoys: np.ndarray,
    classes: int,
    weight: float | None = None,
) -> IndependentEvidence:
    """A two-groups model of the scores of a source that is independent of the labels.

    `targets` marks the given labels and `decoys` labels that were not given. A wrong label scores as a decoy does, so
    the density of the targets' scores over the decoys' is `wrong + (1 - wrong) exp(a + weight * score)`.
    `wrong` is Storey's estimate, from the targets that score as low as the lowest decoys.
    """
    known, given = np.isfinite(scores), candidates[np.arange(len(scores)), targets.argmax(axis=1)]
    cells = np.flatnonzero((targets | decoys) & known)
    cells = cells[_sample(len(cells), 5 * _MOST_FITTED)]
    label, is_target = candidates.ravel()[cells].astype(np.int64), targets.ravel()[cells]
    sizes = [np.bincount(label[side], minlength=classes) for side in (is_target, ~is_target)]
    usable = (sizes[0] > 0) & (sizes[1] > 0)
    if not usable.any():
        return IndependentEvidence(np.zeros(len(scores)), np.zeros(scores.shape, np.float32), 0.0)
    cells, is_target, label = (values[usable[label]] for values in (cells, is_target, label))
    values, thresholds, auc = scores.ravel()[cells].astype(np.float64), np.zeros(classes), np.zeros(classes)
    for one in np.flatnonzero(usable):
        thresholds[one] = np.quantile(values[~is_target & (label == one)], _LOW_QUANTILE)
        auc[one] = roc_auc_score(is_target[label == one], values[label == one])
    # A source may fail on one label, as when its description does not suit the sentences. That label's scores
    # are then left out.
    works = ((_shrunk(auc, np.minimum(*sizes), _PRIOR_ANCHORS / 5) - 0.5) / (_FULL_AUC - 0.5)).clip(0, 1).astype("f4")
    low = [
        np.bincount(label[side], values[side] <= thresholds[label[side]], classes) for side in (is_target, ~is_target)
    ]
    rejected = low[0] / np.maximum(sizes[0], 1) / np.maximum(low[1] / np.maximum(sizes[1], 1), _LOW_QUANTILE)
    rejected = _REJECTED_THAT_ARE_WRONG * _shrunk(rejected, np.minimum(*sizes), _PRIOR_ANCHORS).clip(*_NOISE_RANGE)
    wrong, base_odds = torch.from_numpy(rejected[label]), torch.from_numpy(np.log(sizes[0][label] / sizes[1][label]))
    score, truth, ids = torch.from_numpy(values), torch.from_numpy(is_target).double(), torch.from_numpy(label)

    def loss(p: Parameters) -> torch.Tensor:
        log_ratio = p["weight"] * score + (p["offset"] + p["offset_by_label"]).index_select(0, ids)
        odds = base_odds + torch.logaddexp(wrong.log(), (1 - wrong).log() + log_ratio)
        prior = _gaussian(p, {"weight": 2.0, "offset": 5.0, "offset_by_label": 1.0})
        return prior + torch.nn.functional.binary_cross_entropy_with_logits(odds, truth, reduction="sum")

    start = {"weight": np.array(0.5), "offset": np.zeros(()), "offset_by_label": np.zeros(classes)}
    best = _minimised(loss, start, [(weight or 0.0, weight)])
    weight, offsets = best["weight"].item(), (best["offset"] + best["offset_by_label"]).float().numpy()
    log_ratio = np.where(known, weight * scores.astype(np.float32) + offsets[candidates], 0) * works[candidates]
    # A source that cannot tell given labels from decoys rejects them all, and has shown nothing.
    informed = np.clip(weight * values.std() / _FULL_SEPARATION, 0, 1) ** 2
    # A label that is mostly wrong looks the same as one that the source fails on, so both count alike.
    either = (rejected + np.average(rejected, weights=works * sizes[0] + 1e-9)) / 2
    rejected = works * rejected + (1 - works) * either * works.max()
    disputed = (usable & (informed * (1 - works) > 0.5))[candidates] & (weight * scores + best["offset"].item() < 0)
    return IndependentEvidence(informed * rejected[given], log_ratio, weight, disputed=disputed)


def add_independent(
    pairs: Pairs,
    given: np.ndarray,
    log_prior: np.ndarray,
    log_posterior: np.ndarray,
    sources: Sequence[IndependentEvidence],
) -> np.ndarray:
    """Move the share of wrong labels that the posterior has missed to their rivals, and apply Bayes' rule."""
    if not any(one.weight for one in sources):
        return log_posterior
    classes, posterior = len(pairs.labels), np.exp(log_posterior)
    shares = np.array([min(one.weight, 1) * one.wrong_share for one in sources])
    unstated = (np.array([one.unstated for one in sources]) @ shares / (shares.sum(axis=0) + 1e-9))[:, None]
    wrong = np.where(pairs.given == pairs.negative_id, 0, shares.max(axis=0))
    # Within a class, the labels that are most in doubt already take more of it.
    log_odds = _log_odds(log_posterior, given).clip(-_SURE_LOG_ODDS, _SURE_LOG_ODDS) / 2 - logit(wrong.clip(1e-3))
    own = (posterior * given).sum(axis=1)
    # Some of what a source rejects is news in any case. Or a class whose noise shows in the file would be the only one
    # with no doubt left, and its wrong labels would rank below the others' right ones.
    right = (
        np.bincount(pairs.given, one, classes) for one in (1 - wrong, own * (1 - wrong * (1 - unstated[:, 0]) / 2))
    )
    kept = _shifted(log_odds, pairs.given, np.minimum(*right), own)
    kept = expit(kept + log_odds)[:, None].astype(np.float32)
    rivals = softmax(np.where(given, -1e4, log_prior), axis=1)
    rivals += unstated * ((pairs.candidates == pairs.negative_id) - rivals)
    posterior = kept * posterior + (1 - kept) * rivals
    log_ratio = sum(np.float32(one.weight) * one.log_ratio for one in sources)
    return log_softmax(np.log(posterior + 1e-30) + log_ratio, axis=1).astype(np.float32)


def fit_checked(
    candidates: np.ndarray,
    log_posterior: np.ndarray,
    fine_tuned: np.ndarray,
    votes: Votes,
    checked: np.ndarray,
    classes: int,
    weight: float | None = None,
) -> tuple[np.ndarray, float]:
    """Stacking: predict the checked labels from the posterior, the fine-tuned model and the votes.

    The prior is to leave the posterior as it is. Returns the new one, and the fine-tuned model's weight.
    """
    kinds, kind = np.unique(votes.voter * classes + votes.label, return_inverse=True)
    # How sure the posterior is beyond this says nothing about systematic noise.
    bounded = np.logaddexp(log_posterior, np.log(1e-3, dtype=np.float32))

    def predictor(pairs: np.ndarray) -> Callable[[Parameters], torch.Tensor]:
        own, labels = votes.of(pairs), torch.from_numpy(candidates[pairs]).long()
        own_kind, voted = torch.from_numpy(kind[np.isin(votes.pair, pairs)]), torch.from_numpy(own.label)
        share = torch.from_numpy(1 / np.bincount(own.pair)[own.pair]).float()[:, None]
        is_voted, cells = labels[own.pair] == voted[:, None], voted[:, None] * classes + labels[own.pair]
        evidence = torch.from_numpy(np.stack([fine_tuned[pairs], bounded[pairs]], axis=2)).float()

        def predict(p: Parameters) -> torch.Tensor:
            trust = p["vote"].float() + _take(p["label"], voted) + _take(p["kind"], own_kind)
            by_vote = share * (is_voted * trust[:, None] + _take(p["cell"], cells))
            logits = evidence @ torch.stack([p["weight"], p["kept"]]).float() + _take(p["bias"], labels)
            return logits.index_add(0, torch.from_numpy(own.pair), by_vote).log_softmax(1)

        return predict

    answered = np.flatnonzero(checked.any(axis=1))
    predict, truth = predictor(answered), torch.from_numpy(normalize(checked[answered], "l1"))

    def loss(p: Parameters) -> torch.Tensor:
        prior = _gaussian(p, {"weight": 1.0, "vote": 1.0, "label": 0.7, "kind": 0.7, "cell": 0.7, "bias": 0.7})
        return prior + ((p["kept"] - 1) / 0.5).square() / 2 - (predict(p) * truth).sum()

    start = {"weight": np.zeros(()), "kept": np.ones(()), "vote": np.zeros(()), "kind": np.zeros(len(kinds))}
    start |= {"label": np.zeros(classes), "bias": np.zeros(classes), "cell": np.zeros(classes**2)}
    best = _minimised(loss, start, [(weight or 0.0, weight), (0.0, None)])
    return torch.cat([predictor(part)(best) for part in _parts(len(candidates))]).numpy(), best["weight"].item()


def with_noise_rates(log_posterior: np.ndarray, wanted: np.ndarray, given: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Shift the odds of the `given` labels until each group has as many wrong ones as under the posterior `wanted`."""
    right = np.bincount(group, (np.exp(wanted) * given).sum(axis=1))
    shift = _shifted(_log_odds(log_posterior, given), group, right)
    return log_softmax(log_posterior + given * shift[:, None].astype(np.float32), axis=1)


def _log_odds(log_posterior: np.ndarray, given: np.ndarray) -> np.ndarray:
    return np.subtract(*(logsumexp(np.where(side, log_posterior, -50), axis=1) for side in (given, ~given)))


def _shifted(
    log_odds: np.ndarray, group: np.ndarray, totals: np.ndarray, weights: np.ndarray | float = 1.0
) -> np.ndarray:
    """For each pair, the shift of its group's log odds at which their probabilities add up to its total."""
    low, high = np.full(len(totals), -_MOST_SHIFT), np.full(len(totals), _MOST_SHIFT)
    for _ in range(16):  # Bisection.
        shift = (low + high) / 2
        too_few = np.bincount(group, weights * expit(log_odds + shift[group]), len(totals)) < totals
        low, high = np.where(too_few, shift, low), np.where(too_few, high, shift)
    return shift[group]


def _log_represented(candidates: np.ndarray, classes: int) -> torch.Tensor:
    """For each column, the log of how many labels it stands for in a fit, as in sampled softmax.

    A given label is always a candidate. A fit that forgot the labels that are none would explain wrong labels by flat
    evidence, and not by noise.
    """
    width = candidates.shape[1]
    return ((torch.arange(width) >= width - SAMPLED_LABELS) * (classes - width) / SAMPLED_LABELS).log1p()


def _parts(count: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), count // _APPLIED_AT_ONCE + 1)


def _sample(count: int, most: int = _MOST_FITTED) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def _take(table: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    """Unlike indexing, this has a deterministic gradient."""
    return table.float().flatten().index_select(0, ids.flatten()).view_as(ids)


def _gaussian(parameters: Parameters, spreads: dict[str, float]) -> torch.Tensor:
    return sum((parameters[name] / spread).square().sum() / 2 for name, spread in spreads.items())


def _minimised(
    loss: Callable[[Parameters], torch.Tensor], start: dict[str, np.ndarray], bounds: list[tuple[float, float | None]]
) -> Parameters:
    """By L-BFGS. `bounds` are for the first values."""

    def named(flat: torch.Tensor) -> Parameters:
        parts = flat.split([values.size for values in start.values()])
        return {name: part.view(values.shape) for (name, values), part in zip(start.items(), parts, strict=True)}

    def value_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        flat = torch.tensor(point, requires_grad=True)
        with torch.enable_grad():
            value = loss(named(flat))
            return value.item(), torch.autograd.grad(value, flat)[0].numpy()

    point = np.concatenate([values.ravel() for values in start.values()])
    limits = bounds + [(None, None)] * (len(point) - len(bounds))
    found = minimize(
        value_and_gradient, point, jac=True, method="L-BFGS-B", bounds=limits, options={"maxiter": 150, "ftol": 1e-7}
    )
    return named(torch.from_numpy(found.x))
