"""Distant supervision: label each pair of names in a sentence with what a knowledge base says about them."""

import logging
import math
import os
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import islice, permutations, product
from typing import Any, NamedTuple

from tqdm import tqdm

from hf_sslre.data.aligning.corpus import corpus_records, sentences_of
from hf_sslre.data.aligning.knowledge_base import KnowledgeBase, load_knowledge_base
from hf_sslre.data.names import NameFinder
from hf_sslre.data.reading.placing import entity
from hf_sslre.data.reading.records import Input, InvalidRows, open_input
from hf_sslre.data.reading.sources import Records, place
from hf_sslre.data.rows import DEFAULT_NEGATIVE_LABEL, Row, brief, check_pair_count, checked_text
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath
from hf_sslre.model.spans_sslre import Span, closest_pair

logger = logging.getLogger(__name__)

# Negatives are drawn from this many pairs at a time, which bounds memory.
_BLOCK_PAIRS = 20_000


class _Found(NamedTuple):
    """The places in a sentence that name the same entity, or the same several entities."""

    keys: tuple[str, ...]
    spans: list[Span]


class _Candidate(NamedTuple):
    text: str
    other_columns: dict[str, Any]
    head: _Found
    tail: _Found
    label: str | None


def align_corpus(
    corpus: Input,
    kb: Input,
    *,
    entities: Input | None = None,
    negative_ratio: float = 1.0,
    negative_label: str | None = None,
    ignore_case: bool = False,
    language: str = "en",
    lines: bool = False,
    seed: int = 0,
    text_column: str | None = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    skip_invalid: bool = False,
    invalid_folder: StrPath = ".",
) -> Iterator[Row]:
    """Stream distantly labelled rows, in the corpus's order. A pair with several facts gives several rows.

    Args:
        corpus: A file of plain text or of records with a text column, or any iterable of strings or dicts.
        kb: A table of triples (see `columns` and `sheet`), N-Triples or Turtle, or any iterable of (head, relation,
            tail) or of dicts.
        entities: Further names, or a table that gives each id its `name`, `aliases` and `type`.
        negative_ratio: How many pairs that the KB does not know to keep for each labelled row; `inf` keeps all.
        lines: The text has one sentence a line.
    """
    if not negative_ratio >= 0:
        raise SSLREError(f"the negative ratio must be 0 or more, not {negative_ratio}")
    negative_label = negative_label or DEFAULT_NEGATIVE_LABEL
    read = partial(corpus_records, text_column=text_column, language=language, lines=lines)
    known = load_knowledge_base(kb, entities, ignore_case, columns, encoding, sheet, language)
    counts = Counter(dict.fromkeys(known.labels, 0))
    name = str(corpus) if isinstance(corpus, str | os.PathLike) else "corpus"
    with open_input(corpus, encoding, read) as records, InvalidRows(name, skip_invalid, invalid_folder) as invalid:
        candidates = _candidates(records, known, invalid, text_column, language, lines)
        for candidate in _with_sampled_negatives(candidates, negative_ratio, random.Random(seed)):
            label = candidate.label or negative_label
            counts[label] += 1
            yield _row(candidate, label, known)
        if not counts.total():
            raise SSLREError(
                "no sentence names both ends of a fact: check that the knowledge base is head, relation, tail, "
                "and spells names as the corpus does (--ignore-case and aliases help)"
            )
    logger.info("Rows for each relation:\n%s", "\n".join(f"{n:>10,}  {label}" for label, n in counts.most_common()))


def _candidates(
    records: Records, kb: KnowledgeBase, invalid: InvalidRows, text_column: str | None, language: str, lines: bool
) -> Iterator[_Candidate]:
    finder = NameFinder(kb.entities_named, kb.ignore_case)
    keys_of_name = tuple(kb.entities_named.values())  # The garbage collector would walk a list again and again.
    progress = tqdm(records, desc="Aligning", unit=" texts", disable=None, leave=False)
    for number, (line, record) in enumerate(progress, start=1):
        try:
            sentences, other_columns = sentences_of(record, text_column, language, lines)
        except SSLREError as error:
            invalid.add(place(number, line), error, record)
            continue
        for text in sentences:
            spans: dict[tuple[str, ...], list[Span]] = {}
            try:
                for match in finder.find(checked_text(text, "text")):
                    spans.setdefault(keys_of_name[match.number], []).append((match.start, match.end))
                check_pair_count(len(spans) * (len(spans) - 1))
            except SSLREError as error:
                invalid.add(f"{place(number, line)}, the sentence {brief(text)}", error, text)
                continue
            for head, tail in permutations([_Found(*found) for found in spans.items()], 2):
                yield from _labelled(_Candidate(text, other_columns, head, tail, None), kb)


def _labelled(pair: _Candidate, kb: KnowledgeBase) -> Iterable[_Candidate]:
    """One candidate a fact, or else the pair unlabelled. A fact settles which entity an ambiguous name means."""
    text, other_columns, head, tail, _ = pair
    labelled = {}
    for keys in product(head.keys, tail.keys):
        for label in kb.facts.get(keys, ()):
            settled = _Found(keys[:1], head.spans), _Found(keys[1:], tail.spans)
            labelled[label] = _Candidate(text, other_columns, *settled, label)
    return labelled.values() or (pair,)


def _with_sampled_negatives(candidates: Iterator[_Candidate], ratio: float, rng: random.Random) -> Iterable[_Candidate]:
    """A block that is short of negatives leaves the rest of its share to the next."""
    positives = kept = 0
    while block := list(islice(candidates, _BLOCK_PAIRS)):
        negatives = [index for index, candidate in enumerate(block) if candidate.label is None]
        positives += len(block) - len(negatives)
        allowed = math.inf if ratio == math.inf else ratio * positives - kept
        wanted = round(min(len(negatives), allowed))
        chosen = set(rng.sample(negatives, wanted))
        kept += wanted
        yield from (candidate for index, candidate in enumerate(block) if candidate.label or index in chosen)


def _row(candidate: _Candidate, label: str, kb: KnowledgeBase) -> Row:
    row: Row = {"text": candidate.text}
    spans = closest_pair(candidate.head.spans, candidate.tail.spans)
    for side, found, span in zip("ht", (candidate.head, candidate.tail), spans, strict=True):
        details = {"id": found.keys[0]} if len(found.keys) == 1 else {}
        if details and found.keys[0] in kb.types:
            details["type"] = kb.types[found.keys[0]]
        row[side] = entity(candidate.text, span, details)
    return row | {"relation": label} | candidate.other_columns
