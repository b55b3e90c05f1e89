"""What the labellers said about each pair: the rows' `votes`, or else their given labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hf_sslre.data.rows import Row
from hf_sslre.review.labels import given_labels
from hf_sslre.selection.entries import Entries

GIVEN = ""  # The voter behind a label that no vote accounts for.


@dataclass(frozen=True)
class Votes:
    """One value for each vote, in the order of the pairs. A vote on a pair's copy counts once."""

    pair: np.ndarray
    label: np.ndarray
    voter: np.ndarray  # Index into `voters`.
    weight: np.ndarray  # From 0 to 1.
    voters: list[str]

    @classmethod
    def from_entries(cls, entries: Entries) -> "Votes":
        """A checked row votes as it did before the check, which shows how its labellers go wrong."""
        voters: dict[str, int] = {}
        rows, first = np.unique(entries.row[entries.labelled], return_index=True)
        listed = (
            (pair, voters.setdefault(voter, len(voters)), entries.label_ids[label], weight)
            for row, pair in zip(rows, entries.mention[first], strict=True)
            for voter, label, weight in _votes_of(entries.rows[row])
            if label in entries.label_ids
        )
        table = np.fromiter(listed, [("pair", "i8"), ("voter", "i8"), ("label", "i8"), ("weight", "f4")])
        table = table[np.unique(table[["pair", "voter", "label"]], return_index=True)[1]]
        pair, label, voter, weight = (
            np.ascontiguousarray(table[name]) for name in ("pair", "label", "voter", "weight")
        )
        return cls(pair, label, voter, weight, list(voters))

    def of(self, pairs: np.ndarray) -> "Votes":
        """The votes on these pairs, which must be sorted, and are numbered anew."""
        kept = np.isin(self.pair, pairs)
        numbers = np.searchsorted(pairs, self.pair[kept])
        return Votes(numbers, self.label[kept], self.voter[kept], self.weight[kept], self.voters)

    def shares(self, candidates: np.ndarray) -> np.ndarray:
        """[pairs, candidates] each label's share of the pair's votes."""
        counts = np.zeros(candidates.shape, np.float32)
        votes, columns = np.nonzero(candidates[self.pair] == self.label[:, None])
        np.add.at(counts, (self.pair[votes], columns), self.weight[votes] + 1e-6)
        return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)

    def reliabilities(self, candidates: np.ndarray, posterior: np.ndarray, labels: list[str]) -> dict[str, Any]:
        """For each named voter, its number of votes and the expected share that is right, also by voted label."""
        if self.voters == [GIVEN]:
            return {}
        right = (posterior[self.pair] * (candidates[self.pair] == self.label[:, None])).sum(axis=1)

        def summary(among: np.ndarray) -> dict[str, Any]:
            return {"votes": len(among), "accuracy": round(float(right[among].mean()), 4)}

        order = np.argsort(self.voter, kind="stable")
        by_voter = zip(self.voters, np.split(order, np.bincount(self.voter).cumsum()[:-1]), strict=True)
        return {
            voter: summary(own)
            | {
                "labels": {
                    labels[label]: summary(own[self.label[own] == label]) for label in np.unique(self.label[own])
                }
            }
            for voter, own in by_voter
            if voter != GIVEN
        }


def _votes_of(row: Row) -> list[tuple[str, str, float]]:
    votes = [
        (vote["source"], vote["label"], 1.0 if vote.get("score") is None else vote["score"])
        for vote in row.get("votes") or ()
    ]
    return votes + [(GIVEN, label, 1.0) for label in given_labels(row) if all(label != voted for _, voted, _ in votes)]
