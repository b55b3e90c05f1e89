"""Teach a model's first layers to give the whole model's outputs (Hinton 2015; Sanh 2019). No label is read."""

import copy
import logging
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from tqdm.auto import tqdm
from transformers import get_linear_schedule_with_warmup

from hf_sslre.data.rows import Row
from hf_sslre.errors import SSLREError
from hf_sslre.model.batching_sslre import Outputs
from hf_sslre.model.decisions_sslre import decide, probabilities
from hf_sslre.model.packing_sslre import Passages, pack
from hf_sslre.model.processing_sslre import SSLREProcessor, moved
from hf_sslre.model.running_sslre import packing_options, run_model
from hf_sslre.training.arguments import SSLRETrainingArguments, epochs_for
from hf_sslre.training.batches import TYPE_DROPOUT
from hf_sslre.training.entities import fit_entities
from hf_sslre.training.setup import bare_rows

logger = logging.getLogger(__name__)

_TEMPERATURE = 2.0
_WANTED_STEPS, _LEAST_EPOCHS, _MOST_EPOCHS = 750, 4, 12
_HELD_OUT_EVERY = 20


def distil(teacher: Any, rows: Iterable[Row], layers: int | None = None) -> Any:
    """A model with the first `layers` of the teacher's, by default half, on the CPU."""
    args, rows = SSLRETrainingArguments(), bare_rows(rows, labelled=False)
    student, passages = _first_layers(teacher, layers), SSLREProcessor.for_model(teacher).tokenise(rows)
    if (sentences := len(passages.starts) - 1) < _HELD_OUT_EVERY:
        raise SSLREError(f"{sentences} sentences are too few to distil on: give thousands, with or without labels")
    random = np.random.default_rng(args.seed)
    passages.types[(random.random(sentences) < TYPE_DROPOUT)[passages.passage]] = 0
    is_held_out = (random.permutation(sentences) % _HELD_OUT_EVERY == 0)[passages.passage]
    wanted = run_model(teacher.to(args.device), passages, type_limits=False)
    with torch.random.fork_rng():
        torch.manual_seed(args.seed)
        _imitate(student.to(args.device), passages, np.flatnonzero(~is_held_out), wanted, args)
    found = run_model(student, passages, np.flatnonzero(is_held_out), type_limits=False)
    _report(found.logits, wanted.logits[is_held_out], student.config)
    if teacher.config.span_head:
        fit_entities(student, rows, args)
    return student.cpu()


def _first_layers(teacher: Any, layers: int | None) -> Any:
    config = copy.deepcopy(teacher.config)
    encoder, depth = config.text_config, config.text_config.num_hidden_layers
    layers = depth // 2 if layers is None else layers
    if not 0 < layers < depth:
        raise SSLREError(f"this model has {depth} layers, so a smaller one has from 1 to {depth - 1}, not {layers}")
    encoder.num_hidden_layers, config.span_head, config.entity_check = layers, None, None
    if getattr(encoder, "layer_types", None):
        encoder.layer_types = encoder.layer_types[:layers]
    student, weights = type(teacher)(config), teacher.state_dict()
    student.load_state_dict({name: weights[name] for name in student.state_dict()})
    student.tokenizer = teacher.tokenizer
    return student


def _imitate(student: Any, passages: Passages, pairs: np.ndarray, wanted: Outputs, args: Any) -> None:
    config, device, random = student.config, student.device, np.random.default_rng(args.seed)
    passes, steps = passages.passes(pairs, config.markers), math.ceil(len(pairs) / args.per_device_train_batch_size)
    batches = [
        pairs[np.concatenate([passes[index] for index in chosen])]
        for _ in range(epochs_for(steps, _WANTED_STEPS, _LEAST_EPOCHS, _MOST_EPOCHS))
        for chosen in np.array_split(random.permutation(len(passes)), min(steps, len(passes)))
    ]
    student.train().get_input_embeddings().requires_grad_(False)
    learning = [parameter for parameter in student.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(learning, args.rate_for(config.text_config), weight_decay=0, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, args.get_warmup_steps(len(batches)), len(batches))
    for batch in tqdm(batches, desc="Distilling", disable=None, leave=False):
        inputs = pack(passages, batch, config.markers, **packing_options(device, args.bf16))
        with torch.autocast(device.type, torch.bfloat16, enabled=args.bf16):
            output = student(**moved(inputs, device))
        logits, embeddings = (torch.from_numpy(values[batch]).to(device) for values in wanted)
        soft = functional.cross_entropy(output.logits / _TEMPERATURE, (logits / _TEMPERATURE).softmax(1))
        (_TEMPERATURE**2 * soft + functional.mse_loss(output.embeddings, embeddings)).backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    student.eval()


def _report(logits: np.ndarray, teachers: np.ndarray, config: Any) -> None:
    found, wanted = (decide(probabilities(values, config), config) for values in (logits, teachers))
    related = (found != config.negative_id) | (wanted != config.negative_id)
    logger.info(
        "On held-out pairs where either finds a relation, the smaller model agrees with the whole one on %d of %d.",
        *((found == wanted)[related].sum(), related.sum()),
    )
