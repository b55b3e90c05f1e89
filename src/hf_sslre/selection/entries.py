"""Training rows as arrays. An *entry* is one row with one of its labels, or an unlabelled row."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from hf_sslre.data.rows import Row, brief, labels_of, match_labels, mention_key
from hf_sslre.errors import SSLREError
from hf_sslre.model.packing_sslre import Passages
from hf_sslre.model.processing_sslre import SSLREProcessor, report_windows

# What training may make of an entry in place of a label.
UNLABELLED, LEFT_OUT = -1, -2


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

    @classmethod
    def from_rows(
        cls, rows: Sequence[Row], labels: list[str], negative_id: int | None, processor: SSLREProcessor
    ) -> "Entries":
        spellings = {label for row in rows for label in labels_of(row)}
        matched = match_labels(spellings, labels, None if negative_id is None else labels[negative_id])
        ids = {spelling: labels.index(label) for spelling, label in matched.items() if label in labels}
        listed = []
        for index, row in enumerate(rows):
            for label in labels_of(row):
                if label not in ids:
                    raise SSLREError(
                        f"row {index + 1}: field 'relation': {brief(label)} is not among the model's {brief(labels)}"
                    )
                listed.append((index, ids[label]))
        if not listed:
            raise SSLREError("field 'relation': no row has a label")
        listed += [(index, UNLABELLED) for index, row in enumerate(rows) if not labels_of(row)]
        row_of, given = np.array(listed).T
        mentions: dict[tuple, int] = {}
        mention = np.array([mentions.setdefault(mention_key(rows[index]), len(mentions)) for index in row_of])
        entry_rows = [rows[index] for index in row_of]
        passages = processor.tokenise(entry_rows)
        report_windows(entry_rows, passages, processor)
        return cls(rows, labels, negative_id, passages, row_of, given, mention)

    def __len__(self) -> int:
        return len(self.given)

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

    @cached_property
    def carried(self) -> np.ndarray:
        """`mention_labels` as a dense mask."""
        return self.mention_labels.astype(bool).toarray()

    def rows_at(self, entries: np.ndarray) -> list[Row]:
        return [self.rows[index] for index in self.row[entries]]

    def best_other(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each labelled entry, the best label that its mention lacks in [mentions, labels], and its score."""
        others, mention = np.where(self.carried, -1, scores), self.mention[self.labelled]
        return others.argmax(axis=1)[mention], others.max(axis=1)[mention]

    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps(self.labels).encode())
        for values in (self.passages.tokens, self.passages.passage, self.passages.spans, self.given):
            digest.update(values.astype("<i8").tobytes())
        return digest.hexdigest()
