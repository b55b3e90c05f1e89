"""Labels from a labeller that read the sentence and not the pair, as keyword rules and careless prompts do.

A network learns such errors, since they are consistent. Views that see only the pair do not: where they agree with
each other and not with the label, the label is wrong (co-training; Blum and Mitchell 1998).
"""

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.preprocessing import normalize

from hf_sslre.selection.label_model import fit_votes
from hf_sslre.selection.sources import Pairs
from hf_sslre.selection.sources.spans import Spans, calibrating_scale
from hf_sslre.selection.votes import Votes

_ROUNDS, _EM_STEPS = 10, 30
# A Beta prior: this many labels that follow the pair. Two views that know nothing would else tie.
_PRIOR_BY_PAIR = 20.0
_PRIOR_LABELS = 3.0
# The trust rises between these. A sentence also hints at right labels, and gets a share of up to a quarter on those.
_TRUSTED_SHARES = (0.4, 0.65)
# And with the pair's gain in log-likelihood over the sentence's. Views that know far less cannot overrule it.
_TRUSTED_GAINS = (0.3, 0.6)


def sentence_trust(pairs: Pairs, spans: Spans) -> float:
    """From 0 to 1: how far to trust co-training, by the share of labels that the sentence explains and not the pair.

    That is the sentence's weight in a mixture of the two.
    """
    given = _given(pairs, spans)
    by_pair = spans.entities.fit(given)[1] + spans.between.fit(given)[1]
    views = calibrating_scale(by_pair, given) * by_pair, spans.sentence.fit(given)[1]
    base = np.exp(_log_shares(given)) @ given.T
    pair, sentence = ((softmax(view + _log_shares(given), axis=1) * given).sum(axis=1) + 1e-12 for view in views)
    share = 0.5
    for _ in range(4 * _EM_STEPS):
        share = (share * sentence / (share * sentence + (1 - share) * pair)).sum() / (len(given) + _PRIOR_BY_PAIR)
    gained = np.log(pair / base).sum() / max(np.log(sentence / base).sum(), 1)
    return float(np.interp(share, _TRUSTED_SHARES, (0, 1)) * np.interp(gained, _TRUSTED_GAINS, (0, 1)))


def co_train(pairs: Pairs, spans: Spans, words: np.ndarray | None, votes: Votes) -> tuple[np.ndarray, np.ndarray]:
    """log P(true label | the pair's views) for the candidates, and the same given the votes too.

    A latent class model, in which the given label is one more view. Each discriminant learns from the posterior of all
    the other views. `words` holds the word model's scores for the candidates, and stays as it is.
    """
    words = np.zeros(pairs.candidates.shape, np.float32) if words is None else np.nan_to_num(words)
    given, candidates = _given(pairs, spans), pairs.candidates[spans.sample]
    by_words = np.repeat(words[spans.sample].min(axis=1, keepdims=True), len(pairs.labels), axis=1).astype(np.float32)
    np.put_along_axis(by_words, candidates, words[spans.sample], axis=1)
    scale, views = calibrating_scale(by_words, given), (spans.entities, spans.between)
    by_words, log_prior = scale * by_words, _log_shares(given)
    models, scores = map(list, zip(*(view.fit(given) for view in views), strict=True))
    for _ in range(_ROUNDS):
        confusion = _confusion(softmax(log_prior + by_words + sum(scores), axis=1), given)
        fixed = log_prior + by_words + np.log(given @ confusion.T)
        for index, view in enumerate(views):
            models[index], scores[index] = view.fit(softmax(fixed + scores[1 - index], axis=1))
        log_prior = _log_shares(softmax(fixed + sum(scores), axis=1))
    by_spans = np.take_along_axis(spans.apply(pairs, models), pairs.candidates, 1)
    by_views = log_softmax(by_spans + log_prior[pairs.candidates] + np.float32(scale) * words, axis=1)
    by_views, by_votes = fit_votes(pairs.candidates, by_views, votes, confusion.astype(np.float64))
    # The labeller read some of the words that the views read, so its votes count as half a witness.
    return by_views, log_softmax(by_views + by_votes / 2, axis=1)


def _confusion(prior: np.ndarray, given: np.ndarray) -> np.ndarray:
    """[true label, given label] by EM, with each pair's true label latent."""
    start = np.eye(given.shape[1], dtype=np.float32) + given.mean(axis=0) + 1e-6
    confusion = start / 2
    for _ in range(_EM_STEPS):
        confusion = normalize(confusion * (prior.T @ (given / (prior @ confusion))) + _PRIOR_LABELS * start, "l1")
    return confusion


def _given(pairs: Pairs, spans: Spans) -> np.ndarray:
    return np.eye(len(pairs.labels), dtype=np.float32)[pairs.given[spans.sample]]


def _log_shares(labels: np.ndarray) -> np.ndarray:
    return np.log(labels.mean(axis=0) + 1e-9)
