"""A short account of a file of rows."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from hf_sslre.data.rows import Row, find_negative_label, labels_of, mention_key, pair_key
from hf_sslre.errors import SSLREError

logger = logging.getLogger(__name__)


@dataclass
class Summary:
    rows: int
    unlabelled_rows: int
    duplicate_rows: int
    sentences: int
    entity_pairs: int
    mean_pairs_in_sentence: float
    max_pairs_in_sentence: int
    pairs_with_several_labels: int
    longest_text: int
    negative_label: str | None
    labels: dict[str, int]

    def __str__(self) -> str:
        lines = [
            f"{self.rows:>10,}  rows",
            f"{self.unlabelled_rows:>10,}  without a label",
            f"{self.duplicate_rows:>10,}  duplicates (same text, spans and labels as an earlier row)",
            f"{self.sentences:>10,}  sentences, of up to {self.longest_text:,} characters",
            f"{self.mean_pairs_in_sentence:>10.2f}  pairs in a sentence, at most {self.max_pairs_in_sentence:,}",
            f"{self.pairs_with_several_labels:>10,}  pairs with several labels in one sentence",
            f"{self.entity_pairs:>10,}  distinct entity pairs (bags)",
            f"{len(self.labels):>10,}  labels" + ":" * bool(self.labels),
        ]
        for label, count in self.labels.items():
            lines.append(
                f"{count:>10,}  {count / self.rows:>6.1%}  {label}" + " (negative)" * (label == self.negative_label)
            )
        return "\n".join(lines)


def summarize(rows: Iterable[Row], negative_label: str | None = None) -> Summary:
    """Holds a hash for each distinct row, and no text."""
    labels: Counter[str] = Counter()
    pairs_in_sentence: Counter[int] = Counter()
    first_labels: dict[int, int] = {}
    distinct, bags, several_labels = set(), set(), set()
    count = unlabelled = longest = 0
    for row in rows:
        given = labels_of(row)
        mention, label_set = hash(mention_key(row)), hash(frozenset(given))
        count += 1
        unlabelled += not given
        longest = max(longest, len(row["text"]))
        labels.update(given)
        distinct.add(hash((mention, label_set)))
        bags.add(hash(pair_key(row)))
        pairs_in_sentence[hash(row["text"])] += mention not in first_labels
        if not first_labels.get(mention):
            first_labels[mention] = label_set if given else 0
        if len(given) > 1 or (given and first_labels[mention] != label_set):
            several_labels.add(mention)
    return Summary(
        rows=count,
        unlabelled_rows=unlabelled,
        duplicate_rows=count - len(distinct),
        sentences=len(pairs_in_sentence),
        entity_pairs=len(bags),
        mean_pairs_in_sentence=len(first_labels) / max(len(pairs_in_sentence), 1),
        max_pairs_in_sentence=max(pairs_in_sentence.values(), default=0),
        pairs_with_several_labels=len(several_labels),
        longest_text=longest,
        negative_label=_negative_label(labels, negative_label),
        labels=dict(labels.most_common()),
    )


def _negative_label(labels: Iterable[str], named: str | None) -> str | None:
    try:
        return find_negative_label(labels, named)
    except SSLREError as error:
        if named is not None:
            raise
        logger.warning("%s", error)  # A summary is how one looks into such a file.
        return None
