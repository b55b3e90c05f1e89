"""From sentences to the pairs of entities that a model is asked about."""

import logging
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from hf_sslre.data.aligning.corpus import Sentence
from hf_sslre.data.rows import MAX_TEXT_CHARACTERS, Row
from hf_sslre.distributed import broadcast_items, scatter_map
from hf_sslre.errors import SSLREError
from hf_sslre.inference.entities import EntityFinder, Mention
from hf_sslre.model.running_sslre import chunks
from hf_sslre.model.spans_sslre import Span, closest_pair

logger = logging.getLogger(__name__)

_SENTENCES_AT_ONCE = 256
# An index or a table has thousands of names in one "sentence", and all its pairs would take hours.
_REACH = 60


class Candidate(NamedTuple):
    """`head` and `tail` have offsets into the document, and `row` into its own text."""

    document: Any
    sentence: Sentence
    head: Mention
    tail: Mention
    row: Row


def candidates_in(
    sentences: Iterable[tuple[Any, Sentence]], find: EntityFinder, shared: bool = False
) -> Iterator[Candidate]:
    """Each ordered pair of a sentence's entities, at their nearest mentions. Sentences come with their document.

    If `shared`, the first process reads the sentences, all look for entities, and all get every pair.
    """
    batches = chunks(sentences, lambda item: (1, len(item[1].text)), _SENTENCES_AT_ONCE)
    if shared:
        batches, find = broadcast_items(batches), partial(scatter_map, find)
    for batch in batches:
        # Line breaks and indentation would hide a name, and the model has not seen them.
        texts = [" ".join(_checked(sentence).split()) for _, sentence in batch]
        for (document, sentence), text, mentions in zip(batch, texts, find(texts), strict=True):
            placed = _placed(mentions, sentence, text)
            for head, tail in _pairs(mentions, sentence):
                row = {"text": text, "h": placed[head].entity | {"pos": head}, "t": placed[tail].entity | {"pos": tail}}
                yield Candidate(document, sentence, placed[head], placed[tail], row)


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

    return {(start, end): Mention(original(start), original(end - 1) + 1, entity) for start, end, entity in mentions}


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
