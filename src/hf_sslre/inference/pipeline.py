"""The "relation-extraction" pipeline where hf_sslre is installed: it also takes bare text."""

from collections.abc import Iterable, Mapping
from typing import Any

from hf_sslre.data.aligning.corpus import split_sentences
from hf_sslre.data.rows import python_records
from hf_sslre.inference.candidates import candidates_in
from hf_sslre.inference.entities import EntityFinder, Mention, entity_finder
from hf_sslre.model.pipeline_sslre import PairPipeline, Pairs, is_bare

_FINDING = ("ner", "names", "entity_types", "ignore_case")


class RelationExtractionPipeline(PairPipeline):
    """A `PairPipeline` that splits bare text into sentences, finds their entities, and pairs those.

    Args:
        ner, names, entity_types, ignore_case, language: As for `extract_triples`.
    """

    _finder: tuple[dict[str, Any], EntityFinder] | None = None

    def _sanitize_parameters(self, **given: Any) -> tuple[dict, dict, dict]:
        reading = {key: given.pop(key) for key in (*_FINDING, "language") if key in given}
        return reading, *super()._sanitize_parameters(**given)[1:]

    def _items(self, inputs: Any) -> Iterable[Any]:
        return python_records(inputs)

    def preprocess(
        self, chunk: list[tuple[int, Mapping[str, Any]]], language: str = "en", **finding: Any
    ) -> list[Pairs]:
        bare = {number: given["text"] for number, given in chunk if is_bare(given)}
        found = {number: Pairs([], []) for number in bare}
        if bare:
            sentences = ((number, each) for number, text in bare.items() for each in split_sentences(text, language))
            for number, _, head, tail, row in candidates_in(sentences, self._finder_for(finding)):
                found[number].rows.append(row)
                found[number].entities.append((_shown(head), _shown(tail)))
        others = iter(super().preprocess([item for item in chunk if item[0] not in bare]))
        return [found[number] if number in bare else next(others) for number, _ in chunk]

    def _finder_for(self, options: dict[str, Any]) -> EntityFinder:
        """Made at the first bare text, so that other uses download no entity model."""
        if self._finder is None or self._finder[0] != options:
            # A copy of a list, which the caller may add names to before the next call.
            kept = {key: value.copy() if isinstance(value, list | set) else value for key, value in options.items()}
            self._finder = kept, entity_finder(**options, device=self.device)
        return self._finder[1]


def _shown(mention: Mention) -> dict[str, Any]:
    return mention.entity | {"pos": [mention.start, mention.end]}
