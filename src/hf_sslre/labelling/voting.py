"""Gather every voter's ballots on each pair, and give it the label with the most votes."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from hf_sslre.data.aligning.knowledge_base import load_knowledge_base
from hf_sslre.data.descriptions import load_schema, without_negative
from hf_sslre.data.reading.records import Input
from hf_sslre.data.rows import Row, labels_of
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath
from hf_sslre.inference.entities import DEFAULT_NER_MODEL, EntityFinder
from hf_sslre.labelling.pairs import read_pairs
from hf_sslre.labelling.rules import Rules, load_rules, rule_ballots, warn_of_absent_types
from hf_sslre.labelling.voters import Ballot, kb_ballots, types_in, with_row_types
from hf_sslre.review.checked import Sources, apply_checked
from hf_sslre.review.labels import relabelled, relation_from

if TYPE_CHECKING:
    from hf_sslre.selection.sources.llm import LLM

logger = logging.getLogger(__name__)

_TYPES, _KB, _LLM, _ENTAILMENT = "types", "kb", "llm", "entailment"


def label_rows(
    source: Input,
    schema: StrPath | Mapping[str, Any],
    *,
    rules: Rules | None = None,
    kb: Input | None = None,
    llm: "LLM | None" = None,
    entailment: bool | None = None,
    entailment_model: str | None = None,
    checked: Sources | None = None,
    negative_label: str | None = None,
    names: Input | None = None,
    ner: Any = None,
    entity_types: Sequence[str] | str | None = None,
    ignore_case: bool = False,
    language: str = "en",
    lines: bool = False,
    text_column: str | None = None,
    kb_columns: Mapping[str, str] | None = None,
    **reading: Any,
) -> list[Row]:
    """Return each pair, in order, with `votes` and, unless every source abstains, `relation`.

    Args:
        source: Rows or raw text: a file, a `Dataset`, or a list of dicts or of strings.
        schema: Each relation's description and entity types, as a mapping or a JSON file.
        rules: A file of rules, or a list of dicts and of functions from a row to a label or None.
        kb: Triples, as for `align_corpus`. `kb_columns` names their columns.
        llm: An `LLM` to ask.
        entailment: Whether the entailment model votes. By default it does if no other source is given.
        entailment_model: An NLI model. The default is a DeBERTa-v3-xsmall.
        checked: Rows that a person has checked, or files of them. They keep their labels, and are the LLM's examples.
        negative_label: The label of unrelated pairs. The default is NA.
        names: For raw text, the entities, as for `extract_triples`; so are the next six. Without these and `ner`,
            the knowledge base's names are used, or else a token classifier.
        **reading: The options of `read_rows`.
    """
    relations, negative = without_negative(load_schema(schema), negative_label)
    encoding = reading.get("encoding")
    has_others = not (rules is None and kb is None and llm is None)
    if not (entailment := not has_others if entailment is None else entailment) and not has_others:
        raise SSLREError("nothing is left to vote: without entailment, give rules, a knowledge base or an LLM")
    names = names if isinstance(names, str | os.PathLike | None) or hasattr(names, "shape") else list(names)
    functions = {} if rules is None else load_rules(rules, relations, negative, encoding)
    if taken := functions.keys() & {_TYPES, _KB, _LLM, _ENTAILMENT}:
        raise SSLREError(f"a rule is called {min(taken)!r}, as another source is: rename it")
    known = None if kb is None else load_knowledge_base(kb, names, ignore_case, kb_columns, encoding, None, language)

    def finder() -> EntityFinder:
        listed = known.entities() if known and ner is None else names
        tagger = ner or (DEFAULT_NER_MODEL if listed is None else None)
        options: dict[str, Any] = {"entity_types": entity_types, "ignore_case": ignore_case and listed is not None}
        return EntityFinder(SimpleNamespace(device=None), listed, tagger, encoding=encoding, **options)

    rows = read_pairs(source, finder, language, lines, text_column, reading)
    if replaced := sum(map(_has_unchecked_label, rows)):
        logger.warning("%s rows have a label already, which moves to original_relation.", f"{replaced:,}")
    rows = [relabelled(row, []) if _has_unchecked_label(row) else row for row in rows]
    rows, types = apply_checked(rows, checked, negative), types_in(rows)
    relations = with_row_types(relations, types)
    warn_of_absent_types(functions, types)

    # Types prune the pairs: no source is asked about one that no relation takes.
    is_open = [any(relation.fits(row) for relation in relations.values()) for row in rows]
    asked = [row for row, fits in zip(rows, is_open, strict=True) if fits]
    ballots = [rule_ballots(functions, row, relations, negative) for row in asked]
    by_source: dict[str, list[Ballot]] = {}
    if known:
        by_source[_KB] = kb_ballots(known, asked, relations, negative)
    if entailment:
        # It needs PyTorch, which takes longer to import than rules take to label a file.
        from hf_sslre.labelling.teacher import entailment_ballots

        by_source[_ENTAILMENT] = entailment_ballots(relations, entailment_model, asked, negative)
    if llm:
        by_source[llm.name] = [{label: None} if label else {} for label in llm(asked, relations, negative)]
    for name, own in by_source.items():
        for cast, ballot in zip(ballots, own, strict=True):
            cast[name] = ballot
    in_order, sources = iter(ballots), [*functions, *by_source, *[_TYPES] * (len(asked) < len(rows))]
    rows = [
        _voted(row, next(in_order) if fits else {_TYPES: {negative: None}}, set(sources), negative)
        for row, fits in zip(rows, is_open, strict=True)
    ]
    _report(rows, sources, [*relations, negative])
    return rows


def _has_unchecked_label(row: Row) -> bool:
    return bool(labels_of(row)) and not row.get("checked")


def _voted(row: Row, ballots: dict[str, Ballot], sources: set[str], negative_label: str) -> Row:
    """The row's earlier votes count too, unless their source has voted anew."""
    votes = [vote for vote in row.get("votes") or () if vote["source"] not in sources]
    for source, ballot in ballots.items():
        votes += [
            {"source": source, "label": label} | ({} if score is None else {"score": score})
            for label, score in ballot.items()
        ]
    totals: Counter[str] = Counter()
    for vote in votes:
        totals[vote["label"]] += vote.get("score", 1)
    # Sources miss facts more often than they make them up, so a relation wins a tie with the negative label.
    best = sorted(totals, key=lambda label: (-totals[label], label == negative_label))[:1]
    # A knowledge base's several facts all hold. Other tied labels are rivals.
    beside = [label for label in ballots.get(_KB, ()) if totals[label] == totals[best[0]]]
    relation = relation_from(beside if set(best) <= set(beside) else best, negative_label)
    if row.get("checked"):
        return row | {"votes": votes, "original_relation": row.get("original_relation") or relation}
    row = {name: value for name, value in row.items() if name != "relation"}
    return row | ({"relation": relation} if relation else {}) | {"votes": votes}


