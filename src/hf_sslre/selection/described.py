"""What relation descriptions add: a second opinion on each label, and a better label for some."""

import numpy as np
from scipy.special import logit

from hf_sslre.errors import SSLREError
from hf_sslre.selection.entailment import Entailment
from hf_sslre.selection.entries import UNLABELLED, Entries

_LABEL_WEIGHT = 0.5
_PLAUSIBLE = 0.1
_CLEARLY_ENTAILED = 0.8


class Described:
    """Puts questions about a set of entries to the entailment model."""

    def __init__(self, entries: Entries, ask: Entailment) -> None:
        self.entries = entries
        self.ask = ask
        relations = [label for index, label in enumerate(entries.labels) if index != entries.negative_id]
        self.has_description = np.array([label in relations and label in ask.descriptions for label in entries.labels])
        self.undescribed = [label for label in relations if label not in ask.descriptions]
        if not self.has_description.any():
            raise SSLREError(f"the descriptions name none of the relations in the rows, such as {relations[0]!r}")

    def entailment(self, labels: np.ndarray, wanted: np.ndarray | bool = True) -> np.ndarray:
        """For one label for each labelled entry; NaN where it is not wanted or has no description."""
        entries = self.entries
        asked = np.flatnonzero(self.has_description[labels] & wanted)
        scores = np.full(len(labels), np.nan, np.float32)
        rows = [entries.rows[index] for index in entries.row[asked]]
        scores[asked] = self.ask(rows, [entries.labels[index] for index in labels[asked]])
        return scores

    def second_opinion(
        self, odds: np.ndarray, entailment: np.ndarray, rival: np.ndarray, rival_support: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """New log odds that each label is wrong, and the label that should replace it, or else UNLABELLED."""
        entries = self.entries
        asked = ~np.isnan(entailment)
        # Real noise is systematic, so the labels' own evidence ranks the rows, but cannot say how many are wrong.
        odds = np.where(asked, odds_against(entailment) + _LABEL_WEIGHT * (odds - np.median(odds[asked])), odds)
        negative = entries.given[entries.labelled] == entries.negative_id
        plausible = rival_support > _PLAUSIBLE
        rival_entailment = self.entailment(rival, np.where(negative, plausible, odds > 0))
        confirmed = rival_entailment > _CLEARLY_ENTAILED
        # A negative row that states a relation is a fact that the knowledge base lacks.
        odds = np.where(negative & confirmed, np.maximum(odds, -odds_against(rival_entailment)), odds)
        states_nothing = (rival == entries.negative_id) & plausible & (entailment < 0.5)
        return odds, np.where(confirmed | states_nothing, rival, UNLABELLED)


def odds_against(entailment: np.ndarray) -> np.ndarray:
    return -logit(np.clip(entailment, 1e-4, 1 - 1e-4))
