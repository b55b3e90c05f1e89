"""Outside evidence: does the sentence entail the description of a relation?"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from diskcache import Cache
from huggingface_hub import cached_assets_path
from tqdm.auto import tqdm
from transformers import AutoModelForSequenceClassification

from hf_sslre.data.descriptions import fill_description
from hf_sslre.data.rows import Row
from hf_sslre.digests import digest, model_identity
from hf_sslre.distributed import all_reduce, broadcast_result, rank_and_size
from hf_sslre.errors import SSLREError
from hf_sslre.lookup import load_pretrained
from hf_sslre.model.running_sslre import has_fast_bf16
from hf_sslre.selection.deberta import skip_unreachable_positions

DEFAULT_ENTAILMENT_MODEL = "MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33"

_STAND_INS = ("Xander", "Yorin")
_CONTEXT_CHARACTERS = 64
_MAX_BETWEEN_CHARACTERS = 600
_QUESTIONS_A_SAVE = 256

PremiseAndHypothesis = tuple[str, str]


def question(row: Row, description: str) -> PremiseAndHypothesis:
    """The premise and the hypothesis: the words around the pair, and the description.

    Proper names give way to invented ones. The model knows that Rome is in Italy, and would say so of any sentence.
    """
    text = row["text"]
    spans = [row[side]["pos"] for side in "ht"]
    names = [text[start:end] for start, end in spans]
    (low, first_end), (second_start, second_end) = sorted(spans)
    high = max(first_end, second_end)
    if first_end <= second_start:
        names = [name if name == name.lower() else other for name, other in zip(names, _STAND_INS, strict=True)]
        first, second = names if spans[0] <= spans[1] else names[::-1]
        between = text[first_end:second_start]
        if len(between) > _MAX_BETWEEN_CHARACTERS:
            between = f"{between[: _MAX_BETWEEN_CHARACTERS // 2]} ... {between[-_MAX_BETWEEN_CHARACTERS // 2 :]}"
        middle = first + between + second
    else:
        middle = text[low:high]
    before, after = text[max(low - _CONTEXT_CHARACTERS, 0) : low], text[high : high + _CONTEXT_CHARACTERS]
    if len(before) < low:
        before = re.sub(r"^\S*\s", "", before)
    if high + len(after) < len(text):
        after = re.sub(r"\s\S*$", "", after)
    return before + middle + after, fill_description(description, *names)


class Entailment:
    """Asks an entailment model about rows and relations, and keeps its answers on disk.

    The cache holds hashes and scores, no text. A run that is stopped keeps the answers it had.
    """

    def __init__(
        self,
        descriptions: Mapping[str, str],
        model: str = DEFAULT_ENTAILMENT_MODEL,
        device: torch.device | None = None,
        progress: bool = True,
    ) -> None:
        self.descriptions = descriptions
        self.name = model
        self.device = device or torch.device("cpu")
        self.progress = progress

    def __call__(self, rows: Sequence[Row], relations: Sequence[str]) -> np.ndarray:
        """The probability that each row's sentence entails its relation."""
        asked = [question(row, self.descriptions[name]) for row, name in zip(rows, relations, strict=True)]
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
    def _loaded(self) -> tuple[Any, Any, int]:
        advice = "give --entailment-model an NLI model's folder, or its name on the Hub"
        model, tokenizer = load_pretrained(AutoModelForSequenceClassification, self.name, advice, dtype=torch.float32)
        outputs = [index for index, label in model.config.id2label.items() if label.lower().startswith("entail")]
        if len(outputs) != 1:
            raise SSLREError(f"{self.name} is no entailment model: it has no label 'entailment'")
        skip_unreachable_positions(model)
        return model.to(self.device).eval(), tokenizer, outputs[0]

    def _ask(self, questions: list[PremiseAndHypothesis]) -> list[float]:
        model, tokenizer, entailed = self._loaded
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
        return Cache(cached_assets_path("hf_sslre", "entailment", digest(model_identity(self.name))[:24]))
