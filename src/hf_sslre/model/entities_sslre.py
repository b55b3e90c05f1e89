"""Find entities with a span classifier on the encoder's text states."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from .attention_sslre import TextCache
from .batching_sslre import batches_by_tokens
from .configuration_sslre import SSLREConfig
from .dropout_sslre import drop
from .packing_sslre import Passages, encode_texts, pack, special_ids
from .processing_sslre import moved
from .running_sslre import evaluating, half_dtype, packing_options, tokens_in_a_batch
from .spans_sslre import cuts_word, stripped

_HIDDEN_SIZE = 128
_SHAPES = 16
_DROPOUT = 0.2


class Entity(NamedTuple):
    start: int
    end: int
    type_id: int  # Its place in the span head's `types`.
    score: float  # Its probability of being an entity.


def span_layers(config: SSLREConfig) -> list[int]:
    """The hidden states that the span head reads. The last layer's are trained for the markers alone."""
    return [config.text_config.num_hidden_layers * sixths // 6 for sixths in (1, 3, 5)]


class SpanHead(nn.Module):
    """Classifies a span by its ends, its mean and its neighbours. Class 0 is no entity; the others are the types."""

    def __init__(self, state_size: int, types: int, max_tokens: int) -> None:
        super().__init__()
        self.mean, self.scale = nn.Buffer(torch.zeros(state_size)), nn.Buffer(torch.ones(state_size))
        self.states = nn.Linear(state_size, _HIDDEN_SIZE)
        self.shapes = nn.Embedding(_SHAPES, _HIDDEN_SIZE)
        self.roles = nn.Linear(3 * _HIDDEN_SIZE, 3 * _HIDDEN_SIZE)
        self.widths = nn.Embedding(max_tokens, _HIDDEN_SIZE)
        self.output = nn.Linear(_HIDDEN_SIZE, 1 + types)

    @classmethod
    def for_config(cls, config: SSLREConfig) -> "SpanHead | None":
        size, settings = len(span_layers(config)) * config.text_config.hidden_size, config.span_head
        return cls(size, len(settings["types"]), settings["max_tokens"]) if settings else None

    def forward(self, states: torch.Tensor, shapes: torch.Tensor, spans: torch.Tensor) -> torch.Tensor:
        """Logits for `spans`, which hold each span's first and last token."""
        states, rate = (states.to(self.mean.dtype) - self.mean) * self.scale, _DROPOUT if self.training else 0.0
        tokens = drop(nn.functional.gelu(self.states(drop(states, rate)) + self.shapes(shapes)), rate)
        padded = nn.functional.pad(tokens, (0, 0, 1, 1))
        opening, closing, inside = self.roles(torch.cat([padded[:-2], tokens, padded[2:]], dim=1)).chunk(3, dim=1)
        first, last = spans.unbind(1)
        totals = inside.float().cumsum(0)
        mean = (totals.index_select(0, last) - totals.index_select(0, first - 1)) / (last - first + 1)[:, None]
        hidden = opening.index_select(0, first) + closing.index_select(0, last) + mean + self.widths(last - first)
        return self.output(hidden.relu().to(states.dtype))


@dataclass(frozen=True)
class Windows:
    """Texts in overlapping windows. Each is a passage without pairs."""

    passages: Passages
    text: np.ndarray  # [windows] the text that each is from.
    offsets: np.ndarray  # [tokens, start and end] in characters.
    shapes: np.ndarray  # [tokens] letter case and the like, which an uncased encoder cannot see.
    edges: np.ndarray  # [tokens, start and end] whether a word starts or ends with the token.

    def spans(self, tokens: np.ndarray, max_tokens: int) -> np.ndarray:
        """[spans, first and last] every run of whole words within a window, as places in `tokens`."""
        window = np.searchsorted(self.passages.starts, tokens, side="right")
        first = np.flatnonzero(self.edges[tokens, 0]).repeat(max_tokens)
        last = np.minimum(first + np.arange(len(first)) % max_tokens, len(tokens) - 1)
        return np.stack([first, last], axis=1)[self.edges[tokens[last], 1] & (window[first] == window[last])]


def text_windows(texts: Sequence[str], tokenizer: Any, room: int) -> Windows:
    encoded, overlap = encode_texts(list(texts), tokenizer), room // 8
    opening, closing = ((token, 0, 0, 0, 0, 0) for token in special_ids(tokenizer))
    table: list[tuple[int, ...]] = []
    starts, sources = [0], []
    for number, text in enumerate(texts):
        tokens = [(token, *_described(text, start, end)) for token, start, end in zip(*encoded[text], strict=True)]
        for start in range(0, max(len(tokens) - overlap, 1), room - overlap):
            table += [opening, *tokens[start : start + room], closing]
            starts.append(len(table))
            sources.append(number)
    columns = np.array(table, np.int64).reshape(-1, 6)
    passages = Passages.without_pairs(columns[:, 0], np.array(starts))
    return Windows(passages, np.array(sources), columns[:, 1:3], columns[:, 3], columns[:, 4:] > 0)


def _described(text: str, start: int, end: int) -> tuple[int, ...]:
    """A token's offsets without white space, its shape, and whether it starts and ends a word."""
    start, end = stripped(text, start, end)
    if not (piece := text[start:end]):
        return start, end, 0, False, False
    tests = piece.isupper() and len(piece) > 1, piece[0].isupper(), piece.isdigit(), piece.isalnum(), True
    starts_word = not cuts_word(text, start)
    place = 0 if text[start - 1 : start].strip() == "" else 1 + starts_word
    return start, end, 1 + 5 * place + tests.index(True), starts_word, not cuts_word(text, end)


def text_states(
    model: Any, passages: Passages, cache: TextCache | None = None, max_tokens: int | None = None, **precision: Any
) -> torch.Tensor:
    """The span head's input, for each token of passages without pairs. A `cache` keeps what markers will need."""
    config, device = model.config, model.device
    exported, inline = hasattr(config, "onnx_precision"), config.markers == "inline"
    half = None if exported else half_dtype(device, len(passages.tokens), **precision)
    cache = None if exported or inline else cache
    states = None
    with evaluating(model, half):
        limit = max_tokens or tokens_in_a_batch(device)
        for batch in batches_by_tokens(passages, np.arange(len(passages)), config.markers, limit):
            inputs, record = (
                pack(passages, batch, config.markers, **packing_options(device, bool(half))),
                cache or TextCache(),
            )
            model(**moved(inputs, device), cache=record)
            # The placeholder's floating markers follow the text, and its inline ones precede the closing token.
            tokens, lengths = passages.token_places(batch), passages.length_of(batch)
            firsts = inputs["marker_slots"][:, 0].numpy() - lengths + inline
            slots = torch.from_numpy(tokens + (firsts - passages.starts[batch]).repeat(lengths)).to(device)
            if states is None:
                states = record.states.new_empty(len(passages.tokens), record.states.shape[1], dtype=half)
            states[torch.from_numpy(tokens).to(device)] = record.states.index_select(0, slots).to(states.dtype)
            record.first_slots |= zip(map(passages.key_of, batch), (record.size + firsts).tolist(), strict=True)
            record.size += len(record.states)
    return states


def find_entities(model: Any, texts: Sequence[str], **running: Any) -> list[list[Entity]]:
    """Each text's entities, in order. `running` is for `text_states`."""
    if not texts:
        return []
    windows, settings = text_windows(texts, model.tokenizer, model.config.max_text_length), model.config.span_head
    states = text_states(model, windows.passages, **running)
    return decode(model.span_head, windows, states, settings["max_tokens"], settings["label_frequency"])


def decode(
    head: Any, windows: Windows, states: torch.Tensor, max_tokens: int, label_frequency: float
) -> list[list[Entity]]:
    """For each text, the spans that are more likely entities than not. Of those that overlap, the best stays.

    The head learned whether a span is listed. Only some entities are, so its score is divided by their share
    (positive-unlabelled learning; Elkan and Noto 2008).
    """
    kept: list[list[Entity]] = [[] for _ in range(windows.text[-1] + 1)]
    if not len(spans := windows.spans(np.arange(len(states)), max_tokens)):
        return kept
    with torch.no_grad():
        inputs = (torch.from_numpy(values).to(states.device) for values in (windows.shapes, spans))
        classes = head(states, *inputs).float().softmax(1).cpu().numpy()
    scores = (1 - classes[:, 0]) / label_frequency
    chosen = np.flatnonzero(scores >= 0.5)
    chosen = chosen[np.argsort(-scores[chosen], kind="stable")]
    first, last = spans[chosen].T
    texts = windows.text[np.searchsorted(windows.passages.starts, first, side="right") - 1]
    columns = windows.offsets[first, 0], windows.offsets[last, 1], classes[chosen, 1:].argmax(1), scores[chosen]
    taken: set[tuple[int, int]] = set()
    for text, entity in zip(texts.tolist(), map(Entity, *(column.tolist() for column in columns)), strict=True):
        if taken.isdisjoint(characters := [(text, place) for place in range(entity.start, entity.end)]):
            taken.update(characters)
            kept[text].append(entity)
    return [sorted(entities) for entities in kept]
