"""Find the entities of sentences: from the user's list of names, or with a token-classification model."""

import logging
import os
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from hf_sslre.data.aligning.knowledge_base import KnowledgeBase, add_entities
from hf_sslre.data.names import NameFinder, name_form
from hf_sslre.data.reading.records import Input
from hf_sslre.errors import SSLREError
from hf_sslre.lookup import load_pretrained
from hf_sslre.model.spans_sslre import stripped

logger = logging.getLogger(__name__)

DEFAULT_NER_MODEL = "dslim/bert-base-NER"
_SENTENCES_IN_A_BATCH = 16


class Mention(NamedTuple):
    start: int
    end: int
    entity: dict[str, str]  # `name`, and perhaps `id` and `type`.

    @property
    def key(self) -> str:
        """What the mentions of one entity share."""
        return self.entity.get("id", self.entity["name"])


EntityFinder = Callable[[Sequence[str]], list[list[Mention]]]


def entity_finder(
    names: Input | None = None,
    ner: Any = None,
    *,
    entity_types: Collection[str] | None = None,
    ignore_case: bool = False,
    encoding: str | None = None,
    device: Any = None,
) -> EntityFinder:
    """Mentions for each of several sentences. With neither `names` nor `ner`, the default model finds them."""
    if names is not None and ner is not None:
        raise SSLREError("entities come from a list of names or from a model, so give only one of the two")
    if ignore_case and names is None:
        raise SSLREError("ignoring case applies to a list of names, and none is given")
    finder = _Tagger(ner or DEFAULT_NER_MODEL, device) if names is None else _NameList(names, ignore_case, encoding)
    if entity_types is None:
        return finder
    wanted = {
        kind.strip().upper() for kind in (entity_types.split(",") if isinstance(entity_types, str) else entity_types)
    }
    if unknown := wanted - {kind.upper() for kind in finder.types}:
        raise SSLREError(
            f"no entity has the type {min(unknown)!r}; there are: {', '.join(sorted(finder.types)) or 'none'}"
        )
    return lambda texts: [
        [mention for mention in found if mention.entity.get("type", "").upper() in wanted] for found in finder(texts)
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
        return [[mention for tag in tagged[text] if (mention := _trimmed(text, tag))] for text in texts]


def _load_tagger(name: Any, device: Any) -> Any:
    from transformers import AutoModelForTokenClassification, pipeline

    advice = f"name a model that was trained to find entities, such as {DEFAULT_NER_MODEL}, or give a list of names"
    model, tokenizer = load_pretrained(AutoModelForTokenClassification, name, advice)
    logger.info("Finding entities with %s.", name)
    return pipeline("token-classification", model=model, tokenizer=tokenizer, device=device)


def _trimmed(text: str, tag: dict[str, Any]) -> Mention | None:
    start, end = stripped(text, int(tag["start"]), int(tag["end"]))
    name = text[start:end]
    return Mention(start, end, {"name": name, "type": tag["entity_group"]}) if any(map(str.isalnum, name)) else None
