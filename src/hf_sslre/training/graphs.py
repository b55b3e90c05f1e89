"""CUDA graphs for the encoder's training passes. A GPU finishes a packed batch sooner than Python can launch it.

A graph has fixed shapes. So a batch is padded to the largest that was seen, and a larger one is recorded anew.
"""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.func import functional_call

from hf_sslre.model.packing_sslre import MAX_ENTITY_TOKENS, PADDING

Inputs = dict[str, Any]

# Each size moves from batch to batch in lumps of about this many.
_LUMPS: dict[str | int, int] = {"tokens": 64, "pairs": 8}


class PaddedBatch:
    """Inputs of fixed shapes, for batches that were packed with `fixed_widths`.

    The spare tokens all lie in the last slot of the blocks, and the spare pairs' markers are the last token.
    """

    def __init__(self, inputs: Inputs, earlier: "PaddedBatch | None" = None) -> None:
        wanted = Counter({name: _with_room(size, _LUMPS.get(name, 1)) for name, size in _sizes(inputs).items()})
        self.room: Counter[Any] = wanted | earlier.room if earlier else wanted
        widths = sorted((name for name in self.room if isinstance(name, int)), reverse=True)
        empty, tokens, pairs = inputs["input_ids"].new_empty, self.room["tokens"], self.room["pairs"]
        self.inputs: Inputs = {name: empty(tokens) for name in ("input_ids", "position_ids", "token_slots")} | {
            "entity_ids": empty(pairs, 2, MAX_ENTITY_TOKENS),
            "type_ids": empty(pairs, 2),
            "marker_slots": empty(pairs, inputs["marker_slots"].shape[1]),
            "block_owners": [empty(self.room[width], width) for width in widths],
        }

    def fits(self, inputs: Inputs) -> bool:
        return all(size < self.room[name] for name, size in _sizes(inputs).items())

    def fill(self, inputs: Inputs) -> None:
        given = {block.shape[1]: block for block in inputs["block_owners"]}
        slots, start = inputs["token_slots"], 0
        for block in self.inputs["block_owners"]:
            own = given.get(block.shape[1], block[:0])
            block.fill_(PADDING)[: len(own)] = own
            slots = slots.add(slots >= start + own.numel(), alpha=block.numel() - own.numel())
            start += block.numel()
        spare = dict.fromkeys(["input_ids", "position_ids", "type_ids"], 0)
        spare |= {"token_slots": start - 1, "marker_slots": self.room["tokens"] - 1}
        for name, value in spare.items():
            self.inputs[name].fill_(value)[: len(inputs[name])] = slots if name == "token_slots" else inputs[name]
        pairs, _, length = inputs["entity_ids"].shape
        self.inputs["entity_ids"].fill_(0)[:pairs].fill_(-1)[..., :length] = inputs["entity_ids"]


def _sizes(inputs: Inputs) -> dict[str | int, int]:
    """The tokens, the pairs, and the passes of each width."""
    passes: dict[str | int, int] = {block.shape[1]: len(block) for block in inputs["block_owners"]}
    return passes | {"tokens": len(inputs["input_ids"]), "pairs": len(inputs["marker_slots"])}


def _with_room(size: int, lump: int) -> int:
    return lump * (int(size / lump + math.sqrt(size / lump)) + 1)


class _Encoding(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, **inputs: Any) -> torch.Tensor:
        return type(self.model).encode_pairs(self.model, **inputs)


class _Recording:
    """The graphs of one pass, forward and (if gradients are on) backward."""

    def __init__(self, encoding: _Encoding, batch: PaddedBatch, dropout: float | None, stream: Any) -> None:
        self.batch = batch
        learning = {name: values for name, values in encoding.named_parameters() if values.requires_grad}
        # The same memory under new autograd nodes: those of the parameters belong to the stream of the running step.
        twins = {name: values.detach().requires_grad_() for name, values in learning.items()}
        differentiates = torch.is_grad_enabled()

        def forward() -> torch.Tensor:
            # A cached cast of a weight would be missing from the graph, and go stale.
            with torch.autocast("cuda", enabled=torch.is_autocast_enabled("cuda"), cache_enabled=False):
                return functional_call(encoding, twins, kwargs=batch.inputs | {"dropout": dropout}, tie_weights=False)

        def backward(vectors: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
            with torch.autocast("cuda", enabled=False):
                return torch.autograd.grad(vectors, list(twins.values()), self.incoming, allow_unused=True)

        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # Libraries set themselves up in a first run, which cannot be recorded.
            vectors = forward()
            self.incoming = torch.zeros_like(vectors)
            if differentiates:
                backward(vectors)
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        # Other threads, the loader's and NCCL's, go on using the device.
        options = {"stream": stream, "capture_error_mode": "thread_local"}
        with torch.cuda.graph(self.forward, **options):
            vectors = forward()
        self.vectors, self.parameters, self.gradients = vectors.detach(), [], []
        if differentiates:
            with torch.cuda.graph(self.backward, self.forward.pool(), **options):
                gradients = backward(vectors)
            self.parameters = [
                one for one, found in zip(learning.values(), gradients, strict=True) if found is not None
            ]
            self.gradients = [found for found in gradients if found is not None]


class _Replay(torch.autograd.Function):
    """Hands out copies, since the next replay overwrites the graphs' own memory."""

    @staticmethod
    def forward(context: Any, recording: _Recording, pairs: int, *parameters: torch.Tensor) -> torch.Tensor:
        context.recording = recording
        recording.forward.replay()
        return recording.vectors[:pairs].clone()

    @staticmethod
    def backward(context: Any, incoming: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        recording = context.recording
        recording.incoming.zero_()[: len(incoming)] = incoming
        recording.backward.replay()
        return None, None, *torch._foreach_mul(recording.gradients, 1.0)


class GraphedEncoder:
    """Each pass of a step has its own graphs, which hold its activations until its backward pass."""

    def __init__(self, model: nn.Module) -> None:
        self._encoding = _Encoding(model)
        self._stream = torch.cuda.Stream()
        self._recordings: dict[tuple[float | None, bool, int], _Recording] = {}
        self._passes: Counter[tuple[float | None, bool]] = Counter()
        self._parameters = list(model.parameters())
        self._learning: list[bool] = []

    @contextmanager
    def step(self) -> Iterator[None]:
        """For one forward and backward pass, the graphs stand in for the model's `encode_pairs`."""
        self._passes.clear()
        learning = [parameter.requires_grad for parameter in self._parameters]
        if learning != self._learning:  # A callback may freeze or thaw layers.
            self._learning, self._recordings = learning, {}
        self._encoding.model.encode_pairs = self._encode_pairs
        try:
            yield
        finally:
            del self._encoding.model.encode_pairs

    def _encode_pairs(self, dropout: float | None = None, cache: None = None, **inputs: Any) -> torch.Tensor:
        kind = dropout, torch.is_grad_enabled()
        key = (*kind, self._passes[kind])
        self._passes[kind] += 1
        batch = self._recordings[key].batch if key in self._recordings else None
        if batch is None or not batch.fits(inputs):
            self._recordings.pop(key, None)  # Its memory is needed for the next.
            batch = PaddedBatch(inputs, batch)
        batch.fill(inputs)
        if key not in self._recordings:
            self._recordings[key] = _Recording(self._encoding, batch, dropout, self._stream)
        recording = self._recordings[key]
        return _Replay.apply(recording, len(inputs["marker_slots"]), *recording.parameters)
