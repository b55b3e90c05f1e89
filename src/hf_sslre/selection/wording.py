"""Evidence for labels that came from a knowledge base: is the wording typical of the relation, names aside?

Such a label belongs to the pair, whatever the sentence says. A network learns it from the names, and then agrees
with it. A model that sees only the words between and beside the names cannot.
"""

import numpy as np

from hf_sslre.data.rows import pair_key
from hf_sslre.selection.entries import Entries
from hf_sslre.selection.words import cues, held_out_lift

_LEAST_RELATION_ROWS = 200
_LEAST_REPEATED = 0.25
_MOST_UNRELATED = 0.02
# Wording must favour the relation by this much, in log odds, before the label is more likely right than wrong.
_EVEN_ODDS = 1.0


def labelled_by_pair(entries: Entries) -> bool:
    """The mark of distant supervision: related pairs recur, and hardly ever in a sentence labelled negative."""
    if entries.negative_id is None:
        return False
    related = entries.carried.sum(axis=1) > entries.carried[:, entries.negative_id]
    sentences: dict[tuple[str, str], dict[str, bool]] = {}
    for row, is_related in zip(entries.rows_at(entries.first_of_mention), related.tolist(), strict=True):
        found = sentences.setdefault(pair_key(row), {})
        found[row["text"]] = is_related or found.get(row["text"], False)
    recurring = [
        value for found in sentences.values() if len(found) > 1 and any(found.values()) for value in found.values()
    ]
    return (
        related.sum() >= _LEAST_RELATION_ROWS
        and sum(recurring) >= _LEAST_REPEATED * related.sum()
        and recurring.count(False) <= _MOST_UNRELATED * len(recurring)
    )


def stated_odds(entries: Entries) -> np.ndarray:
    """For each labelled entry, the log odds that its wording states its relation; NaN for negative entries."""
    lift, given = held_out_lift(entries, cues, 0.3), entries.given[entries.labelled]
    odds = lift[entries.copy_of, given] - lift[entries.copy_of, entries.negative_id] - _EVEN_ODDS
    return np.where(given == entries.negative_id, np.nan, odds)
