"""Put the rows that a person has checked among the training rows."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hf_sslre.data.reading import read_rows
from hf_sslre.data.rows import Row, brief, find_negative_label, label_key, labels_of, match_labels, mention_key
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath
from hf_sslre.review.decisions import load_decisions
from hf_sslre.review.labels import DESIGN_COLUMNS, Answer, answered, design_of

logger = logging.getLogger(__name__)

Sources = StrPath | Iterable[Any]
_REVIEW_COLUMNS = ("row", "noise_score", "flagged", "suggested", *DESIGN_COLUMNS)
_DECISIONS_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"(format_version|fingerprint|decisions)"\s*:')


def apply_checked(
    rows: Sequence[Row], sources: Sources | None, negative_label: str | None = None, keep_dropped: bool = False
) -> list[Row]:
    """`rows` with the answers of `sources`, followed by the checked rows that were not among them.

    An answered row gets `checked`, its former label in `original_relation` and, if it was drawn for a review, its
    `sampling_probability`. After the decision "unlabel" it is checked and has no label. After "drop" it is left out.

    Args:
        sources: One or several of: a file of rows in any readable format, the report's decisions, rows in Python.
        keep_dropped: Keep a dropped row in its place, without a label and with `dropped`.
    """
    if not (given := listed_sources(sources)):
        return list(rows)
    answers = Answers(rows, given, negative_label)
    result = []
    for index, row in enumerate(answers.rows):
        if (answer := answers.by_index.get(index)) is None:
            result.append(row)
        elif not answer.drop or keep_dropped:
            result.append(answered(row, answer, answers.negative_label) | ({"dropped": True} if answer.drop else {}))
    added = len(answers.rows) - len(rows)
    logger.info("Checked rows: %s among the rows, %s added", f"{len(answers.by_index) - added:,}", f"{added:,}")
    return result


def listed_sources(sources: Sources | None) -> list[Sources]:
    if sources is None or isinstance(sources, str | os.PathLike) or hasattr(sources, "shape"):
        return [] if sources is None else [sources]  # A `Dataset` and a `DataFrame` have a shape.
    if isinstance(sources, Mapping):
        raise SSLREError(f"expected checked rows, not a dict of {brief(list(sources))}: put a row in a list")
    items = list(sources)
    rows = [item for item in items if isinstance(item, Mapping)]
    return [item for item in items if not isinstance(item, Mapping)] + [rows] * bool(rows)


class Answers:
    """The sources' answers by row index. `rows` ends with the answered rows that were not among the given ones."""

    def __init__(
        self,
        rows: Sequence[Row],
        sources: Iterable[Sources],
        negative_label: str | None = None,
        fingerprint: str | None = None,
    ) -> None:
        self.rows, self._given = list(rows), rows
        self.by_index: dict[int, Answer] = {}
        self._labels = {label for row in rows for label in labels_of(row)}
        self._labels |= {vote["label"] for row in rows for vote in row.get("votes") or ()}
        self.negative_label = negative_label
        with suppress(SSLREError):  # Training says what is wrong with it.
            self.negative_label = find_negative_label(self._labels, negative_label)
        self._copies: dict[tuple, list[int]] = {}
        for index, row in enumerate(rows):
            self._copies.setdefault(mention_key(row), []).append(index)
        for number, source in enumerate(sources, 1):
            name = str(source) if isinstance(source, str | os.PathLike) else f"checked source {number}"
            found = self._of_decisions(name, fingerprint) if _holds_decisions(source) else self._of_rows(source, name)
            for index, answer in found:
                self._add(index, answer)

    def _of_rows(self, source: Sources, name: str) -> Iterator[tuple[int, Answer]]:
        """Within one source, several lines on one pair are its several labels, unless both answer a review."""
        merged: dict[tuple, tuple[Row, Answer]] = {}
        for number, row in enumerate(read_rows(source), 1):
            try:
                answer = Answer(tuple(labels_of(row)), design=design_of(row), origin=f"{name}: row {number}")
            except SSLREError as error:
                raise SSLREError(f"{name}: row {number}: {error}") from None
            if answer.labels:
                _, first = merged.get(mention_key(row), (row, replace(answer, labels=())))
                if first.labels and first.design and answer.design and not first.agrees(answer):
                    raise _conflict(row, first, answer)
                merged[mention_key(row)] = row, replace(first, labels=(*first.labels, *answer.labels))
        if not merged:
            logger.warning("%s holds no answer: a checked row needs a label in `relation`", name)
        for row, answer in merged.values():
            yield from ((index, answer) for index in self._find(row) or [self._append(row)])

    def _of_decisions(self, path: str, fingerprint: str | None) -> Iterator[tuple[int, Answer]]:
        """A decision holds for its row, and for the undecided copies that have no label besides those it saw."""
        own, copies = [], []
        for row, place, answer in load_decisions(path, self._given, fingerprint):
            found, seen = self._find(row), set(map(label_key, labels_of(row)))
            alike = [index for index in found if set(map(label_key, labels_of(self.rows[index]))) <= seen]
            if place in alike:
                own.append((place, answer))
                copies += [] if answer.drop else [(index, answer) for index in alike]  # A copy may be why it goes.
            elif found or answer.labels:
                own += [(index, answer) for index in alike or found or [self._append(row)]]
        decided = {index for index, _ in own}
        yield from own
        yield from ((index, answer) for index, answer in copies if index not in decided)

    def _add(self, index: int, answer: Answer) -> None:
        if not self._labels.issuperset(answer.labels):
            spelled = match_labels(answer.labels, self._labels, self.negative_label)
            answer = replace(answer, labels=tuple(spelled.values()))
        if index >= len(self._given):  # It was not drawn from these rows.
            answer = replace(answer, design={})
        for label in sorted(set(answer.labels) - self._labels):
            logger.warning("%s: no other row has the label %s, so it becomes a new class", answer.origin, brief(label))
            self._labels.add(label)
        earlier = self.by_index.setdefault(index, answer)
        if not earlier.agrees(answer):
            raise _conflict(self.rows[index], earlier, answer)
        self.by_index[index] = earlier if earlier.design else answer

    def _find(self, row: Row) -> list[int]:
        return self._copies.get(mention_key(row)) or self._loose_copies.get(_loose_key(row), [])

    @cached_property
    def _loose_copies(self) -> dict[tuple, list[int]]:
        found: dict[tuple, list[int]] = {}
        for index, row in enumerate(self._given):
            found.setdefault(_loose_key(row), []).append(index)
        return found

    def _append(self, row: Row) -> int:
        self._copies[mention_key(row)] = [len(self.rows)]
        self.rows.append({name: row[name] for name in row if name not in (*_REVIEW_COLUMNS, "relation", "checked")})
        return len(self.rows) - 1


def _conflict(row: Row, first: Answer, second: Answer) -> SSLREError:
    return SSLREError(f"two answers on {brief(row['text'])} conflict: {first}, but {second}")


def _loose_key(row: Row) -> tuple:
    """`mention_key` without white space, which spreadsheets change in a cell."""
    text, *offsets = mention_key(row)
    cuts = ["".join(unicodedata.normalize("NFD", text[:end]).split()) for end in (len(text), *offsets)]
    return cuts[0], *map(len, cuts[1:])


def _holds_decisions(source: Sources) -> bool:
    if not isinstance(source, str | os.PathLike) or not Path(source).is_file():
        return False
    with Path(source).open("rb") as file:
        return bool(_DECISIONS_START.match(file.read(200)))
