"""Train the span head on the finished encoder, which stays frozen, and keep it if it passes a held-out check."""

import logging
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import get_linear_schedule_with_warmup

from hf_sslre.data.rows import Row
from hf_sslre.distributed import broadcast_result
from hf_sslre.metrics.sentence import precision_recall_f1
from hf_sslre.model.entities_sslre import Entity, SpanHead, Windows, decode, text_states, text_windows
from hf_sslre.model.packing_sslre import MAX_ENTITY_TOKENS
from hf_sslre.model.spans_sslre import Span, stripped

logger = logging.getLogger(__name__)

_MAX_CHARACTERS = 300_000  # Of the sample: about 2,000 sentences.
_HELD_OUT_SHARE, _MIN_HELD_OUT = 0.1, 20
_MIN_F1 = 0.5
_MAX_EPOCHS, _MAX_STEPS, _BATCH_SIZE, _LEARNING_RATE = 14, 900, 16, 4e-3
# An unlisted span may be an entity, so only a sample of them serve as negatives (Li, Liu and Shi 2021).
_NEGATIVE_RATE = 0.3
_MIN_LABEL_FREQUENCY = 0.1

Listed = dict[Span, int]  # A text's entities, with their type ids.


class _Example(NamedTuple):
    tokens: np.ndarray
    spans: np.ndarray
    classes: np.ndarray
    sure: np.ndarray  # The span is listed, or shares just one end with one that is.


def fit_entities(model: Any, rows: Sequence[Row], args: Any) -> None:
    """Set the model's `span_head`, and `config.entity_check`. Every process must call it; the first does the work."""
    model.drop_span_head()
    config = model.config
    config.entity_check, config.span_head, weights = broadcast_result(lambda: _fitted(model, rows, args))
    if weights is not None:
        with torch.random.fork_rng(devices=[]):
            head: Any = SpanHead.for_config(config)
        head.load_state_dict(weights)
        model.span_head = head.to(model.device).eval()


def _fitted(model: Any, rows: Sequence[Row], args: Any) -> tuple[Any, Any, Any]:
    random = np.random.default_rng(args.seed)
    texts, listed, types = _sample(rows, random)
    held_out = max(round(len(texts) * _HELD_OUT_SHARE), _MIN_HELD_OUT)
    if len(texts) < 3 * held_out:
        logger.info("%d sentences are too few to learn entities from.", len(texts))
        return None, None, None
    parts = texts[held_out:], texts[:held_out]
    windows, test_windows = (text_windows(part, model.tokenizer, model.config.max_text_length) for part in parts)
    states, test_states = (
        text_states(model, one.passages, bf16=bool(args.bf16)).cpu() for one in (windows, test_windows)
    )
    examples = _examples(windows, listed[held_out:])
    widths = np.concatenate([np.diff(one.spans[one.classes > 0]).ravel() + 1 for one in examples])
    if not len(widths):
        return None, None, None
    max_tokens = math.ceil(np.quantile(widths, 0.995))
    # On the CPU, where it is deterministic and takes seconds.
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(args.seed)
        head = _trained(SpanHead(states.shape[1], len(types), max_tokens), windows, states, examples, random)
    found = decode(head, test_windows, test_states, max_tokens, _MIN_LABEL_FREQUENCY)
    frequency, check = _check(found, listed[:held_out])
    passed = check["f1"] >= _MIN_F1
    verdict = "so the model finds its own" if passed else "too low for the model to find its own"
    logger.info("Entities: F1 %.1f on %d held-out sentences, %s.", 100 * check["f1"], held_out, verdict)
    settings = {"types": types, "max_tokens": max_tokens, "label_frequency": frequency}
    check["passed"] = passed
    return (check, settings, head.state_dict()) if passed else (check, None, None)


