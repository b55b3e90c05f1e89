"""From each pair's posterior to each entry's verdict: its noise score, flag, suggestion and soft label."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from hf_sslre.selection.entries import LEFT_OUT, UNLABELLED, Entries
from hf_sslre.selection.evidence import Evidence
from hf_sslre.selection.neighbours import unit_length
from hf_sslre.selection.votes import Votes

LEAST_ROWS_TO_JUDGE = 10
_LEAST_KEPT_IN_A_CLASS = 3
_SOFT_LABELS = 3
_LEAST_TRAINED_SHARE = 1 / 3


@dataclass(frozen=True)
class Rule:
    """What decides which labels to keep: the "evidence", the paper's "quota", or "entailment" or "random" alone."""

    name: str = "evidence"
    quota_quantile: float = 0.8
    seed: int = 0


def verdicts(
    entries: Entries,
    votes: Votes,
    log_posterior: np.ndarray,
    state: dict[str, np.ndarray],
    weights: dict[str, float],
    embeddings: np.ndarray,
    rule: Rule,
) -> Evidence:
    """`state` holds the candidates, each source's scores for them, and each pair's nearest."""
    candidates, mention, given = state["candidates"], entries.mention[entries.labelled], entries.given[entries.labelled]
    checked, posterior = entries.marks(candidates, checked=True), np.exp(log_posterior.clip(-60))
    is_checked = checked.sum(axis=1) > 0
    posterior[is_checked] = checked[is_checked] / checked[is_checked].sum(axis=1, keepdims=True)

    # A pair's other labels count neither for an entry nor against it.
    carried = entries.marks(candidates)
    others = np.where(carried, 0, posterior)
    own_column = (candidates[mention] == given[:, None]).argmax(axis=1)
    rival_columns = np.argsort(-others, axis=1, kind="stable")[:, : _SOFT_LABELS - 1][mention]
    own, rivals = posterior[mention, own_column], others[mention[:, None], rival_columns]
    rest = others.sum(axis=1)[mention]
    # That the sentence states nothing counts against each of a pair's relations in proportion to its share.
    spared = 1 - own / (posterior * carried).sum(axis=1)[mention].clip(1e-30)
    rest = (rest - spared * (others * (candidates == entries.negative_id)).sum(axis=1)[mention]).clip(0)
    rivals *= 1 - spared[:, None] * (candidates[mention[:, None], rival_columns] == entries.negative_id)
    noise = rest / np.maximum(own + rest, 1e-30)
    label_ids = np.column_stack([given, candidates[mention[:, None], rival_columns]])
    label_weights = np.column_stack([own, rivals])
    label_weights /= np.maximum(label_weights.sum(axis=1, keepdims=True), 1e-30)
    is_sure = (rivals[:, 0] > (own + rest) / 2) & (rule.name == "evidence")

    sources = {name.partition("/")[2]: state[name] for name in sorted(state) if name.startswith("scores/")}
    scores = {name: _probability(values, mention, own_column) for name, values in sources.items()}
    if rule.name != "evidence":
        top_vote = _probability(sources["neighbours"], mention, sources["neighbours"].argmax(axis=1)[mention])
        noise = _noise_by_rule(rule, entries, noise, scores, top_vote)
    sizes = entries.mention_labels.sum(axis=0)
    protected = _among_best(entries, noise) | (sizes[given] < LEAST_ROWS_TO_JUDGE) | is_checked[mention]
    noise = np.where(protected, np.minimum(noise, 0.499), noise).astype(np.float32)
    noise[is_checked[mention]] = (own == 0)[is_checked[mention]]  # A checked copy of the row may overrule it.
    flagged = noise > 0.5
    label_weights[protected | (rule.name != "evidence")] = np.eye(label_weights.shape[1])[0]

    # A pair that keeps one of its labels is no unlabelled text, and no negative row either.
    keeps_twin, kept_label = np.bincount(mention, weights=~flagged)[mention] > 0, np.zeros(len(candidates), np.int64)
    kept_label[mention[~flagged]] = given[~flagged]

    target = np.select([~flagged, keeps_twin, is_sure], [given, LEFT_OUT, label_ids[:, 1]], UNLABELLED)
    if rule.name == "evidence" and "disputed" in state:
        disputed = state["disputed"][mention, np.where(flagged, rival_columns[:, 0], own_column)] & ~protected
        target = _without_disputed(target, disputed, label_weights.max(axis=1), mention)

    # The student only repeats the other sources, and would hide the one that caused a flag.
    causes = {name: values for name, values in sources.items() if name != "student"}

    def log_odds_of_rival(values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(values[mention, rival_columns[:, 0]]) - np.nan_to_num(values[mention, own_column])

    return Evidence(
        labels=entries.labels,
        negative_label=entries.negative_label,
        too_small=[entries.labels[label] for label in np.flatnonzero((sizes > 0) & (sizes < LEAST_ROWS_TO_JUDGE))],
        row=entries.row[entries.labelled],
        given=given,
        noise_score=noise,
        flagged=flagged,
        suggested=np.select([~flagged, keeps_twin], [given, kept_label[mention]], label_ids[:, 1]),
        target=target,
        neighbours=np.where(state["nearest"] < 0, -1, entries.first_of_mention[state["nearest"]])[mention],
        vectors=unit_length(embeddings, mention, np.float16),
        scores=scores,
        reasons={name: weights[name] * log_odds_of_rival(one).astype(np.float32) for name, one in causes.items()},
        weights=weights,
        voters=votes.reliabilities(candidates, posterior, entries.labels),
        state=state | {"label_ids": label_ids, "label_weights": label_weights.astype(np.float32)},
    )


def _without_disputed(target: np.ndarray, disputed: np.ndarray, sure: np.ndarray, mention: np.ndarray) -> np.ndarray:
    """Set aside the disputed labels, the least sure first. The source may be at fault, so part of each class stays."""
    classes = target - LEFT_OUT
    may_go = _rank_in_class(classes, disputed - sure / 2) >= _LEAST_TRAINED_SHARE * np.bincount(classes)[classes]
    aside = disputed & may_go & (target >= 0)
    is_trained = np.bincount(mention, (target >= 0) & ~aside)[mention] > 0
    return np.where(aside, np.where(is_trained, LEFT_OUT, UNLABELLED), target)


def within_quota(given: np.ndarray, vote: np.ndarray, agrees: np.ndarray, quantile: float) -> np.ndarray:
    """The paper's rule: every class keeps the same number of entries, those that its neighbours back most.

    `agrees` marks those whose top vote is their label.
    """
    classes = np.unique(given)
    quota = np.quantile(np.bincount(given, weights=agrees)[classes], quantile)
    return _rank_in_class(given, -vote) < max(int(quota), 1)


def _rank_in_class(given: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """0 for the entry of least cost in each class, 1 for the next, and so on."""
    order = np.lexsort((cost, given))
    ranks = np.empty(len(given), np.int64)
    ranks[order] = np.arange(len(given)) - np.searchsorted(given[order], given[order])
    return ranks


def _among_best(entries: Entries, noise: np.ndarray) -> np.ndarray:
    ranks = _rank_in_class(entries.given[entries.distinct], noise[entries.distinct])
    return (ranks < _LEAST_KEPT_IN_A_CLASS)[entries.copy_of]


def _noise_by_rule(
    rule: Rule, entries: Entries, noise: np.ndarray, scores: dict[str, np.ndarray], top_vote: np.ndarray
) -> np.ndarray:
    distinct, vote = entries.distinct, scores["neighbours"]
    if rule.name == "entailment":
        return np.nan_to_num(1 - scores["entailment"])
    if rule.name == "random":
        return np.random.default_rng(rule.seed).permutation(noise[distinct])[entries.copy_of]
    kept = within_quota(entries.given[distinct], vote[distinct], (vote >= top_vote)[distinct], rule.quota_quantile)
    return (1 - vote) * 0.49 + np.where(kept[entries.copy_of], 0, 0.51)


def _probability(scores: np.ndarray, pairs: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Among the candidates if the source scored them all, and else from the label's own log odds."""
    scores = scores.astype(np.float32)
    is_partial = np.isnan(scores).sum(axis=1)[pairs] > 0
    return np.where(is_partial, expit(scores[pairs, columns]), softmax(scores, axis=1)[pairs, columns])
