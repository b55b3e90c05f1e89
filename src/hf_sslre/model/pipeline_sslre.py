"""The "relation-extraction" pipeline for texts whose entities are given. It travels with the model."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from transformers import Pipeline

from .configuration_sslre import check_model_type
from .decisions_sslre import check_threshold, found_relations, probabilities
from .errors_sslre import SSLREError
from .processing_sslre import SSLREProcessor, report_windows
from .running_sslre import chunks, run_model
from .spans_sslre import Question, is_bare, question_from

# A generator may be slow or endless, so it is not read as far ahead as a collection.
_PAIRS_AHEAD_OF_A_GENERATOR = 4096
_CHARACTERS_FOR_A_PAIR = 40

Answer = list[dict[str, Any]]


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
        reading, _, answering = self._sanitize_parameters(**kwargs)
        answers = self._answers(
            inputs, batch_size, self._preprocess_params | reading, self._postprocess_params | answering
        )
        return next(answers) if single else list(answers) if isinstance(inputs, list | tuple) else answers

    def _sanitize_parameters(self, **given: Any) -> tuple[dict, dict, dict]:
        if unknown := given.keys() - {"top_k", "threshold"}:
            raise TypeError(f"the relation-extraction pipeline has no option {min(unknown)!r}")
        check_threshold(given.get("threshold"))
        if "top_k" in given and given["top_k"] is None:
            given["top_k"] = self.model.config.num_labels
        if given.get("top_k", 1) < 1:
            raise SSLREError(f"top_k is at least 1, or None for all labels, not {given['top_k']}")
        return {}, {}, given

    def _answers(self, inputs: Any, batch_size: int | None, reading: dict, answering: dict) -> Iterator[Answer]:
        ahead = None if hasattr(inputs, "__len__") else batch_size or _PAIRS_AHEAD_OF_A_GENERATOR
        numbered = zip(count(1), self._items(inputs))
        for chunk in chunks((_with_text(*item) for item in numbered), _size_of, ahead):
            yield from self.postprocess(self._forward(self.preprocess(chunk, **reading), batch_size), **answering)

    def _items(self, inputs: Any) -> Iterable[Any]:
        return inputs

    def preprocess(self, chunk: list[tuple[int, Mapping[str, Any]]]) -> list[Question]:
        questions = []
        for number, given in chunk:
            try:
                if is_bare(given):
                    raise SSLREError("give a head and a tail, or entities; finding them in bare text takes hf_sslre")
                questions.append(question_from(given))
            except SSLREError as error:
                raise SSLREError(f"input {number}: {error}") from None
        return questions

    def _forward(self, questions: list[Question], batch_size: int | None) -> tuple[list[Question], np.ndarray]:
        rows = [row for question in questions for row in question.rows]
        passages = self.processor.tokenise(rows)
        report_windows(rows, passages, self.processor)
        tokens_of_a_text = (len(passages.tokens) + 2 * len(passages)) // max(len(passages.starts) - 1, 1)
        outputs = run_model(self.model, passages, max_tokens=batch_size and batch_size * tokens_of_a_text)
        return questions, probabilities(outputs.logits, self.model.config)

    def postprocess(
        self, outputs: tuple[list[Question], np.ndarray], top_k: int | None = None, threshold: float | None = None
    ) -> Iterator[Answer]:
        (questions, scores), config = outputs, self.model.config
        if top_k is None:
            chosen = found_relations(scores, config, threshold)
        else:
            best = np.argsort(-scores, axis=1, kind="stable")[:, :top_k]
            chosen = {row: ids[scores[row, ids] >= (threshold or 0)].tolist() for row, ids in enumerate(best)}
        labels, rows = config.labels, count()
        for question in questions:
            otherwise = [config.negative_id] if question.one_pair and config.negative_id is not None else []
            answer = [
                {"label": labels[label_id], "score": float(scores[row, label_id]), "head": {**head}, "tail": {**tail}}
                for (head, tail), row in zip(question.pairs, rows, strict=False)
                for label_id in chosen.get(row, otherwise)
            ]
            yield sorted(answer, key=lambda found: -found["score"])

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
