"""Turn a passage's pairs into rows."""

from collections import Counter
from itertools import permutations
from typing import Any

from hf_sslre.data.names import is_whole_words
from hf_sslre.data.reading.offsets import character_span
from hf_sslre.data.reading.passage import Mention, Pair, Passage, Span, closest_pair, occurrences
from hf_sslre.data.rows import FieldError, Row, brief, check_pair_count


class Placer:
    """Places the entities of one file. `notes` counts the choices made, for the user to see."""

    def __init__(self, offsets: str, negative_label: str | None) -> None:
        self._offsets = offsets
        self._negative_label = negative_label
        self.notes: Counter[str] = Counter()

    def pairs(self, passage: Passage) -> list[Pair]:
        """The stated pairs and then, given a negative label, every other ordered pair of the listed entities."""
        if passage.text != passage.text.strip() and passage.tokens is None and not passage.has_offsets():
            passage.text = passage.text.strip()
        if passage.entities is None:
            return passage.pairs
        check_pair_count(len(passage.pairs))
        pairs = passage.pairs
        if self._negative_label is not None:
            check_pair_count(len(passage.entities) * (len(passage.entities) - 1))
            stated = {(head, tail) for head, tail, _ in pairs}
            unrelated = (pair for pair in permutations(passage.entities, 2) if pair not in stated)
            pairs = pairs + [(head, tail, self._negative_label) for head, tail in unrelated]
        if not pairs:
            self.notes["texts that gave no row, as they hold no pair (--add-negatives pairs their entities)"] += 1
        return pairs

    def row(self, passage: Passage, pair: Pair) -> Row:
        head, tail, relation = pair
        head_span, tail_span = closest_pair(self._spans(head, passage), self._spans(tail, passage))
        text = passage.text
        if passage.underscores_join_names:
            for name in sorted((text[start:end] for start, end in (head_span, tail_span)), key=len, reverse=True):
                text = text.replace(name, name.replace("_", " "))
        row: Row = {
            "text": text,
            "h": entity(text, head_span, head.details),
            "t": entity(text, tail_span, tail.details),
        }
        if relation is not None:
            row["relation"] = relation
        return row | passage.other_columns

    def _spans(self, mention: Mention, passage: Passage) -> list[Span]:
        if mention.start is not None and (mention.end is not None or mention.name is not None):
            return [character_span(mention, passage, self._offsets)]
        if mention.name is None:
            raise FieldError(mention.column, "needs a name, or a start and an end")
        spans = occurrences(passage.text, mention.name)
        if not spans:
            raise FieldError(mention.column, f"{brief(mention.name)} is not in the text")
        if len(spans) > 1:
            self.notes["names that occur more than once, placed nearest the other entity"] += 1
        if not is_whole_words(passage.text, *spans[0]):
            self.notes["names found only inside a longer word"] += 1
        return spans


def entity(text: str, span: Span, details: dict[str, Any]) -> dict[str, Any]:
    return {"name": text[span[0] : span[1]], "pos": list(span), **details}