def _report(rows: list[Row], sources: list[str], labels: list[str]) -> None:
    """Each source's coverage, and its overlaps and conflicts with the others, as Snorkel counts them."""
    covered, overlaps, conflicts = Counter[str](), Counter[str](), Counter[str]()
    for row in rows:
        choices: dict[str, list[str]] = {}
        for vote in row["votes"]:
            choices.setdefault(vote["source"], []).append(vote["label"])
        covered.update(choices.keys())
        if len(choices) > 1:
            overlaps.update(choices.keys())
            conflicts.update(
                name for name, own in choices.items() if any(other[0] not in own for other in choices.values())
            )
    table = [f"{'rows':>10}{'coverage':>10}{'overlaps':>10}{'conflicts':>11}  source"]
    table += [
        f"{covered[name]:>10,}{covered[name] / len(rows):>10.1%}{overlaps[name]:>10,}{conflicts[name]:>11,}  {name}"
        for name in sources
    ]
    counts = Counter(dict.fromkeys(labels, 0))
    counts.update(label for row in rows for label in labels_of(row) or ["(no label)"])
    table += [f"\n{'rows':>10}  relation", *(f"{count:>10,}  {label}" for label, count in counts.most_common())]
    logger.info("%s", "\n".join(table))
    if not counts[labels[-1]]:
        logger.warning(
            "No pair has %s, so a model would find a relation in every pair: add --entailment, or a rule for it.",
            labels[-1],
        )
