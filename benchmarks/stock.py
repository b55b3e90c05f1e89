"""The two speed baselines, in stock Transformers: one pass a pair, with markers around the entities."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from transformers import AutoModel, AutoTokenizer

from hf_sslre.data.rows import Row
from hf_sslre.model.running_sslre import has_fast_bf16

MARKERS = ["[unused0]", "[unused1]", "[unused2]", "[unused3]"]


@dataclass(frozen=True)
class Recipe:
    """`tuned` sorts by length, freezes the word embeddings, fuses the optimiser and uses bf16 where that is fast.
    In prediction its weights are bf16 too. Without `tuned` this is OpenNRE's recipe: fp32, padded to 128."""

    tuned: bool
    attention: str = "eager"
    batch_size: int = 32


class Stock(nn.Module):
    def __init__(self, encoder: str, labels: Sequence[str], recipe: Recipe, device: torch.device) -> None:
        super().__init__()
        self.labels, self.recipe, self.device = list(labels), recipe, device
        self.tokenizer = AutoTokenizer.from_pretrained(encoder)
        self.tokenizer.add_special_tokens({"extra_special_tokens": MARKERS})
        self.encoder = AutoModel.from_pretrained(encoder, attn_implementation=recipe.attention)
        self.encoder.pooler = None
        if len(self.tokenizer) > self.encoder.config.vocab_size:
            self.encoder.resize_token_embeddings(len(self.tokenizer))
        self.encoder.get_input_embeddings().requires_grad_(not recipe.tuned)
        self.classifier = nn.Linear(2 * self.encoder.config.hidden_size, len(labels))
        self.bf16 = recipe.tuned and has_fast_bf16(device)
        self.to(device)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            states = self.encoder(input_ids=input_ids, attention_mask=attention_mask)[0]
            rows = torch.arange(len(states), device=self.device)
            opening = self.tokenizer.convert_tokens_to_ids(MARKERS[::2])
            return self.classifier(torch.cat([states[rows, (input_ids == id).int().argmax(1)] for id in opening], 1))

    def train_epoch(self, rows: Sequence[Row], ids: list[list[int]] | None = None) -> None:
        learning = [parameter for parameter in self.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW(learning, lr=2e-5, fused=self.recipe.tuned)
        targets = torch.tensor([self.labels.index(row["relation"]) for row in rows])
        self.train()
        for places, inputs in self._batches(ids or self.tokenised(rows)):
            nn.functional.cross_entropy(self(**inputs), targets[places].to(self.device, non_blocking=True)).backward()
            optimizer.step()
            optimizer.zero_grad()

    @torch.inference_mode()
    def predict(self, rows: Sequence[Row]) -> torch.Tensor:
        self.eval().to(torch.bfloat16 if self.bf16 else torch.float32)
        scores = torch.zeros(len(rows), len(self.labels), device=self.device)
        for places, inputs in self._batches(self.tokenised(rows)):
            scores[places] = self(**inputs).float().softmax(1)
        return scores.cpu()

    def tokenised(self, rows: Sequence[Row]) -> list[list[int]]:
        return self.tokenizer([_marked(row) for row in rows], truncation=True, max_length=128)["input_ids"]

    def _batches(self, ids: list[list[int]]) -> Iterator[tuple[list[int], dict[str, Any]]]:
        order = sorted(range(len(ids)), key=lambda index: len(ids[index]) if self.recipe.tuned else 0)
        size = self.recipe.batch_size
        batches = [order[start : start + size] for start in range(0, len(order), size)]
        for places in random.Random(0).sample(batches, len(batches)):
            length = max(len(ids[index]) for index in places) if self.recipe.tuned else 128
            length += -length % 8 if self.bf16 else 0
            pad = self.tokenizer.pad_token_id
            padded = torch.tensor([ids[index] + [pad] * (length - len(ids[index])) for index in places])
            padded = padded.to(self.device, non_blocking=True)
            yield places, {"input_ids": padded, "attention_mask": padded != pad}


def _marked(row: Row) -> str:
    text = row["text"]
    for place, marker in sorted(zip([*row["h"]["pos"], *row["t"]["pos"]], MARKERS, strict=True), reverse=True):
        text = f"{text[:place]} {marker} {text[place:]}"
    return text
