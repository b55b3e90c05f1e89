"""From sentences to the pairs of entities that the model scores."""

import logging
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from hf_sslre.data.aligning.corpus import Sentence
from hf_sslre.data.rows import MAX_TEXT_CHARACTERS, Row
from hf_sslre.errors import SSLREError
from hf_sslre.inference.entities import EntityFinder, Mention
from hf_sslre.model.batching_sslre import chunks
from hf_sslre.model.spans_sslre import Span, closest_pair

logger = logging.getLogger(__name__)

# A batch is long enough to sort by length, and short enough for the cache of its keys and values to stay small.
_SENTENCES_AT_ONCE, _CHARACTERS_FOR_A_SENTENCE = 640, 40
# An index or a table has thousands of names in one "sentence", and all its pairs would take hours.
_REACH = 60


class Candidate(NamedTuple):
    """`head` and `tail` have offsets into the document, and `row` into its own text."""

    document: Any
    sentence: Sentence
    head: Mention
    tail: Mention
    row: Row


def sentence_batches(sentences: Iterable[tuple[Any, Sentence]]) -> Iterator[list[tuple[Any, Sentence]]]:
    """Sentences come with their document. A long one counts as several."""
    return chunks(sentences, lambda item: (len(item[1].text) // _CHARACTERS_FOR_A_SENTENCE, 0), _SENTENCES_AT_ONCE)


def candidates_in(
    batch: list[tuple[Any, Sentence]], find: EntityFinder, **running: Any
) -> Iterator[tuple[list[Mention], list[Candidate]]]:
    """For each sentence, its mentions, and each ordered pair of its entities at their nearest mentions."""
    # Line breaks and indentation would hide a name, and the model has not seen them.
    texts = [" ".join(_checked(sentence).split()) for _, sentence in batch]
    for (document, sentence), text, mentions in zip(batch, texts, find(texts, **running), strict=True):
        placed, candidates = _placed(mentions, sentence, text), []
        for head, tail in _pairs(mentions, sentence):
            row = {"text": text, "h": placed[head].entity | {"pos": head}, "t": placed[tail].entity | {"pos": tail}}
            candidates.append(Candidate(document, sentence, placed[head], placed[tail], row))
        yield list(placed.values()), candidates


def _checked(sentence: Sentence) -> str:
    if len(sentence.text) > MAX_TEXT_CHARACTERS:
        raise SSLREError(
            f"the sentence at character {sentence.start:,} has {len(sentence.text):,} characters and the limit is "
            f"{MAX_TEXT_CHARACTERS:,}: break it into lines"
        )
    return sentence.text


def _placed(mentions: list[Mention], sentence: Sentence, text: str) -> dict[Span, Mention]:
    """For each span of `text`, whose white space was collapsed, the mention in the document."""
    words = list(re.finditer(r"\S+", sentence.text)) if len(mentions) > 1 and len(text) < len(sentence.text) else []
    starts = list(accumulate((len(word[0]) + 1 for word in words), initial=0))

    def original(offset: int) -> int:
        index = bisect_right(starts, offset) - 1
        return sentence.start + offset + (words[index].start() - starts[index] if words else 0)

    return {one[:2]: one._replace(start=original(one.start), end=original(one.end - 1) + 1) for one in mentions}


def _pairs(mentions: list[Mention], sentence: Sentence) -> Iterator[tuple[Span, Span]]:
    spans: dict[str, list[Span]] = {}
    for mention in mentions:
        spans.setdefault(mention.key, []).append((mention.start, mention.end))
    entities = list(spans.values())
    if len(entities) > _REACH + 1:
        logger.warning(
            "The sentence at character %d names %d entities: each is paired with the %d before and after it.",
            *(sentence.start, len(entities), _REACH),
        )
    for index, first in enumerate(entities):
        for second in entities[index + 1 : index + 1 + _REACH]:
            head, tail = closest_pair(first, second)
            yield head, tail
            yield tail, head
