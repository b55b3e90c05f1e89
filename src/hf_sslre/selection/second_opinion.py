"""Real noise is systematic, so a model that was trained on it agrees with it. These sources do not."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from hf_sslre.errors import SSLREError
from hf_sslre.selection.entailment import Entailment
from hf_sslre.selection.entries import UNLABELLED, Entries
from hf_sslre.selection.keywords import labelled_by_keywords, nearby_label_shares
from hf_sslre.selection.label_noise import reranked, share_of_given
from hf_sslre.selection.wording import labelled_by_pair, stated_odds

_MINOR_WEIGHT = 0.25
_PLAUSIBLE = 0.1
_CLEARLY_ENTAILED = 0.8


class Opinion(NamedTuple):
    odds: np.ndarray  # The log odds that the label is wrong.
    rival: np.ndarray  # The best other label.
    replacement: np.ndarray  # What to train on if it is wrong: another label, or UNLABELLED.
    stated: np.ndarray  # If the label shares its weight with one other, its share; else NaN.


class SecondOpinion:
    """Asks an entailment model about any descriptions, and reads the wording of distant and of rule labels."""

    def __init__(self, entries: Entries, ask: Entailment | None = None, read_wording: bool = True) -> None:
        self.entries = entries
        self.ask = ask
        self.given = entries.given[entries.labelled]
        self.reads_wording = read_wording and labelled_by_pair(entries)
        self.reads_keywords = read_wording and not self.reads_wording and labelled_by_keywords(entries)
        relations = [label for index, label in enumerate(entries.labels) if index != entries.negative_id]
        described = [label for label in relations if ask and label in ask.descriptions]
        if ask and not described:
            raise SSLREError(f"the descriptions name none of the relations in the rows, such as {relations[0]!r}")
        self.undescribed = [label for label in relations if ask and label not in described]
        self._has_description = np.isin(entries.labels, described)
        self.entailment = self._entailment_of(self.given, True)

    def __call__(self, odds: np.ndarray, support: np.ndarray, pupil: np.ndarray | None = None) -> Opinion:
        """Revise the odds that the labels alone gave.

        Args:
            support: [mentions, labels] from neighbours and classifier.
            pupil: Each label's probability under a model that was trained on the last opinion, if there is one.
        """
        negative_id = self.entries.negative_id
        odds = self._revised(odds, pupil)
        if self.reads_keywords:  # A model that was trained on the rules would only repeat them.
            support = self._nearby if pupil is None else (support + self._nearby) / 2
        rival, rival_support = self.entries.best_other(support)

        negative, plausible = self.given == negative_id, rival_support > _PLAUSIBLE
        rival_entailment = self._entailment_of(rival, np.where(negative, plausible, odds > 0))
        confirmed = rival_entailment > _CLEARLY_ENTAILED
        # A negative row that states a relation is a fact that the knowledge base lacks.
        odds = np.where(negative & confirmed, np.maximum(odds, log_odds(rival_entailment)), odds)

        # A distant label is true of its pair. If it is wrong, the sentence does not state it.
        distant = self.reads_wording & ~np.isnan(self._wording) & ~confirmed
        unstated = distant | ((rival == negative_id) & plausible & (self.entailment < 0.5))
        # Without a description to ask about, a doubtful rule shares the row with the rule that fits best beside it.
        nearer = self.reads_keywords & (odds > 0) & ~unstated & np.isnan(rival_entailment)
        replacement = np.select([confirmed | nearer, unstated], [rival, negative_id or 0], UNLABELLED)
        own = expit(-odds)
        # A rejected label is the more surely wrong if the sentence states its rival.
        odds = odds + (odds > 0) * _MINOR_WEIGHT * np.fmax(log_odds(rival_entailment), 0)
        return Opinion(
            odds, rival, replacement, np.select([distant, nearer], [own, own / (own + rival_support)], np.nan)
        )

    def _revised(self, odds: np.ndarray, pupil: np.ndarray | None) -> np.ndarray:
        entailed = log_odds(self.entailment)
        sources = np.ma.masked_invalid([entailed, self._wording]).mean(axis=0)
        alone = ~np.isnan(entailed) & (not (self.reads_wording or self.reads_keywords))
        if alone.any() and (odds[alone] > 0).sum() > (entailed[alone] < 0).sum() / 2:
            # The labels give away most of the noise themselves, so it is not systematic, and they are the better judge.
            return reranked(self.entries, odds, _MINOR_WEIGHT * sources.filled(0))
        if pupil is not None:
            # It has seen the sources' verdicts on all similar rows, and so evens out their slips.
            # But it is slow to learn a small relation, and must not vote that one down as a whole.
            change = log_odds(pupil) - sources
            sources = sources + (change - np.minimum(self._class_means(change), 0)) / 2
        elif alone.any():
            # The labels' own evidence helps to rank rows. It cannot say how many are wrong.
            sources -= alone * _MINOR_WEIGHT * (odds - np.median(odds[alone]))
        return (-sources).filled(odds)

    def _class_means(self, values: np.ma.MaskedArray) -> np.ndarray:
        sums, counts = (np.bincount(self.given, one) for one in (values.filled(0), ~np.ma.getmaskarray(values)))
        return (sums / np.maximum(counts, 1))[self.given]

    @cached_property
    def _nearby(self) -> np.ndarray:
        return nearby_label_shares(self.entries)

    @cached_property
    def _wording(self) -> np.ndarray:
        """For each labelled entry, the log odds that the words near its pair bear it out; NaN if they are not read."""
        if self.reads_keywords:
            return log_odds(share_of_given(self.entries, self._nearby))
        return stated_odds(self.entries) if self.reads_wording else np.full(len(self.given), np.nan)

    def _entailment_of(self, labels: np.ndarray, wanted: np.ndarray | bool) -> np.ndarray:
        """For one label for each labelled entry; NaN where it is not wanted or has no description."""
        scores = np.full(len(labels), np.nan, np.float32)
        if self.ask:
            asked = np.flatnonzero(self._has_description[labels] & wanted)
            names = [self.entries.labels[index] for index in labels[asked]]
            scores[asked] = self.ask(self.entries.rows_at(asked), names)
        return scores


def log_odds(probability: np.ndarray) -> np.ndarray:
    return logit(np.clip(probability, 1e-4, 1 - 1e-4))
