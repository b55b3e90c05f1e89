"""Real noise is systematic, so a model that was trained on it agrees with it. These sources were not."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from hf_sslre.errors import SSLREError
from hf_sslre.selection.entailment import Entailment
from hf_sslre.selection.entries import UNLABELLED, Entries
from hf_sslre.selection.wording import labelled_by_pair, stated_odds

_LABEL_WEIGHT = 0.25
_PLAUSIBLE = 0.1
_CLEARLY_ENTAILED = 0.8


class Opinion(NamedTuple):
    odds: np.ndarray  # The log odds that the label is wrong.
    replacement: np.ndarray  # What to train on if it is: another label, or UNLABELLED.
    stated: np.ndarray  # If the only other possibility is the negative label, the chance of the given one; else NaN.


class SecondOpinion:
    """Asks an entailment model about the descriptions, if there are any, and reads the wording of distant labels."""

    def __init__(self, entries: Entries, ask: Entailment | None = None, read_wording: bool = True) -> None:
        self.entries = entries
        self.ask = ask
        self.given = entries.given[entries.labelled]
        self.reads_wording = read_wording and labelled_by_pair(entries)
        relations = [label for index, label in enumerate(entries.labels) if index != entries.negative_id]
        described = [label for label in relations if ask and label in ask.descriptions]
        if ask and not described:
            raise SSLREError(f"the descriptions name none of the relations in the rows, such as {relations[0]!r}")
        self.undescribed = [label for label in relations if ask and label not in described]
        self._has_description = np.isin(entries.labels, described)
        self.entailment = self._entailment_of(self.given, True)

    def __call__(self, odds: np.ndarray, rival: np.ndarray, rival_support: np.ndarray) -> Opinion:
        """Revise the odds that the labels alone gave. `rival` is each entry's best-supported other label."""
        negative_id = self.entries.negative_id
        sources = np.ma.masked_invalid([entailed_odds(self.entailment), self._wording])
        odds = np.where(sources.count(axis=0) > 0, -sources.mean(axis=0).filled(0) + self._ranking(odds), odds)

        negative, plausible = self.given == negative_id, rival_support > _PLAUSIBLE
        rival_entailment = self._entailment_of(rival, np.where(negative, plausible, odds > 0))
        confirmed = rival_entailment > _CLEARLY_ENTAILED
        # A negative row that states a relation is a fact that the knowledge base lacks.
        odds = np.where(negative & confirmed, np.maximum(odds, entailed_odds(rival_entailment)), odds)

        # A distant label is true of its pair. If it is wrong, the sentence does not state it.
        distant = ~np.isnan(self._wording) & ~confirmed
        unstated = distant | ((rival == negative_id) & plausible & (self.entailment < 0.5))
        replacement = np.select([confirmed, unstated], [rival, negative_id or 0], UNLABELLED)
        return Opinion(odds, replacement, np.where(distant, expit(-odds), np.nan))

    def _ranking(self, odds: np.ndarray) -> np.ndarray | float:
        """Beside entailment, the labels' own evidence helps to rank rows. It cannot say how many are wrong."""
        asked = ~np.isnan(self.entailment)
        return asked * _LABEL_WEIGHT * (odds - np.median(odds[asked])) if asked.any() else 0.0

    @cached_property
    def _wording(self) -> np.ndarray:
        return stated_odds(self.entries) if self.reads_wording else np.full(len(self.given), np.nan)

    def _entailment_of(self, labels: np.ndarray, wanted: np.ndarray | bool) -> np.ndarray:
        """For one label for each labelled entry; NaN where it is not wanted or has no description."""
        entries = self.entries
        scores = np.full(len(labels), np.nan, np.float32)
        if self.ask:
            asked = np.flatnonzero(self._has_description[labels] & wanted)
            rows = [entries.rows[index] for index in entries.row[asked]]
            scores[asked] = self.ask(rows, [entries.labels[index] for index in labels[asked]])
        return scores


def entailed_odds(entailment: np.ndarray) -> np.ndarray:
    return logit(np.clip(entailment, 1e-4, 1 - 1e-4))
