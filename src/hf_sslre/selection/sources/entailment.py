"""Outside evidence: does the sentence entail the description of a relation?"""

import hashlib
import json
import re
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from diskcache import Cache
from huggingface_hub import cached_assets_path
from scipy.special import logit, softmax
from tqdm.auto import tqdm
from transformers import AutoModelForSequenceClassification

from hf_sslre.data.descriptions import Schema, fill_description
from hf_sslre.data.rows import Row
from hf_sslre.digests import digest, model_identity
from hf_sslre.distributed import all_reduce, broadcast_result, rank_and_size
from hf_sslre.errors import SSLREError
from hf_sslre.lookup import load_pretrained
from hf_sslre.model.running_sslre import has_fast_bf16
from hf_sslre.selection.deberta import skip_unreachable_positions
from hf_sslre.selection.sources import ModelOutputs, Pairs

DEFAULT_ENTAILMENT_MODEL = "MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33"

_STAND_INS = {"h": "Xander", "t": "Yorin"}
_CONTEXT_CHARACTERS = 64
_MAX_BETWEEN_CHARACTERS = 600
_QUESTIONS_A_SAVE = 256
# Beside the given labels, about this many questions go to their rivals; each pair gets at least one.
_RIVAL_QUESTIONS = 12_000
_LEAST_NEGATIVE_DOUBT = 0.1

PremiseAndHypothesis = tuple[str, str]


def question(row: Row, description: str) -> PremiseAndHypothesis:
    """The words around the pair, and the description with its names."""
    text = row["text"]
    (low, first_end), (second_start, second_end) = sorted(row[side]["pos"] for side in "ht")
    high = max(first_end, second_end)
    middle, half = text[low:high], _MAX_BETWEEN_CHARACTERS // 2
    if second_start - first_end > _MAX_BETWEEN_CHARACTERS:
        middle = f"{text[low : first_end + half]} ... {text[second_start - half : high]}"
    before, after = text[max(low - _CONTEXT_CHARACTERS, 0) : low], text[high : high + _CONTEXT_CHARACTERS]
    if len(before) < low:
        before = re.sub(r"^\S*\s", "", before)
    if high + len(after) < len(text):
        after = re.sub(r"\s\S*$", "", after)
    return before + middle + after, fill_description(description, row["h"]["name"], row["t"]["name"])


def with_invented_names(row: Row) -> Row:
    """Entities that overlap keep their names."""
    first, second = sorted(_STAND_INS, key=lambda side: row[side]["pos"])
    if row[first]["pos"][1] > row[second]["pos"][0]:
        return row
    text, read, entities = "", 0, {}
    for side in (first, second):
        (start, end), name = row[side]["pos"], _STAND_INS[side]
        text += row["text"][read:start] + name
        read, entities[side] = end, row[side] | {"name": name, "pos": [len(text) - len(name), len(text)]}
    return row | entities | {"text": text + row["text"][read:]}


