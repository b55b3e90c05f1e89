"""Find the entities of sentences: from a list of names, with a token-classification model, or with our span head."""

import logging
import os
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import regex

from hf_sslre.data.aligning.knowledge_base import KnowledgeBase, add_entities
from hf_sslre.data.names import NameFinder, name_form
from hf_sslre.data.reading.records import Input
from hf_sslre.errors import SSLREError
from hf_sslre.lookup import load_pretrained
from hf_sslre.model.spans_sslre import stripped, whole_words

logger = logging.getLogger(__name__)

DEFAULT_NER_MODEL = "dslim/bert-base-NER"
_DEFAULT_NER_TYPES = {"per", "org", "loc", "misc"}
_SENTENCES_IN_A_BATCH = 16
# Words with punctuation inside, which a tokenizer splits: N.J., AT&T, O'Hare.
_PUNCTUATED_WORD = regex.compile(r"\b(?:\p{L}(?:\.\p{L})+\b\.?|\p{Lu}+&\p{Lu}+\b|\p{Lu}['’]\p{Lu}\w+)")


class Mention(NamedTuple):
    start: int
    end: int
    entity: dict[str, str]  # `name`, and perhaps `id` and `type`.
    score: float = 1.0  # The span head's probability that this is an entity.

    @property
    def key(self) -> str:
        """What the mentions of one entity share."""
        return self.entity.get("id", self.entity["name"])

    @property
    def type(self) -> str | None:
        return self.entity["type"].casefold() if "type" in self.entity else None


class EntityFinder:
    """Mentions for each of several sentences.

    With neither `names` nor `ner`, the span head of `model` finds them, or else the default token classifier.

    Attributes:
        types: The types that it gives, case-folded.
    """

    def __init__(
        self,
        model: Any,
        names: Input | None = None,
        ner: Any = None,
        *,
        entity_types: Collection[str] | None = None,
        ignore_case: bool = False,
        encoding: str | None = None,
    ) -> None:
        if names is not None and ner is not None:
            raise SSLREError("entities come from a list of names or from a model, so give only one of the two")
        if ignore_case and names is None:
            raise SSLREError("ignoring case applies to a list of names, and none is given")
        listed = entity_types.split(",") if isinstance(entity_types, str) else entity_types
        self._wanted = None if listed is None else {name.strip().casefold() for name in listed}
        self._source: Any
        if names is not None:
            self._source = _NameList(names, ignore_case, encoding)
        elif ner is None and _suits(model.config.span_head, self._wanted or set()):
            self._source = _SpanHead(model)
        else:
            self._source = _Tagger(ner or DEFAULT_NER_MODEL, model.device)
        self.types = {name.casefold() for name in self._source.types}
        if unknown := [name.strip() for name in listed or () if name.strip().casefold() not in self.types]:
            known = ", ".join(sorted(self._source.types)) or "none"
            raise SSLREError(f"no entity has the type {unknown[0]!r}; there are: {known}")

    def __call__(self, texts: Sequence[str], **running: Any) -> list[list[Mention]]:
        """`running` is for the span head, as in `text_states`."""
        found = self._source(texts, **running) if isinstance(self._source, _SpanHead) else self._source(texts)
        return [[one for one in mentions if self._wanted is None or one.type in self._wanted] for mentions in found]


def _suits(span_head: dict[str, Any] | None, wanted: set[str]) -> bool:
    """Asking for types that only the default token classifier has chooses that."""
    if not span_head:
        return False
    return wanted <= {name.casefold() for name in span_head["types"] if name} or not wanted <= _DEFAULT_NER_TYPES


class _SpanHead:
    def __init__(self, model: Any) -> None:
        self._model, self._types = model, model.config.span_head["types"]
        self.types = set(filter(None, self._types))
        logger.info("Finding entities with the model's own span head.")

    def __call__(self, texts: Sequence[str], **running: Any) -> list[list[Mention]]:
        from hf_sslre.model.entities_sslre import find_entities  # A list of names needs no PyTorch.

        details = [{"type": name} if name else {} for name in self._types]
        return [
            [
                Mention(start, end, {"name": text[start:end], **details[kind]}, min(score, 1))
                for start, end, kind, score in entities
            ]
            for text, entities in zip(texts, find_entities(self._model, texts, **running), strict=True)
        ]


