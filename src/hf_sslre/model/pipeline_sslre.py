"""The "relation-extraction" pipeline for texts whose entities are given. It travels with the model."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, permutations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from transformers import Pipeline

from .batching_sslre import chunks
from .decisions_sslre import check_threshold, discounted, found_relations, probabilities
from .errors_sslre import SSLREError
from .packing_sslre import report_windows
from .processing_sslre import SSLREProcessor
from .running_sslre import run_model
from .settings_sslre import check_model_type
from .spans_sslre import Span, closest_pair, find_name, is_whole_words, stripped, whole_words

# A generator may be slow or endless, so it is not read as far ahead as a collection.
_PAIRS_AHEAD_OF_A_GENERATOR = 4096
_CHARACTERS_FOR_A_PAIR = 40
_MAX_ENTITIES = 100

Entity = dict[str, Any]
Predictions = list[dict[str, Any]]


class Pairs(NamedTuple):
    """The entity pairs of one input."""

    rows: list[dict[str, Any]]  # What the model reads.
    entities: list[tuple[Entity, Entity]]  # For each row, the head and the tail as the output shows them.
    single: bool = False  # The user named the pair, so the negative label is an output too.
    entity_scores: Sequence[float] = ()  # For each row, the probability that both spans are entities, if it is not 1.


class PairPipeline(Pipeline):
    """Gives each input a list of `{"label", "score", "head", "tail"}`, best first.

    An input is `{"text", "head", "tail"}`, or `{"text", "entities"}` for every ordered pair. An entity is a name,
    `[start, end]` in characters, or a dict with `name`, `pos`, or `start` and `end`. A row with `h` and `t` works too.

    By default the list holds the relations that hold; for a single pair without any, it holds the negative label.

    Args:
        top_k: Give each pair's best labels instead, whether they hold or not; None gives all.
        threshold: The score that a label needs, in place of the model's own rule.
        batch_size: About this many texts go through the encoder together. The default suits the device.
    """

    # The model brings its own tokenizer.
    _load_tokenizer = _load_processor = False
    _load_image_processor = _load_video_processor = _load_feature_extractor = False

    def __init__(self, model: Any, tokenizer: Any = None, processor: Any = None, **kwargs: Any) -> None:
        check_model_type(model.config.model_type)
        given = tokenizer or processor
        if isinstance(given, str | Path):
            given = SSLREProcessor.from_pretrained(given)
        if given is not None:
            model.tokenizer = getattr(given, "tokenizer", given)
        kwargs.pop("local_files_only", None)
        super().__init__(model, processor=SSLREProcessor.for_model(model), **kwargs)

    def __call__(self, inputs: Any = None, *, batch_size: int | None = None, **kwargs: Any) -> Any:
        """One input gives a list, a list of inputs a list of lists, and a generator or data set an iterator.

        A single input's fields may be keywords: `pipe(text, head="Ada", tail="London")`.
        """
        fields = {key: kwargs.pop(key) for key in ("text", "head", "tail", "h", "t", "entities") if key in kwargs}
        single = isinstance(inputs, str | Mapping) or (
            not isinstance(inputs, Iterable) and not hasattr(inputs, "__len__")
        )
        if single:
            inputs = [{**inputs, **fields} if isinstance(inputs, Mapping) else {"text": inputs, **fields}]
        elif fields:
            raise SSLREError(f"with several texts, each one is a dict that holds its own {min(fields)}")
        batch_size = self._batch_size if batch_size is None else batch_size
        if batch_size is not None and batch_size < 1:
            raise SSLREError(f"batch_size is at least 1, not {batch_size}")
        kwargs.pop("num_workers", None)  # Tokenising is already parallel.
        reading, _, deciding = self._sanitize_parameters(**kwargs)
        predictions = self._predictions(
            inputs, batch_size, self._preprocess_params | reading, self._postprocess_params | deciding
        )
        return next(predictions) if single else list(predictions) if isinstance(inputs, list | tuple) else predictions

    def _sanitize_parameters(self, **given: Any) -> tuple[dict, dict, dict]:
        if unknown := given.keys() - {"top_k", "threshold"}:
            raise TypeError(f"the relation-extraction pipeline has no option {min(unknown)!r}")
        check_threshold(given.get("threshold"))
        if "top_k" in given and given["top_k"] is None:
            given["top_k"] = self.model.config.num_labels
        if given.get("top_k", 1) < 1:
            raise SSLREError(f"top_k is at least 1, or None for all labels, not {given['top_k']}")
        return {}, {}, given

    def _predictions(self, inputs: Any, batch_size: int | None, reading: dict, deciding: dict) -> Iterator[Predictions]:
        ahead = None if hasattr(inputs, "__len__") else batch_size or _PAIRS_AHEAD_OF_A_GENERATOR
        numbered = zip(count(1), self._items(inputs))
        for chunk in chunks((_with_text(*item) for item in numbered), _size_of, ahead):
            yield from self.postprocess(self._forward(self.preprocess(chunk, **reading), batch_size), **deciding)

    def _items(self, inputs: Any) -> Iterable[Any]:
        return inputs

    def preprocess(self, chunk: list[tuple[int, Mapping[str, Any]]]) -> list[Pairs]:
        inputs = []
        for number, given in chunk:
            try:
                if is_bare(given):
                    raise SSLREError("give a head and a tail, or entities; finding them in bare text takes hf_sslre")
                inputs.append(pairs_of(given))
            except SSLREError as error:
                raise SSLREError(f"input {number}: {error}") from None
        return inputs

    def _forward(self, inputs: list[Pairs], batch_size: int | None) -> tuple[list[Pairs], np.ndarray]:
        rows = [row for pairs in inputs for row in pairs.rows]
        passages = self.processor.tokenise(rows)
        report_windows(rows, passages, self.processor.tokenizer, self.processor.max_text_length)
        tokens_of_a_text = (len(passages.tokens) + 2 * len(passages)) // max(len(passages.starts) - 1, 1)
        outputs = run_model(self.model, passages, max_tokens=batch_size and batch_size * tokens_of_a_text)
        config, weights = (
            self.model.config,
            [w for pairs in inputs for w in pairs.entity_scores or [1] * len(pairs.rows)],
        )
        return inputs, discounted(probabilities(outputs.logits, config), np.array(weights), config)

    def postprocess(
        self, outputs: tuple[list[Pairs], np.ndarray], top_k: int | None = None, threshold: float | None = None
    ) -> Iterator[Predictions]:
        (inputs, scores), config = outputs, self.model.config
        if top_k is None:
            chosen = found_relations(scores, config, threshold)
        else:
            best = np.argsort(-scores, axis=1, kind="stable")[:, :top_k]
            chosen = {row: ids[scores[row, ids] >= (threshold or 0)].tolist() for row, ids in enumerate(best)}
        labels, rows = config.labels, count()
        for pairs in inputs:
            otherwise = [config.negative_id] if pairs.single and config.negative_id is not None else []
            found = [
                {"label": labels[label_id], "score": float(scores[row, label_id]), "head": {**head}, "tail": {**tail}}
                for (head, tail), row in zip(pairs.entities, rows, strict=False)
                for label_id in chosen.get(row, otherwise)
            ]
            yield sorted(found, key=lambda one: -one["score"])

    def save_pretrained(self, save_directory: str | Path, **kwargs: Any) -> None:
        self.model.save_pretrained(save_directory, **kwargs)

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> Any:
        return self.model.push_to_hub(repo_id, **kwargs)


def _with_text(number: int, given: Any) -> tuple[int, Mapping[str, Any]]:
    fields = given if isinstance(given, Mapping) else {"text": given}
    if not isinstance(fields.get("text"), str):
        raise SSLREError(f"input {number}: field 'text': expected a string, not {reprlib.repr(fields.get('text'))}")
    return number, fields


def _size_of(item: tuple[int, Mapping[str, Any]]) -> tuple[int, int]:
    """About how many pairs an input has, and its characters."""
    characters, entities = len(item[1]["text"]), item[1].get("entities")
    if is_bare(item[1]):
        return characters // _CHARACTERS_FOR_A_PAIR, characters
    return len(entities) ** 2 if isinstance(entities, list | tuple) else 1, characters


def is_bare(given: Mapping[str, Any]) -> bool:
    return all(given.get(key) is None for key in ("head", "h", "tail", "t", "entities"))


def pairs_of(given: Mapping[str, Any]) -> Pairs:
    text = given["text"]
    head, tail = (given.get(key[0]) if given.get(key) is None else given[key] for key in ("head", "tail"))
    if single := head is not None or tail is not None:
        mentions = [(_mentions(head, text, "head"), _mentions(tail, text, "tail"))]
    else:
        mentions = list(permutations(_distinct_entities(given["entities"], text), 2))
    pairs = []
    for heads, tails in mentions:
        head, tail = closest_pair(list(heads), list(tails))
        pairs.append((heads[head], tails[tail]))
    return Pairs([{"text": text, "h": h, "t": t} for h, t in pairs], pairs, single)


def _distinct_entities(entities: Any, text: str) -> list[dict[Span, Entity]]:
    if isinstance(entities, str | Mapping) or not isinstance(entities, Iterable):
        raise SSLREError(f"field 'entities': expected a list, not {reprlib.repr(entities)}")
    distinct: dict[Span, dict[Span, Entity]] = {}
    for entity in entities:
        mentions = _mentions(entity, text, "entities")
        distinct.setdefault(min(mentions), mentions)
        if len(distinct) > _MAX_ENTITIES:
            raise SSLREError(f"field 'entities': the limit is {_MAX_ENTITIES} in one text, so split it into sentences")
    return list(distinct.values())


def _mentions(entity: Any, text: str, field: str) -> dict[Span, Entity]:
    """Where an entity stands. It is a name, [start, end], or a dict with `name`, `pos`, or `start` and `end`."""
    if not isinstance(entity, Mapping):
        entity = {"name" if isinstance(entity, str) else "pos": entity}
    given = {key: value for key, value in entity.items() if value is not None}
    name = given.get("name", given.get("text"))
    if "start" in given or "pos" in given:
        spans = [_checked_span(given, name, text, field)]
    elif not (isinstance(name, str) and name.strip()):
        raise SSLREError(f"field {field!r}: expected a name or [start, end], not {reprlib.repr(name)}")
    elif not (spans := find_name(name, text)):
        raise SSLREError(f"field {field!r}: {reprlib.repr(name)} is not in the text")
    details = {"id": given.get("id"), "type": given.get("type", given.get("entity_group"))}
    details = {key: value for key, value in details.items() if value is not None}
    return {(start, end): {"name": text[start:end], "pos": [start, end], **details} for start, end in spans}


def _checked_span(given: Mapping[str, Any], name: Any, text: str, field: str) -> Span:
    pos: Any = (given["start"], given.get("end")) if "start" in given else given["pos"]
    try:
        start, end = (offset.__index__() for offset in pos)
    except (TypeError, ValueError, AttributeError):
        raise SSLREError(f"field {field!r}: expected a name or [start, end], not {reprlib.repr(pos)}") from None
    if not 0 <= start < end <= len(text) or text[start:end].isspace():
        raise SSLREError(f"field {field!r}: [{start}, {end}] covers no word of a text of {len(text)} characters")
    span = stripped(text, start, end)
    words = text[slice(*span)]
    if name is None and "word" in given:  # A token-classification pipeline's output, which may be a word piece.
        return whole_words(text, *span)
    # Token indices, taken for characters, give fragments. Only a name can vouch for part of a word.
    is_words = is_whole_words(text, *span) and any(map(str.isalnum, words))
    if is_words if name is None else words == str(name).strip():
        return span
    raise SSLREError(
        f"field {field!r}: characters [{start}, {end}) are {reprlib.repr(words)}, not "
        f"{'whole words' if name is None else reprlib.repr(name)}; offsets count characters, and the end is exclusive"
    )
