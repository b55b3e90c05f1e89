"""Weigh the evidence on each label, and split the entries."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.special import expit, softmax

from hf_sslre.model.running_sslre import Outputs
from hf_sslre.selection.entries import LEFT_OUT, UNLABELLED, Entries
from hf_sslre.selection.evidence import ARRAY_NAMES, Evidence
from hf_sslre.selection.label_noise import share_of_given, with_words, wrong_label_odds
from hf_sslre.selection.neighbours import unit_length
from hf_sslre.selection.quota import rank_in_class, within_quota
from hf_sslre.selection.second_opinion import SecondOpinion, log_odds
from hf_sslre.selection.votes import neighbour_votes

LEAST_ROWS_TO_JUDGE = 10
_LEAST_KEPT_IN_A_CLASS = 3
_SURE_ODDS = 1e-3
_VOTE_WEIGHT = 0.2


@dataclass(frozen=True)
class Judge:
    """Judges one set of entries, as often as there is a better model.

    Args:
        rule: "evidence", "quota", "entailment" or "random".
        neighbours: K. The default is the root of the number of mentions, at most 100.
        finds_strays: Suspect rows that resemble no class. That ranks better, but spares wrong labels of the negative
            class and costs small classes right ones, which training cannot afford.
        uses_words: Let a held-out model of each row's words help to rank the labels.
    """

    entries: Entries
    second_opinion: SecondOpinion
    rule: str = "evidence"
    neighbours: int | None = None
    quota_quantile: float = 0.8
    seed: int = 0
    device: torch.device | None = None
    finds_strays: bool = False
    uses_words: bool = False

    def __call__(self, outputs: Outputs, earlier: Evidence | None = None) -> Evidence:
        """`outputs` has a row for each labelled mention: `entries.first_of_mention`. `earlier` is the last verdict."""
        entries = self.entries
        mention, given = entries.mention[entries.labelled], entries.given[entries.labelled]
        vectors = unit_length(outputs.embeddings)
        count = self.neighbours or min(max(math.isqrt(len(vectors)), 3), 100)
        votes, nearest = neighbour_votes(vectors, entries.mention_labels, count, self.device)
        probabilities = softmax(outputs.logits, axis=1)
        # Half a vote for every label, or one that no neighbour carries could not be told from another.
        support = (votes + 0.5 / count) ** _VOTE_WEIGHT * probabilities ** (1 - _VOTE_WEIGHT)
        support /= support.sum(axis=1, keepdims=True)
        vote, probability = share_of_given(entries, votes), share_of_given(entries, probabilities)
        rival, _ = entries.best_other(support)

        logits = outputs.logits if self.finds_strays else None
        odds = wrong_label_odds(entries, votes, support, logits, earlier.label_odds if earlier else None)
        odds = label_odds = with_words(entries, odds) if self.uses_words else odds
        entailment = self.second_opinion.entailment
        replacement, stated = np.full(len(given), UNLABELLED), np.full(len(given), np.nan)
        if self.rule == "evidence":
            odds, rival, replacement, stated = self.second_opinion(odds, support, probability if earlier else None)
        elif self.rule == "entailment":
            odds = np.nan_to_num(-log_odds(entailment), nan=-np.inf)
        elif self.rule == "random":
            odds = self._like_first_copy(np.random.default_rng(self.seed).permutation(odds[entries.distinct]))
        elif self.rule == "quota":
            agrees = votes[mention, given] >= entries.best_other(votes)[1]
            distinct = entries.distinct
            kept = within_quota(given[distinct], vote[distinct], agrees[distinct], self.quota_quantile)
            odds = np.where(self._like_first_copy(kept), -1 - vote, 2 - vote)

        protected = self._protected(odds)
        odds = np.where(protected, np.minimum(odds, -_SURE_ODDS), odds)
        flagged = odds > _SURE_ODDS
        # A mention that keeps one of its labels is no unlabelled text, and no negative row either.
        keeps_twin = np.bincount(mention, weights=~flagged)[mention] > 0
        target = np.where(flagged, np.where(keeps_twin, LEFT_OUT, replacement), given)
        kept_label = np.zeros(len(vectors), np.int64)
        kept_label[mention[~flagged]] = given[~flagged]
        better = np.select([keeps_twin, replacement >= 0], [kept_label[mention], replacement], rival)
        return self.restore(
            {
                "row": entries.row[entries.labelled],
                "given": given,
                "noise_score": expit(odds).astype(np.float32),
                "flagged": flagged,
                "suggested": np.where(flagged, better, given),
                "target": target,
                "stated": np.where(protected, np.nan, stated).astype(np.float32),
                "label_odds": label_odds,
                "vote": vote,
                "probability": probability,
                "entailment": entailment,
                "neighbours": np.where(nearest < 0, -1, entries.first_of_mention[nearest])[mention],
                "vectors": vectors[mention],
            }
        )

    def restore(self, arrays: dict[str, np.ndarray]) -> Evidence:
        labels, negative = self.entries.labels, self.entries.negative_id
        return Evidence(
            labels=labels,
            negative_label=None if negative is None else labels[negative],
            too_small=[
                label for label, size in zip(labels, self._sizes, strict=True) if 0 < size < LEAST_ROWS_TO_JUDGE
            ],
            **{name: arrays[name] for name in ARRAY_NAMES},
        )

    @cached_property
    def _sizes(self) -> np.ndarray:
        return self.entries.mention_labels.sum(axis=0)

    def _protected(self, odds: np.ndarray) -> np.ndarray:
        """The best few entries of every class, and all of a class too small to judge."""
        given = self.entries.given[self.entries.distinct]
        best = rank_in_class(given, odds[self.entries.distinct]) < _LEAST_KEPT_IN_A_CLASS
        return self._like_first_copy(best | (self._sizes[given] < LEAST_ROWS_TO_JUDGE))

    def _like_first_copy(self, values: np.ndarray) -> np.ndarray:
        """From one value for each distinct entry to one for each labelled entry."""
        return values[self.entries.copy_of]
