"""From evidence on each label to a verdict on each row."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from hf_sslre.data.rows import Row

if TYPE_CHECKING:
    from hf_sslre.selection.evidence import Evidence

logger = logging.getLogger(__name__)

COLUMNS = ("noise_score", "flagged", "suggested")
NO_LABEL = ""  # what an unlabelled row has in a label-free audit; no real label is empty


def relation_from(labels: Iterable[str], negative_label: str | None) -> str | list[str] | None:
    """Corrected labels as a row's `relation`. A real relation beside the negative label replaces it."""
    distinct = [label for label in dict.fromkeys(labels) if label != NO_LABEL]
    kept = [label for label in distinct if label != negative_label] or distinct
    return kept if len(kept) > 1 else next(iter(kept), None)


def scored_rows(rows: Sequence[Row], evidence: "Evidence") -> Iterator[Row]:
    """A row is as bad as its worst label. A row that was not judged has no score."""
    if replaced := [name for name in COLUMNS if any(name in row for row in rows)]:
        logger.warning("The audit's results replace these columns of the input: %s", ", ".join(replaced))
    starts = np.searchsorted(evidence.row, np.arange(len(rows) + 1)).tolist()
    scores, flags = evidence.noise_score.tolist(), evidence.flagged.tolist()
    suggestions = [evidence.labels[label] for label in evidence.suggested]
    for row, start, end in zip(rows, starts, starts[1:], strict=False):
        flagged = any(flags[start:end])
        suggested = relation_from(suggestions[start:end], evidence.negative_label) if flagged else row.get("relation")
        yield row | {"noise_score": max(scores[start:end], default=None), "flagged": flagged, "suggested": suggested}
