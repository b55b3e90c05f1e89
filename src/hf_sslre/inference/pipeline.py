"""The "relation-extraction" pipeline where hf_sslre is installed: it also takes bare text."""

from collections.abc import Iterable, Mapping
from typing import Any

from hf_sslre.data.aligning.corpus import split_sentences
from hf_sslre.data.rows import python_records
from hf_sslre.inference.candidates import Candidate, candidates_in, sentence_batches
from hf_sslre.inference.entities import EntityFinder, Mention
from hf_sslre.model.pipeline_sslre import PairPipeline, Pairs, is_bare

_FINDING = ("ner", "names", "entity_types", "ignore_case")


class RelationExtractionPipeline(PairPipeline):
    """A `PairPipeline` that splits bare text into sentences, finds their entities, and pairs those.

    Args:
        ner, names, entity_types, ignore_case, language, lines: As for `extract_triples`.
    """

    _finder: tuple[dict[str, Any], EntityFinder] | None = None

    def _sanitize_parameters(self, **given: Any) -> tuple[dict, dict, dict]:
        reading = {key: given.pop(key) for key in (*_FINDING, "language", "lines") if key in given}
        return reading, *super()._sanitize_parameters(**given)[1:]

    def _items(self, inputs: Any) -> Iterable[Any]:
        return python_records(inputs)

    def preprocess(
        self, chunk: list[tuple[int, Mapping[str, Any]]], language: str = "en", lines: bool = False, **finding: Any
    ) -> list[Pairs]:
        bare = {number: given["text"] for number, given in chunk if is_bare(given)}
        found: dict[int, list[Candidate]] = {number: [] for number in bare}
        if bare:
            sentences = (
                (number, each) for number, text in bare.items() for each in split_sentences(text, language, lines)
            )
            find = self._finder_for(finding)
            batches = (candidates_in(batch, find) for batch in sentence_batches(sentences))
            for pair in (one for batch in batches for _, pairs in batch for one in pairs):
                found[pair.document].append(pair)
        others = iter(super().preprocess([item for item in chunk if item[0] not in bare]))
        return [_pairs(found[number]) if number in bare else next(others) for number, _ in chunk]

    def _finder_for(self, options: dict[str, Any]) -> EntityFinder:
        """Made at the first bare text, so that other uses download no entity model."""
        if self._finder is None or self._finder[0] != options:
            # A copy of a list, which the caller may add names to before the next call.
            kept = {key: value.copy() if isinstance(value, list | set) else value for key, value in options.items()}
            self._finder = kept, EntityFinder(self.model, **options)
        return self._finder[1]


def _pairs(candidates: list[Candidate]) -> Pairs:
    entities = [(_shown(one.head), _shown(one.tail)) for one in candidates]
    scores = [one.head.score * one.tail.score for one in candidates]
    return Pairs([one.row for one in candidates], entities, entity_scores=scores)


def _shown(mention: Mention) -> dict[str, Any]:
    return mention.entity | {"pos": [mention.start, mention.end]}
