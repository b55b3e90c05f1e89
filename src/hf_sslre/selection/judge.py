"""Gather the evidence on each pair, and weigh it with the label model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np
from scipy.special import log_softmax

from hf_sslre.errors import SSLREError
from hf_sslre.selection import label_model
from hf_sslre.selection.co_training import co_train, sentence_trust
from hf_sslre.selection.entries import Entries
from hf_sslre.selection.evidence import Evidence
from hf_sslre.selection.sources import EvidenceSource, ModelOutputs, Pairs
from hf_sslre.selection.sources.lexical import share_labelled_by_pair, unstated_shares
from hf_sslre.selection.sources.network import Classifier, Neighbours, TrainedModel
from hf_sslre.selection.sources.spans import Spans
from hf_sslre.selection.verdicts import Rule, verdicts
from hf_sslre.selection.votes import Votes

_LIKELY_LABELS = 15
_SCORE_LIMIT = 12.0
# The network behind these sources was trained on each pair's own label, and may have memorised it.
_IN_SAMPLE = (Classifier.name, Neighbours.name, TrainedModel.name)


@dataclass(frozen=True)
class Judge:
    """Judges one set of entries, as often as there is a better model.

    Args:
        fixed_weights: By source, in place of the estimated ones.
    """

    entries: Entries
    neighbours: Neighbours
    sources: Sequence[EvidenceSource]
    rule: Rule = field(default_factory=Rule)
    fixed_weights: Mapping[str, float] = field(default_factory=dict)

    def first(self, outputs: ModelOutputs, fine_tuned: np.ndarray | None = None) -> Evidence:
        """`outputs` has a row for each labelled pair: `entries.first_of_mention`.

        Args:
            fine_tuned: The logits of a model that was fine-tuned on the checked rows; for those, out of fold.
        """
        state, weights = self._weighed(outputs, fine_tuned)
        return verdicts(
            self.entries, self.votes, state["first_posterior"], state, weights, outputs.embeddings, self.rule
        )

    def _weighed(
        self, outputs: ModelOutputs, fine_tuned: np.ndarray | None
    ) -> tuple[dict[str, np.ndarray], dict[str, float]]:
        """The posterior with the scores behind it, and each source's weight."""
        entries, candidates = self.entries, self._candidates(outputs.logits)
        given, first = self._unchecked_labels(candidates)
        pairs = Pairs(entries.rows_at(entries.first_of_mention), entries.labels, entries.negative_id, first, candidates)
        sources = [self.neighbours, *self.sources]
        learned = {one.name: _scores_of(one, pairs, outputs) for one in sources if getattr(one, "fits_labels", False)}
        scores = dict(learned)

        # Sources that learn from the labels find the noise that they cannot learn.
        log_prior, log_posterior, log_held_out, weights = self._from_learned(pairs, given, learned)

        # Where the labels follow the sentence, the pair's own views find noise that can be learned too.
        spans = next((source for source in sources if isinstance(source, Spans)), None)
        if spans and (trust := min(self.fixed_weights.get("co-training", sentence_trust(pairs, spans)), 1)):
            by_views, by_all = co_train(pairs, spans, scores.get("words"), self.votes)
            # Negative labels stay: a sentence may deny what its pair suggests.
            share = np.float32(trust) * (first != entries.negative_id)[:, None]
            log_prior, log_posterior = _mixed(log_prior, by_views, share), _mixed(log_posterior, by_all, share)
            weights = {name: weight * (1 - trust) for name, weight in weights.items()} | {"co-training": trust}
            scores["co-training"] = by_views.clip(-_SCORE_LIMIT)

        # Independent sources find systematic noise too.
        related, independent = candidates != entries.negative_id, []
        decoys = related & (self.votes.shares(candidates) == 0)
        if reads_wording := "words" in learned and entries.negative_id is not None:
            by_pair = share_labelled_by_pair(pairs, log_held_out)
            pairs = replace(pairs, by_pair=self.fixed_weights.get("wording", by_pair))
        for name, source in ((one.name, one) for one in sources if one.name not in learned):
            scores[name] = _against_negative(_scores_of(source, pairs, outputs), related)
            fit = label_model.fit_two_groups(
                candidates, scores[name], given & related, decoys, len(pairs.labels), self.fixed_weights.get(name)
            )
            independent.append(fit._replace(weight=1.0))
            weights[name] = fit.weight
        if reads_wording:
            # So do the words, as far as the labels follow the pair: a knowledge base never read them.
            scores["wording"] = _against_negative(scores["words"], related)
            trust = weights["wording"] = pairs.by_pair
            # The words are in the pool too, so here they count half.
            log_ratio = np.where(given, np.nan_to_num(scores["wording"]) / 2, 0)
            independent.append(label_model.IndependentEvidence(unstated_shares(pairs), log_ratio, trust, unstated=True))
        log_posterior = label_model.add_independent(pairs, given, log_prior, log_posterior, independent)

        # Checked rows say how far to trust all of that.
        if fine_tuned is not None:
            scores["checked"] = np.take_along_axis(log_softmax(fine_tuned, axis=1), candidates, 1).clip(-_SCORE_LIMIT)
            checked, fixed = entries.marks(candidates, checked=True), self.fixed_weights.get("checked")
            log_posterior, weights["checked"] = label_model.fit_checked(
                candidates, log_posterior, scores["checked"], self.votes, checked, len(pairs.labels), fixed
            )
        state = {"candidates": candidates, "first_posterior": log_posterior, "nearest": self.neighbours.nearest}
        disputed = reduce(np.logical_or, (one.disputed for one in independent), np.zeros_like(given))
        if fine_tuned is None and disputed.any():  # Checked rows would have settled who is right.
            state["disputed"] = disputed
        state |= {f"scores/{name}": values.astype(np.float16, copy=False) for name, values in scores.items()}
        return state, weights

    def _from_learned(
        self, pairs: Pairs, given: np.ndarray, scores: dict[str, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[str, float]]:
        """log P(true label | evidence), the same given the votes too, the held-out pool, and each source's weight.

        A network that has memorised wrong labels wins the pool of all sources, and hides the noise. So the sources
        that are wholly out of fold get a pool of their own.
        """
        candidates, classes = pairs.candidates, len(pairs.labels)
        held_out = [name for name in scores if name not in _IN_SAMPLE]
        (log_all, of_all), (log_held_out, of_held_out) = label_model.pool_sources(
            candidates, scores, [scores, held_out or scores], self.votes.shares(candidates), classes, self.fixed_weights
        )
        log_voted = log_softmax((log_all + log_held_out) / 2, axis=1)
        weights = {name: self.fixed_weights.get(name, (of_all[name] + of_held_out.get(name, 0)) / 2) for name in scores}
        one, other = (
            label_model.anchor_confusion(candidates, pool, given, classes) for pool in (log_all, log_held_out)
        )
        confusion = np.where((one.diagonal() < other.diagonal())[:, None], one, other)
        log_prior, log_likelihood = label_model.fit_votes(candidates, log_voted, self.votes, confusion)
        if weights.get(TrainedModel.name):
            trained = scores[TrainedModel.name]
            log_prior, log_likelihood = label_model.with_trained_model(trained, given, log_prior, log_likelihood)
        return log_prior, log_softmax(log_prior + log_likelihood, axis=1), log_held_out, weights

    def again(self, outputs: ModelOutputs, earlier: Evidence) -> Evidence:
        """Average the first verdict with the student, the model that was trained on the last one.

        The student has also memorised the wrong labels that were kept, so it only says which labels are wrong, and the
        first verdict how many.
        """
        if self.rule.name != "evidence":
            return self.first(outputs)
        candidates, first = earlier.state["candidates"], earlier.state["first_posterior"]
        student = np.take_along_axis(log_softmax(outputs.logits, axis=1), candidates, 1).clip(-_SCORE_LIMIT)
        log_posterior = label_model.with_noise_rates((first + student) / 2, first, *self._unchecked_labels(candidates))
        state = earlier.state | {"scores/student": student.astype(np.float16)}
        weights = earlier.weights | {"student": 0.5}
        return verdicts(self.entries, self.votes, log_posterior, state, weights, outputs.embeddings, self.rule)

    @cached_property
    def votes(self) -> Votes:
        return Votes.from_entries(self.entries)

    def _candidates(self, logits: np.ndarray) -> np.ndarray:
        """For each pair: its labels, those voted for, the negative label, the model's likeliest, and a few others."""
        entries, cost = self.entries, -logits.clip(-1e3, 1e3)
        if entries.negative_id is not None:
            cost[:, entries.negative_id] -= 4e3
        cost[self.votes.pair, self.votes.label] -= 8e3
        cost[entries.mention[entries.labelled], entries.given[entries.labelled]] -= 16e3
        likely = max(_LIKELY_LABELS, int(entries.mention_labels.sum(axis=1).max()) + 1)
        width, random, parts = likely + label_model.SAMPLED_LABELS, np.random.default_rng(0), []
        for part in np.array_split(cost, len(cost) // 100_000 + 1):
            order = np.argsort(part, axis=1, kind="stable")
            if order.shape[1] > width:
                order[:, likely:] = random.permuted(order[:, likely:], axis=1)
            parts.append(order[:, :width].astype(np.int32))
        return np.concatenate(parts)

    def _unchecked_labels(self, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The labels as they were before any check: marks on the candidates, and the id of each pair's first."""
        shares, checked = self.votes.shares(candidates), self.entries.marks(candidates, checked=True)
        given = self.entries.marks(candidates) & ~checked.any(axis=1, keepdims=True)
        given[np.arange(len(given)), shares.argmax(axis=1)] |= ~given.any(axis=1) & shares.any(axis=1)
        given |= checked & ~given.any(axis=1, keepdims=True)
        return given, candidates[np.arange(len(given)), given.argmax(axis=1)]


def _scores_of(source: EvidenceSource, pairs: Pairs, outputs: ModelOutputs) -> np.ndarray:
    scores, shape = np.asarray(source.score(pairs, outputs), np.float32), (len(pairs), len(pairs.labels))
    if scores.shape != shape:
        raise SSLREError(
            f"the source {source.name!r} gave scores of shape {scores.shape}, not [pairs, labels]: {shape}"
        )
    return np.take_along_axis(scores, pairs.candidates, 1).clip(-_SCORE_LIMIT, _SCORE_LIMIT).astype(np.float16)


def _mixed(log_one: np.ndarray, log_other: np.ndarray, share: np.ndarray) -> np.ndarray:
    return np.log((1 - share) * np.exp(log_one) + share * np.exp(log_other) + 1e-30)


def _against_negative(scores: np.ndarray, related: np.ndarray) -> np.ndarray:
    """Each relation's log odds against the negative label, where the source scores that too."""
    return np.where(related, scores - np.where(related, 0, np.nan_to_num(scores)).sum(axis=1, keepdims=True), np.nan)
