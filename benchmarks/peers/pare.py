"""PARE (Rathore et al. 2022): a pair's sentences are encoded as one passage, which each relation reads by attention."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy.special import expit, log_expit, logit
from torch import nn
from torch.nn import functional

from benchmarks.peers.base import BagTrainer, members, numbered, padded_places
from benchmarks.tasks import Run
from hf_sslre.data.rows import Row, mention_key, pair_key
from hf_sslre.model.configuration_sslre import first_position
from hf_sslre.model.dropout_sslre import dropout_rate
from hf_sslre.model.packing_sslre import Passages, pack
from hf_sslre.model.processing_sslre import moved
from hf_sslre.model.running_sslre import packing_options
from hf_sslre.training.batches import Step

PASSAGE_TOKENS = 512
_MARKERS = 4
_BAGS_AT_ONCE = 32


class PareTrainer(BagTrainer):
    """Its markers are inline: the relations read the text's own states, so the text must see the markers."""

    def __init__(self, run: Run) -> None:
        super().__init__(run, markers="inline")
        config, device = self.model.config, self.args.device
        self.bag_of = numbered(map(pair_key, run.rows))
        facts = np.zeros((self.bag_of.max() + 1, config.num_labels), np.float32)
        facts[self.bag_of, run.given] = 1
        if config.negative_id is not None:
            facts[facts.sum(axis=1) > 1, config.negative_id] = 0
        self.facts = torch.tensor(facts, device=device)
        self.model.queries = nn.Linear(config.text_config.hidden_size, config.num_labels, bias=False, device=device)
        self.model.verdicts = nn.Linear(config.text_config.hidden_size, config.num_labels, device=device)
        # Starting at the base rates spares a short run the steps that would only push every sigmoid down.
        self.model.verdicts.bias.data.copy_(torch.tensor(logit(facts.mean(axis=0).clip(1e-4, 1 - 1e-4))))

    def draw_bags(self, random: np.random.Generator) -> list[np.ndarray]:
        bags = self.passage_rows(self.rows, self.entries.passages, random)
        return [bags[index] for index in random.permutation(len(bags))]

    def passage_rows(self, rows: Sequence[Row], passages: Passages, random: np.random.Generator) -> list[np.ndarray]:
        """For each entity pair, as many of its distinct mentions as fit in a passage, shuffled."""
        encoder = self.model.config.text_config
        room = min(PASSAGE_TOKENS, encoder.max_position_embeddings - first_position(encoder))
        pair_of = numbered(map(pair_key, rows))
        distinct = np.unique(numbered((pair_key(row), mention_key(row)) for row in rows), return_index=True)[1]
        bags = [distinct[bag] for bag in members(pair_of[distinct], random.permutation(len(distinct)))]
        # All but the first sentence lose their opening token.
        return [bag[1 + (passages.length_of(bag) + _MARKERS - 1).cumsum() <= room] for bag in bags]

    def compute_loss(
        self, model: nn.Module, inputs: dict[str, Step], return_outputs: bool = False, **_: Any
    ) -> torch.Tensor:
        step = inputs["step"]
        entries = step.labelled.entries.cpu().numpy()
        sizes = self.bag_sizes(step.labelled.entries)
        with dropout_rate(self.model.encoder, self.args.weak_dropout):
            logits = self._read(step.labelled.inputs, self.entries.passages.length_of(entries), sizes)
        facts = self.facts[self.bag_of[entries[sizes.cumsum() - sizes]]]
        return functional.binary_cross_entropy_with_logits(logits, facts, reduction="sum") / self.bags_a_step

    def logits_for(self, rows: Sequence[Row], title: str) -> np.ndarray:
        """Each row as a passage of its own. These are log sigmoids, which the common decision rule normalises."""
        return log_expit(self._bag_logits(self.processing_class.tokenise(rows), list(np.arange(len(rows))[:, None])))

    def bag_scores(self, rows: Sequence[Row]) -> np.ndarray:
        passages = self.processing_class.tokenise(rows)
        logits = self._bag_logits(passages, self.passage_rows(rows, passages, np.random.default_rng(self.args.seed)))
        return expit(logits - self.model.config.negative_bias)[numbered(map(pair_key, rows))]

    @torch.no_grad()
    def _bag_logits(self, passages: Passages, bags: list[np.ndarray]) -> np.ndarray:
        logits = []
        for start in range(0, len(bags), _BAGS_AT_ONCE):
            batch = bags[start : start + _BAGS_AT_ONCE]
            rows = np.concatenate(batch)
            inputs = moved(pack(passages, rows, "inline"), self.args.device)
            logits.append(self._read(inputs, passages.length_of(rows), np.array([len(bag) for bag in batch])))
        return torch.cat(logits).cpu().numpy()

    def _read(self, sentences: dict[str, Any], lengths: np.ndarray, sizes: np.ndarray) -> torch.Tensor:
        """[bags, labels] logits, from packed sentences, their lengths without markers, and the bags' sizes."""
        model, device = self.model, self.args.device
        embeds = model.embed(sentences["input_ids"], sentences["entity_ids"], sentences["marker_slots"])
        joined = _joined(sentences, lengths + _MARKERS, sizes)
        # Packing gives each passage two floating markers. The text does not see them, and nothing reads them.
        inputs = moved(
            pack(joined, np.arange(len(sizes)), "floating", **packing_options(device, self.args.bf16)), device
        )
        every_slot = torch.arange(len(inputs["input_ids"]), device=device)
        states = self.token_states(embeds[inputs["input_ids"]], inputs, every_slot)
        tokens = np.diff(joined.starts)
        places, present = padded_places(inputs["marker_slots"][:, 0].cpu().numpy() - tokens, tokens, device)
        weights = model.queries(states)[places].masked_fill(~present[..., None], -torch.inf).softmax(1)
        return (weights * model.verdicts(states)[places]).sum(1)


def _joined(sentences: dict[str, Any], lengths: np.ndarray, sizes: np.ndarray) -> Passages:
    """A passage for each bag, with one opening token. Its "tokens" are places in the packed sentences."""
    heads = sentences["marker_slots"][:, 0]
    starts = (heads - sentences["position_ids"][heads]).cpu().numpy()
    firsts = sizes.cumsum() - sizes
    skipped = ~np.isin(np.arange(len(lengths)), firsts)
    places = np.concatenate([np.zeros(0, np.int64), *map(np.arange, starts + skipped, starts + lengths)])
    bounds = np.append(0, (lengths - skipped).cumsum())[np.append(firsts, len(lengths))]
    spans = np.tile([0, 1], (len(sizes), 2, 1))
    return Passages(places, bounds, np.arange(len(sizes)), spans, np.zeros((len(sizes), 2), int))
