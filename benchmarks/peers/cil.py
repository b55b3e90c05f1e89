"""CIL (Chen et al. 2021): ATT, with each sentence pulled toward a perturbed copy and away from the other bags."""

import copy
import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from torch import nn
from torch.nn import functional

from benchmarks.peers.bags import PoolingTrainer
from benchmarks.peers.base import info_nce
from benchmarks.tasks import Run
from hf_sslre.model.dropout_sslre import dropout_rate
from hf_sslre.model.packing_sslre import Passages
from hf_sslre.model.processing_sslre import moved
from hf_sslre.training.batches import Step

TEMPERATURE = 0.05
REPLACED_SHARE = 0.3
MASKED_SHARE = 0.15


def perturbed(passages: Passages, random: np.random.Generator) -> Passages:
    """Tokens of low TF-IDF give way to tokens drawn by their frequency. Entities and special tokens stay."""
    tokens, starts = passages.tokens, passages.starts
    owner = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    weights = TfidfTransformer().fit_transform(sparse.csr_array((np.ones(len(tokens)), (owner, tokens))))
    free = np.ones(len(tokens), bool)
    free[starts[:-1]] = free[starts[1:] - 1] = False
    for start, end in (passages.spans + starts[passages.passage, None, None]).reshape(-1, 2):
        free[start:end] = False
    scores = np.asarray(weights[owner, tokens]).ravel()
    dullness = (np.maximum.reduceat(scores, starts[:-1])[owner] - scores) * free
    wanted = REPLACED_SHARE * np.bincount(owner, free) / np.bincount(owner, dullness).clip(1e-9)
    replaced = random.random(len(tokens)) < dullness * wanted[owner]
    return replace(passages, tokens=np.where(replaced, random.choice(tokens[free], len(tokens)), tokens))


class CilTrainer(PoolingTrainer):
    """MiniLM has no language-model head, so a new one is tied to the word embeddings. `mlm_weight=0` leaves it out."""

    bag_size = 3

    def __init__(self, run: Run, contrast_weight: float = 10, mlm_weight: float = 0.1) -> None:
        super().__init__(run, "att")
        self.contrast_weight, self.mlm_weight = contrast_weight, mlm_weight
        self.model.diagonal.requires_grad_(False)
        hidden, width = self.model.config.text_config.hidden_size, self.model.get_input_embeddings().embedding_dim
        self.model.mlm = nn.Sequential(nn.Linear(hidden, width), nn.GELU(), nn.LayerNorm(width)).to(self.args.device)

    @cached_property
    def copies(self) -> Passages:
        return perturbed(self.entries.passages, np.random.default_rng(self.args.seed))

    def compute_loss(
        self, model: nn.Module, inputs: dict[str, Step], return_outputs: bool = False, **_: Any
    ) -> torch.Tensor:
        step = inputs["step"]
        vectors = self.encode(step.labelled.inputs)
        places, present, labels = self.bags_in(step)
        bags = self.attended(vectors[places], present, labels).sum(1)
        loss = self.bag_loss(self.model.classifier(bags), labels)
        if not len(labels):
            return loss
        batches = copy.copy(self.batches)
        batches.passages = self.copies
        copies = self.encode(moved(batches.pack(step.labelled.entries.cpu().numpy()), self.args.device))
        contrast = info_nce(vectors, copies, bags, present.nonzero()[:, 0], TEMPERATURE)
        ramp = math.tanh(self.state.global_step / max(self.args.get_warmup_steps(self.state.max_steps), 1) / 2)
        loss = loss + self.contrast_weight * ramp * contrast
        return loss + self.mlm_weight * self._mlm_loss(step.labelled.inputs) if self.mlm_weight else loss

    def queries(self) -> torch.Tensor:
        return super().queries().detach()

    def _mlm_loss(self, inputs: dict[str, Any]) -> torch.Tensor:
        ids, tokenizer = inputs["input_ids"], self.processing_class.tokenizer
        is_word = ~torch.isin(ids, ids.new_tensor(tokenizer.all_special_ids))
        words = is_word.index_fill(0, inputs["marker_slots"].flatten(), False).nonzero()[:, 0]
        slots = words[torch.randperm(len(words))[: math.ceil(MASKED_SHARE * len(words))]]
        masked = ids.index_fill(0, slots, tokenizer.mask_token_id)
        with dropout_rate(self.model.encoder, self.args.weak_dropout):
            embeds = self.model.embed(masked, inputs["entity_ids"], inputs["marker_slots"])
            states = self.token_states(embeds, inputs, slots)
        with self.autocast():
            return functional.cross_entropy(
                self.model.mlm(states) @ self.model.get_input_embeddings().weight.T, ids[slots]
            )