class _NameList:
    def __init__(self, names: Input, ignore_case: bool, encoding: str | None) -> None:
        self._known = KnowledgeBase(ignore_case)
        if not add_entities(self._known, names, encoding):
            raise SSLREError(f"{names if isinstance(names, str | os.PathLike) else 'the list of names'} holds no name")
        self._finder = NameFinder(self._known.entities_named, ignore_case)
        self._keys = tuple(self._known.entities_named.values())
        self.types = set(self._known.types.values())

    def __call__(self, texts: Sequence[str]) -> list[list[Mention]]:
        return [
            [
                Mention(start, end, self._entity(text[start:end], self._keys[n]))
                for start, end, n in self._finder.find(text)
            ]
            for text in texts
        ]

    def _entity(self, words: str, keys: tuple[str, ...]) -> dict[str, str]:
        if len(keys) > 1:  # Several entities have this name, and nothing says which is meant.
            return {"name": words}
        known, (key,) = self._known, keys
        has_no_id = key in known.entities_named.get(name_form(key, known.ignore_case), ())
        entity = {"name": key} if has_no_id else {"name": words, "id": key}
        return entity | ({"type": known.types[key]} if key in known.types else {})


class _Tagger:
    def __init__(self, ner: Any, device: Any) -> None:
        self._pipeline = _load_tagger(ner, device) if isinstance(ner, str | os.PathLike) else ner
        config, tokenizer = self._pipeline.model.config, self._pipeline.tokenizer
        self.types = {label.removeprefix("B-").removeprefix("I-") for label in config.id2label.values()} - {"O"}
        # Only WordPiece tells the pipeline where words end. With other tokenizers it would take in punctuation.
        knows_words = getattr(tokenizer.backend_tokenizer.model, "continuing_subword_prefix", None)
        self._options: dict[str, Any] = {"aggregation_strategy": "first" if knows_words else "simple"}
        # The stride makes it read a long sentence in windows, where it would cut off the end.
        tokenizer.model_max_length = min(
            tokenizer.model_max_length, getattr(config, "max_position_embeddings", 514) - 2
        )
        self._options |= {"stride": tokenizer.model_max_length // 8, "batch_size": _SENTENCES_IN_A_BATCH}

    def __call__(self, texts: Sequence[str]) -> list[list[Mention]]:
        distinct = sorted(dict.fromkeys(texts), key=len)  # Similar lengths need little padding.
        tagged = dict(zip(distinct, self._pipeline(distinct, **self._options) if texts else (), strict=True))
        return [whole_mentions(text, tagged[text]) for text in texts]


def _load_tagger(name: Any, device: Any) -> Any:
    from transformers import AutoModelForTokenClassification, pipeline

    advice = f"name a model that was trained to find entities, such as {DEFAULT_NER_MODEL}, or give a list of names"
    model, tokenizer = load_pretrained(AutoModelForTokenClassification, name, advice)
    if not tokenizer.is_fast:
        raise SSLREError(f"{name} has no fast tokenizer, so it cannot say where its entities are: {advice}")
    logger.info("Finding entities with %s.", name)
    return pipeline("token-classification", model=model, tokenizer=tokenizer, device=device)


def whole_mentions(text: str, tags: Sequence[dict[str, Any]]) -> list[Mention]:
    """Widen a token classifier's tags to whole words, and join those that then overlap under the first one's type."""
    words = {place: word.span() for word in _PUNCTUATED_WORD.finditer(text) for place in range(*word.span())}
    mentions: list[Mention] = []
    for tag in sorted(tags, key=lambda tag: tag["start"]):
        (start, end), name = stripped(text, int(tag["start"]), int(tag["end"])), tag["entity_group"]
        if not any(map(str.isalnum, text[start:end])):
            continue
        start, end = whole_words(text, words.get(start, (start, end))[0], words.get(end - 1, (start, end))[1])
        if mentions and start < mentions[-1].end:
            first = mentions.pop()
            start, end, name = first.start, max(first.end, end), first.entity["type"]
        mentions.append(Mention(start, end, {"name": text[start:end], "type": name}))
    return mentions