def _sample(rows: Sequence[Row], random: np.random.Generator) -> tuple[list[str], list[Listed], list[str | None]]:
    """Shuffled texts, the entities that any of their rows list, and the types. None is the type of the untyped."""
    distinct = list(dict.fromkeys(row["text"] for row in rows))
    texts = [distinct[index] for index in random.permutation(len(distinct))]
    count = max(int(np.searchsorted(np.cumsum([len(text) for text in texts]), _MAX_CHARACTERS)), 3 * _MIN_HELD_OUT)
    listed: dict[str, Listed] = {text: {} for text in texts[:count]}
    ids: dict[str, tuple[int, str | None]] = {}
    for row in (row for row in rows if row["text"] in listed):
        for entity in (row["h"], row["t"]):
            name = "" if entity.get("type") is None else str(entity["type"])
            type_id, _ = ids.setdefault(name.casefold(), (len(ids), name or None))
            listed[row["text"]].setdefault(stripped(row["text"], *entity["pos"]), type_id)
    return list(listed), list(listed.values()), [name for _, name in ids.values()]


def _examples(windows: Windows, listed: list[Listed]) -> list[_Example]:
    examples = []
    for window, text in enumerate(windows.text):
        tokens = windows.passages.token_places(np.array([window]))
        spans = windows.spans(tokens, MAX_ENTITY_TOKENS)
        starts, ends = windows.offsets[tokens[spans[:, 0]], 0], windows.offsets[tokens[spans[:, 1]], 1]
        classes, sure = np.zeros(len(spans), np.int64), np.zeros(len(spans), bool)
        for (start, end), type_id in listed[text].items():
            classes[(starts == start) & (ends == end)] = 1 + type_id
            sure |= (starts == start) | (ends == end)
        if len(spans):
            examples.append(_Example(tokens, spans, classes, sure))
    return examples


def _trained(
    head: SpanHead, windows: Windows, states: torch.Tensor, examples: list[_Example], random: np.random.Generator
) -> SpanHead:
    deviation, mean = torch.std_mean(states[:: len(states) // 4096 + 1].float(), dim=0)
    head.mean, head.scale = mean, 0.5 / deviation.clamp(min=1e-3)
    torch.nn.init.zeros_(head.widths.weight)
    torch.nn.init.normal_(head.shapes.weight, std=0.5)
    in_an_epoch = math.ceil(len(examples) / _BATCH_SIZE)
    batches = [
        one for _ in range(_MAX_EPOCHS) for one in np.array_split(random.permutation(len(examples)), in_an_epoch)
    ]
    batches = batches[:_MAX_STEPS]
    optimizer = torch.optim.AdamW(head.parameters(), _LEARNING_RATE, weight_decay=0.1, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, len(batches) // 10, len(batches))
    for batch in ([examples[index] for index in indices] for indices in batches):
        tokens, spans, classes, sure = map(np.concatenate, zip(*batch, strict=True))
        spans += np.cumsum([0, *(len(one.tokens) for one in batch[:-1])]).repeat([len(one.spans) for one in batch])[
            :, None
        ]
        kept = (sure | (random.random(len(spans)) < _NEGATIVE_RATE)) & (
            spans[:, 1] - spans[:, 0] < len(head.widths.weight)
        )
        logits = head(states[tokens], torch.from_numpy(windows.shapes[tokens]), torch.from_numpy(spans[kept]))
        torch.nn.functional.cross_entropy(logits, torch.from_numpy(classes[kept])).backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return head.eval()


def _check(found: list[list[Entity]], listed: list[Listed]) -> tuple[float, dict[str, Any]]:
    """The label frequency, and the scores on the listed spans. Each half is scored with the other half's frequency."""
    spans = [
        (number % 2, score * _MIN_LABEL_FREQUENCY, (start, end) in listed[number])
        for number, entities in enumerate(found)
        for start, end, _, score in entities
    ]
    half, scores, is_listed = np.array(spans).reshape(-1, 3).T

    def frequency(part: Any) -> float:
        usual = scores[part & (is_listed > 0)]
        return round(float(np.median(usual)), 4) if len(usual) else 1.0

    kept = scores >= np.where(half == 0, frequency(half == 1), frequency(half == 0)) / 2
    values = precision_recall_f1(int(is_listed[kept].sum()), int(kept.sum()), sum(map(len, listed)))
    check = {name: round(value, 4) for name, value in zip(("precision", "recall", "f1"), values, strict=True)}
    return frequency(True), check | {"sentences": len(listed)}
