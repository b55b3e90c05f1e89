"""Triples from raw text: split sentences, find entities, score their pairs, and merge the findings."""

import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from tqdm import tqdm

from hf_sslre.data.aligning.corpus import Documents, document_sentences
from hf_sslre.data.reading.records import Input
from hf_sslre.errors import SSLREError
from hf_sslre.inference.candidates import Candidate, candidates_in
from hf_sslre.inference.entities import entity_finder
from hf_sslre.inference.predictor import Predictor
from hf_sslre.model.decisions_sslre import check_threshold, found_relations, probabilities
from hf_sslre.model.running_sslre import chunks

logger = logging.getLogger(__name__)

Triple = dict[str, Any]

# A sentence's pairs arrive together, so a chunk need only be long enough to sort by length.
_PAIRS_AT_ONCE = 4096
_SCOPES: dict[str, Callable[[Candidate], Any]] = {
    "all": lambda pair: None,
    "document": lambda pair: pair.document,
    "sentence": lambda pair: (pair.document, pair.sentence.start),
}


class _Finding(NamedTuple):
    pair: Candidate
    relation: str
    score: float


def extract_triples(
    model: Any,
    documents: Documents,
    *,
    names: Input | None = None,
    ner: Any = None,
    entity_types: Collection[str] | None = None,
    ignore_case: bool = False,
    threshold: float | None = None,
    merge: str = "all",
    language: str = "en",
    text_column: str | None = None,
    encoding: str | None = None,
) -> Iterator[Triple]:
    """Stream `{"head", "relation", "tail", "score", "sentences"}`. A triple's score is that of its best sentence.

    Args:
        model: A `Predictor`, or whatever one takes.
        documents: A string is the text itself. A `Path` is a file of plain text or of records. Anything else yields
            strings or dicts.
        names: The entities to look for: a list or a file of names, or of records with `name`, `id`, `type`, `aliases`.
        ner: In place of that, a token-classification model's name, or its pipeline. Default: dslim/bert-base-NER.
        entity_types: Pair only entities of these types.
        ignore_case: Match `names` in any letter case.
        threshold: The score that a sentence needs, in place of the model's own rule.
        merge: Findings become one triple across `"all"` the input, each `"document"` or each `"sentence"`. Triples
            come best first, as soon as that much has been read.
        language: For splitting sentences.
    """
    check_threshold(threshold)
    if merge not in _SCOPES:
        raise SSLREError(f"merge is one of {', '.join(_SCOPES)}, not {merge!r}")
    if isinstance(documents, str) and os.path.isfile(documents[:4096]):  # noqa: PTH113 (Path raises on long text.)
        raise SSLREError(f"{documents!r} names a file, and a string is the text itself: give a pathlib.Path")
    predictor = model if isinstance(model, Predictor) else Predictor(model)
    if predictor.config.negative_label is None:
        logger.warning("This model has no negative label, so it finds a relation in every pair: set a high threshold.")
    finding: dict[str, Any] = {"entity_types": entity_types, "ignore_case": ignore_case, "encoding": encoding}
    find = entity_finder(names, ner, **finding, device=predictor.model.device)
    sentences = document_sentences(documents, language, text_column, encoding)
    sentences = tqdm(sentences, desc="Extracting", unit=" sentences", disable=not predictor.progress, leave=False)
    findings = _findings(candidates_in(sentences, find, predictor.shared), predictor, threshold)
    scopes = groupby(findings, lambda finding: _SCOPES[merge](finding.pair))
    return (triple for _, group in scopes for triple in _merged(group))


def _findings(pairs: Iterable[Candidate], predictor: Predictor, threshold: float | None) -> Iterator[_Finding]:
    labels, asked = predictor.config.labels, 0
    for chunk in chunks(pairs, lambda pair: (1, len(pair.sentence.text)), _PAIRS_AT_ONCE):
        scores = probabilities(predictor.logits([pair.row for pair in chunk]), predictor.config)
        for index, label_ids in found_relations(scores, predictor.config, threshold).items():
            yield from (_Finding(chunk[index], labels[i], round(float(scores[index, i]), 6)) for i in label_ids)
        asked += len(chunk)
    logger.info("%s", f"Scored {asked:,} pairs of entities." if asked else "No sentence names two entities.")


def _merged(findings: Iterable[_Finding]) -> list[Triple]:
    triples: dict[tuple[str, str, str], Triple] = {}
    for (document, sentence, head, tail, _), relation, score in findings:
        new = {"head": head.entity, "relation": relation, "tail": tail.entity, "score": 0.0, "sentences": []}
        triple = triples.setdefault((head.key, relation, tail.key), new)
        triple["score"] = max(triple["score"], score)
        support = {"score": score, "head": [head.start, head.end], "tail": [tail.start, tail.end]}
        triple["sentences"].append(sentence._asdict() | support | ({} if document is None else {"document": document}))
    for triple in triples.values():
        triple["sentences"].sort(key=lambda support: -support["score"])
    return sorted(triples.values(), key=lambda triple: -triple["score"])
