"""Training rows as arrays. An *entry* is one row with one of its labels, or an unlabelled row."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from hf_sslre.data.rows import Row, brief, labels_of, match_labels, mention_key
from hf_sslre.errors import SSLREError
from hf_sslre.model.packing_sslre import Passages, report_windows
from hf_sslre.review.labels import given_labels

if TYPE_CHECKING:  # `clean` reads verdicts, and should not wait for PyTorch.
    from hf_sslre.model.processing_sslre import SSLREProcessor

# What training may make of an entry in place of a label.
UNLABELLED, LEFT_OUT = -1, -2


def entry_labels(row: Row) -> list[str]:
    """The row's labels, or else its majority vote."""
    return labels_of(row) if row.get("checked") else given_labels(row)


def mentioned_labels(row: Row) -> list[str]:
    return labels_of(row) + [vote["label"] for vote in row.get("votes") or ()]


@dataclass(frozen=True)
class Entries:
    """The labelled entries in row order, then the unlabelled ones."""

    rows: Sequence[Row]
    labels: list[str]
    negative_id: int | None
    passages: Passages  # One pair for each entry.
    row: np.ndarray  # Index into `rows`.
    given: np.ndarray  # Label id, or UNLABELLED.
    mention: np.ndarray  # Shared by a row's copies and its twins with another label; numbered as first seen.
    checked: np.ndarray
    label_ids: dict[str, int]  # By the rows' own spellings.

    @classmethod
    def from_rows(
        cls, rows: Sequence[Row], labels: list[str], negative_id: int | None, processor: "SSLREProcessor"
    ) -> "Entries":
        spellings = {label for row in rows for label in mentioned_labels(row)}
        matched = match_labels(spellings, labels, None if negative_id is None else labels[negative_id])
        ids = {spelling: labels.index(label) for spelling, label in matched.items() if label in labels}
        listed = []
        for index, row in enumerate(rows):
            for label in mentioned_labels(row):
                if label not in ids:
                    raise SSLREError(
                        f"row {index + 1}: field 'relation': {brief(label)} is not among the model's {brief(labels)}"
                    )
            listed += [(index, ids[label]) for label in entry_labels(row)]
        if not listed:
            raise SSLREError("field 'relation': no row has a label")
        listed += [(index, UNLABELLED) for index, row in enumerate(rows) if not entry_labels(row)]
        row_of, given = np.array(listed).T
        mentions: dict[tuple, int] = {}
        mention = np.array([mentions.setdefault(mention_key(rows[index]), len(mentions)) for index in row_of])
        entry_rows = [rows[index] for index in row_of]
        checked = np.array([bool(row.get("checked")) for row in entry_rows]) & (given != UNLABELLED)
        passages = processor.tokenise(entry_rows)
        report_windows(entry_rows, passages, processor.tokenizer, processor.max_text_length)
        return cls(rows, labels, negative_id, passages, row_of, given, mention, checked, ids)

    def __len__(self) -> int:
        return len(self.given)

    @property
    def negative_label(self) -> str | None:
        return None if self.negative_id is None else self.labels[self.negative_id]

    @cached_property
    def labelled(self) -> slice:
        return slice(int((self.given != UNLABELLED).sum()))

    @cached_property
    def first_of_mention(self) -> np.ndarray:
        """For each labelled mention, its first entry."""
        return np.unique(self.mention[self.labelled], return_index=True)[1]

    @property
    def distinct(self) -> np.ndarray:
        """The labelled entries that are not a copy of an earlier one."""
        return self._copies[0]

    @property
    def copy_of(self) -> np.ndarray:
        """For each labelled entry, its place in `distinct`."""
        return self._copies[1]

    @cached_property
    def _copies(self) -> tuple[np.ndarray, np.ndarray]:
        keys = self.mention[self.labelled] * len(self.labels) + self.given[self.labelled]
        return np.unique(keys, return_index=True, return_inverse=True)[1:]

    @cached_property
    def mention_labels(self) -> sparse.csr_array:
        """[labelled mentions, labels] with a 1 for each label given."""
        ones = np.ones(len(self.distinct), np.float32)
        shape = len(self.first_of_mention), len(self.labels)
        return sparse.csr_array((ones, (self.mention[self.distinct], self.given[self.distinct])), shape=shape)

    def before_checks(self) -> np.ndarray:
        """`given` as the labellers had it. On these, checked rows show what a model makes of any other row."""
        labels = self.given.copy()
        for entry in np.flatnonzero(self.checked):
            earlier = [
                self.label_ids[label] for label in given_labels(self.rows[self.row[entry]]) if label in self.label_ids
            ]
            labels[entry] = earlier[0] if earlier and labels[entry] not in earlier else labels[entry]
        return labels

    def marks(self, candidates: np.ndarray, checked: bool = False) -> np.ndarray:
        """[mentions, candidates] whether an entry of the mention has that label; or only a checked one."""
        chosen = np.flatnonzero(self.checked if checked else self.given != UNLABELLED)
        mention, marks = self.mention[chosen], np.zeros(candidates.shape, bool)
        marks[mention, (candidates[mention] == self.given[chosen, None]).argmax(axis=1)] = True
        return marks

    def rows_at(self, entries: np.ndarray) -> list[Row]:
        return [self.rows[index] for index in self.row[entries]]

    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps(self.labels).encode())
        for values in (self.passages.tokens, self.passages.passage, self.passages.spans, self.given):
            digest.update(values.astype("<i8").tobytes())
        return digest.hexdigest()

    def votes_fingerprint(self) -> str:
        """Of what the label model reads beside the labels."""
        digest = hashlib.sha256(self.checked.tobytes() + self.passages.types.astype("<i8").tobytes())
        for row in self.rows:
            digest.update(json.dumps([row.get("votes"), row.get("original_relation")]).encode())
        return digest.hexdigest()