class Entailment:
    """Asks an entailment model about rows and relations, and keeps its answers on disk.

    The cache holds hashes and scores, no text. A run that is stopped keeps the answers it had.
    """

    name = "entailment"

    def __init__(
        self,
        schema: Schema,
        model: str = DEFAULT_ENTAILMENT_MODEL,
        device: torch.device | None = None,
        progress: bool = True,
    ) -> None:
        self.schema = schema
        self.model_name = model
        self.device = device or torch.device("cpu")
        self.progress = progress

    def score(self, pairs: Pairs, outputs: ModelOutputs) -> np.ndarray:
        """The log odds of entailment, for each pair's given label and its likeliest rivals."""
        questions = np.array(
            [len(self.schema[label].descriptions) if label in self.schema else 0 for label in pairs.labels]
        )
        if pairs.negative_id is not None:
            questions[pairs.negative_id] = 0
        is_given, described = pairs.candidates == pairs.given[:, None], questions[pairs.candidates] > 0
        related = pairs.given != pairs.negative_id
        rivals = max(_RIVAL_QUESTIONS // max(related.sum() * questions.max(), 1), 1)
        rank = (described & ~is_given).cumsum(axis=1)
        likely = np.take_along_axis(softmax(outputs.logits, axis=1), pairs.candidates, 1) > _LEAST_NEGATIVE_DOUBT
        rows, columns = np.nonzero(described & (is_given | (rank <= rivals) & (related[:, None] | likely)))
        label_ids, scores = pairs.candidates[rows, columns], np.full(outputs.logits.shape, np.nan, np.float32)
        asked = [pairs.rows[row] for row in rows]
        if pairs.by_pair > 0.5:  # The model knows a knowledge base's facts too, and would find them in any sentence.
            asked = list(map(with_invented_names, asked))
        entailed = self(asked, [pairs.labels[label] for label in label_ids])
        scores[rows, label_ids] = logit(entailed.clip(1e-4, 1 - 1e-4))
        return scores

    def __call__(self, rows: Sequence[Row], relations: Sequence[str]) -> np.ndarray:
        """The probability that each row's sentence entails its relation; 0 where the schema's types rule it out."""
        asked = [
            (index, question(row, sentence))
            for index, (row, relation) in enumerate(zip(rows, (self.schema[name] for name in relations), strict=True))
            if relation.fits(row)
            for sentence in relation.descriptions
        ]
        entailed = np.zeros(len(rows), np.float32)
        np.maximum.at(entailed, np.array([index for index, _ in asked], int), self._answers([one for _, one in asked]))
        return entailed

    def every_relation(self, rows: Sequence[Row]) -> np.ndarray:
        """[rows, relations of the schema] probabilities of entailment."""
        relations = list(self.schema)
        return self([row for row in rows for _ in relations], relations * len(rows)).reshape(-1, len(relations))

    def _answers(self, asked: list[PremiseAndHypothesis]) -> np.ndarray:
        keys = {one: hashlib.blake2b(json.dumps(one).encode(), digest_size=16).digest() for one in asked}
        known = broadcast_result(lambda: self._read(list(keys.values())))
        missing = sorted((one for one, key in keys.items() if key not in known), key=lambda one: len(one[0] + one[1]))
        rank, processes = rank_and_size()
        with tqdm(total=len(missing), desc="Entailment", disable=not (self.progress and missing) or rank > 0) as bar:
            for start in range(0, len(missing), _QUESTIONS_A_SAVE * processes):
                chunk = missing[start : start + _QUESTIONS_A_SAVE * processes]
                scores = np.zeros(len(chunk))
                scores[rank::processes] = self._ask(chunk[rank::processes])
                answers = dict(zip((keys[one] for one in chunk), all_reduce(scores).tolist(), strict=True))
                broadcast_result(partial(self._write, answers))
                known |= answers
                bar.update(len(chunk))
        return np.array([known[keys[one]] for one in asked], np.float32)

    @cached_property
    def loaded(self) -> tuple[Any, Any, int]:
        advice = "give --entailment-model an NLI model's folder, or its name on the Hub"
        model, tokenizer = load_pretrained(
            AutoModelForSequenceClassification, self.model_name, advice, dtype=torch.float32
        )
        outputs = [index for index, label in model.config.id2label.items() if label.lower().startswith("entail")]
        if len(outputs) != 1:
            raise SSLREError(f"{self.model_name} is no entailment model: it has no label 'entailment'")
        skip_unreachable_positions(model)
        return model.to(self.device).eval(), tokenizer, outputs[0]

    def _ask(self, questions: list[PremiseAndHypothesis]) -> list[float]:
        model, tokenizer, entailed = self.loaded
        size = 32 if self.device.type == "cpu" else _QUESTIONS_A_SAVE
        bf16 = has_fast_bf16(self.device)
        scores = []
        for start in range(0, len(questions), size):
            premises, hypotheses = map(list, zip(*questions[start : start + size], strict=True))
            inputs = tokenizer(
                premises,
                hypotheses,
                padding=True,
                pad_to_multiple_of=8 if bf16 else None,
                truncation=True,
                split_special_tokens=True,
                return_tensors="pt",
            )
            with torch.no_grad(), torch.autocast(self.device.type, torch.bfloat16, enabled=bf16):
                scores += model(**inputs.to(self.device)).logits.float().softmax(-1)[:, entailed].tolist()
        return scores

    def _read(self, keys: list[bytes]) -> dict[bytes, float]:
        with self._cache() as cache:
            return {key: score for key in keys if (score := cache.get(key)) is not None}

    def _write(self, answers: dict[bytes, float]) -> None:
        with self._cache() as cache, cache.transact():
            for key, score in answers.items():
                cache[key] = score

    def _cache(self) -> Cache:
        return Cache(cached_assets_path("hf_sslre", "entailment", digest(model_identity(self.model_name))[:24]))
