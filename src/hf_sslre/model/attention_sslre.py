"""Attention over a packed row of tokens, plugged into the stock encoders, and the markers' relative positions."""

from contextlib import nullcontext
from itertools import count
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from .dropout_sslre import drop
from .packing_sslre import PADDING, TEXT

PACKED_ATTENTION = "sslre_packed"
# cuDNN's attention would build a plan for each new shape.
_ANY_SHAPE = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

# Marker geometry. Distances fall into buckets, which start at these numbers of tokens; 0 is inside an entity.
_STEPS = (0, 1, 2, 3, 4, 6, 9, 14, 22, 35)
_KINDS = 4  # Head or tail, first or second in the text.
_ZONES = 4  # Outside the pair or between; nearer to the marker's own entity or to the other.
_PLACES = _ZONES * len(_STEPS) + 1  # The last is for the special tokens.
# An attention logit must move by whole units, which at the heads' learning rate would take longer than a run.
_FOCUS_SCALE = 4.0


class TextCache:
    """Text does not attend to floating markers, so the keys and values of a pass over it serve any later pair.

    Attributes:
        slots: While None, a pass is recorded. Otherwise each token's place in the cache, and only the markers run.
        states: The input of the span head, from the last recorded batch.
        first_slots: Where each recorded passage starts, by its token ids.
        size: The number of recorded tokens.
    """

    def __init__(self) -> None:
        self.slots: torch.Tensor | None = None
        self.states: Any = None
        self.first_slots: dict[bytes, int] = {}
        self.size = 0
        self._parts: dict[tuple[int, int], list[torch.Tensor]] = {}  # By layer, and key or value.

    def update(self, layer: int, states: list[torch.Tensor], markers: torch.Tensor) -> list[torch.Tensor]:
        """The query, key and value of every token. `states` may be those of the markers alone."""
        query, *given = states
        stored = [self._parts.setdefault((layer, index), []) for index in range(2)]
        if self.slots is None:
            for parts, values in zip(stored, given, strict=True):
                parts.append(values)
            return states
        whole = [query.new_zeros(len(self.slots), *query.shape[1:])]
        for parts in stored:
            parts[:] = [torch.cat(parts)] if len(parts) > 1 else parts
            whole.append(parts[0].index_select(0, self.slots).to(query.dtype))
        return [text.index_copy_(0, markers, values) for text, values in zip(whole, states, strict=True)]


class Layout:
    """Moves tokens between the packed row and its padded blocks, and says who attends to whom."""

    def __init__(
        self,
        token_slots: torch.Tensor,
        block_owners: list[torch.Tensor],
        position_ids: torch.Tensor,
        read_slots: torch.Tensor,
        cache: TextCache | None = None,
    ) -> None:
        self.token_slots = token_slots
        self.block_owners = block_owners
        self.position_ids = position_ids
        self.read_slots = read_slots
        self.cache, self.layer_numbers = cache, count()
        self.markers_only = cache is not None and cache.slots is not None
        self.biases: list[torch.Tensor] | None = None  # For each block, to add to its mask.
        self._masks: dict[tuple[int | None, torch.dtype], list[torch.Tensor]] = {}
        self._heads: HeadLayout | None = None

    def by_head(self, heads: int) -> "HeadLayout":
        self._heads = self._heads or HeadLayout(self, heads)
        return self._heads

    def to_blocks(self, packed: torch.Tensor) -> list[torch.Tensor]:
        """[tokens, ...] to one [passes, length, ...] for each block."""
        sizes = [owners.numel() for owners in self.block_owners]
        slots = packed.new_zeros(sum(sizes), *packed.shape[1:]).index_copy_(0, self.token_slots, packed)
        parts = slots.split(sizes) if len(sizes) > 1 else [slots]
        return [part.unflatten(0, owners.shape) for part, owners in zip(parts, self.block_owners, strict=True)]

    def from_blocks(self, blocks: list[torch.Tensor]) -> torch.Tensor:
        flat = [block.flatten(0, 1) for block in blocks]
        return (torch.cat(flat) if len(flat) > 1 else flat[0]).index_select(0, self.token_slots)

    def masks(self, window: int | None, dtype: torch.dtype) -> list[torch.Tensor]:
        """Additive masks: every token sees the text, and a marker also sees its own pair's markers."""
        if (window, dtype) not in self._masks:
            masks = []
            for owners, positions in zip(self.block_owners, self.to_blocks(self.position_ids), strict=True):
                visible = (owners[:, None, :] == TEXT) | (owners[:, None, :] == owners[:, :, None])
                if window is not None:
                    visible &= (positions[:, None, :] - positions[:, :, None]).abs() < window
                masks.append(torch.where(visible[:, None], 0.0, torch.finfo(dtype).min).to(dtype))
            if self.biases is not None:
                masks = [mask + bias.to(dtype).contiguous() for mask, bias in zip(masks, self.biases, strict=True)]
            self._masks[window, dtype] = masks
        return self._masks[window, dtype]


class HeadLayout:
    """Moves states between the packed row and blocks that are contiguous for each head, with one gather each way."""

    def __init__(self, layout: Layout, heads: int) -> None:
        self.shapes = [(len(owners), heads, owners.shape[1]) for owners in layout.block_owners]
        self.sizes = [heads * owners.numel() for owners in layout.block_owners]
        rows = torch.arange(heads * len(layout.token_slots), device=layout.token_slots.device)
        self.rows = torch.cat([block.transpose(1, 2).flatten() for block in layout.to_blocks(rows.view(-1, heads))])
        slots = torch.arange(len(self.rows), device=rows.device)
        self.slots = layout.from_blocks([block.transpose(1, 2) for block in self._split(slots)]).flatten()
        used = [(owners != PADDING)[:, None].expand(-1, heads, -1).flatten() for owners in layout.block_owners]
        self.used = torch.cat(used)[:, None]

    def to_blocks(self, packed: torch.Tensor) -> list[torch.Tensor]:
        """[tokens, heads, width] to one [passes, heads, length, width] for each block. Padding must be masked."""
        return self._split(_Gather.apply(packed.flatten(0, 1), self.rows, self.slots, None))

    def from_blocks(self, blocks: list[torch.Tensor]) -> torch.Tensor:
        flat = [block.flatten(0, 2) for block in blocks]
        rows = _Gather.apply(torch.cat(flat) if len(flat) > 1 else flat[0], self.slots, self.rows, self.used)
        return rows.unflatten(0, (-1, self.shapes[0][1]))

    def _split(self, rows: torch.Tensor) -> list[torch.Tensor]:
        parts = rows.split(self.sizes) if len(self.sizes) > 1 else [rows]
        return [part.unflatten(0, shape) for part, shape in zip(parts, self.shapes, strict=True)]


class _Gather(torch.autograd.Function):
    """`index_select` with a known inverse, so that its gradient is a gather too, and not a slow scattered sum."""

    @staticmethod
    def forward(
        context: Any, rows: torch.Tensor, index: torch.Tensor, inverse: torch.Tensor, used: torch.Tensor | None
    ) -> torch.Tensor:
        context.inverse, context.used = inverse, used
        return rows.index_select(0, index)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple:
        gradient = gradient.index_select(0, context.inverse)
        return gradient if context.used is None else gradient.mul_(context.used.to(gradient.dtype)), None, None, None


def packed_attention(
    module: nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    *,
    scaling: float,
    dropout: float = 0.0,
    layout: Layout | None = None,
    **kwargs: Any,
) -> tuple[torch.Tensor, None]:
    if layout is None:  # The encoder was called directly, on an ordinary padded batch.
        return sdpa_attention_forward(
            module, query, key, value, attention_mask, dropout=dropout, scaling=scaling, **kwargs
        )
    device, dtype = query.device.type, value.dtype
    packed = [states.squeeze(0).transpose(0, 1).to(dtype) for states in (query, key, value)]
    if layout.cache is not None:
        packed = layout.cache.update(next(layout.layer_numbers), packed, layout.read_slots)
    heads = layout.by_head(query.shape[1])
    blocks = [heads.to_blocks(states) for states in packed]
    # With dropout, the fused kernel is slow on a CPU, and fails without gradients on MPS. On a CPU's short passes it
    # also gains nothing from half precision.
    unfused = (dropout and device != "cuda") or (device == "cpu" and dtype != torch.float32)
    attend: Any = _attend_unfused if unfused else nn.functional.scaled_dot_product_attention
    with torch.autocast(device, enabled=False), sdpa_kernel(_ANY_SHAPE) if device == "cuda" else nullcontext():
        outputs = [
            attend(*block, mask, dropout, scale=scaling)
            for *block, mask in zip(*blocks, layout.masks(kwargs.get("sliding_window"), dtype), strict=True)
        ]
    attended = heads.from_blocks(outputs)
    return (attended.index_select(0, layout.read_slots) if layout.markers_only else attended)[None], None


def _attend_unfused(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor, dropout: float, scale: float
) -> torch.Tensor:
    scores = torch.add(mask, query @ key.transpose(2, 3), alpha=scale)
    # The half-precision softmax is only vectorised for long rows.
    return drop(scores.float().softmax(-1).to(value.dtype), dropout) @ value


def narrow_to_markers(attention: nn.Module) -> None:
    """Hooks on a BERT's last attention block: its output layer, and all that follows, run on the markers alone."""
    attention.self.register_forward_hook(_attach_layout, with_kwargs=True)
    attention.output.register_forward_pre_hook(_keep_read_slots)


def _attach_layout(module: nn.Module, args: tuple, kwargs: dict[str, Any], output: tuple) -> tuple:
    # The output layer is given no keywords, so the layout travels to it with the states.
    return (output[0], kwargs.get("layout")), *output[1:]


def _keep_read_slots(module: nn.Module, args: tuple) -> tuple:
    (attended, layout), residual = args
    if layout is None or layout.markers_only:
        return attended, residual
    return attended.index_select(1, layout.read_slots), residual.index_select(1, layout.read_slots)


class MarkerGeometry(nn.Module):
    """Relative positions for floating markers. Both tables start at zero.

    Attributes:
        gaps: Added to a marker's embedding, by the distance between the entities.
        focus: Added to each head's attention from a marker to a token, by that token's place.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.gaps = nn.Parameter(torch.zeros(_KINDS * len(_STEPS), width))
        self.focus = nn.Parameter(torch.zeros(_KINDS * _PLACES, heads))

    def forward(
        self, embeds: torch.Tensor, layout: Layout, entity_lengths: torch.Tensor
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """The embeddings, and each block's attention bias: [passes, heads, length, length]."""
        slots, steps = layout.read_slots, _steps(embeds.device)
        start = layout.position_ids.index_select(0, slots).reshape(-1, 2)
        last = start + entity_lengths - 1
        head_first = (start[:, :1] <= start[:, 1:]).long()
        kind = torch.cat([head_first, 3 - head_first], dim=1)
        gap = start.max(dim=1, keepdim=True)[0] - last.min(dim=1, keepdim=True)[0]
        gaps = nn.functional.embedding((kind * len(_STEPS) + steps[gap.clamp(0, _STEPS[-1])]).flatten(), self.gaps)
        embeds = embeds.index_copy(0, slots, embeds.index_select(0, slots) + gaps)

        pairs = torch.stack([start, last, start.flip(1), last.flip(1), kind], dim=2).flatten(0, 1)
        pairs = pairs.new_zeros(embeds.shape[0], 5).index_copy(0, slots, pairs)
        blocks = zip(layout.to_blocks(pairs), layout.to_blocks(layout.position_ids), layout.block_owners, strict=True)
        table = self._table()
        biases = [nn.functional.embedding(_places(*block, steps), table, padding_idx=0) for block in blocks]
        return embeds, [bias.permute(0, 3, 1, 2) for bias in biases]

    def _table(self) -> torch.Tensor:
        """`focus` over a prior that fades the words outside the pair, after a row of zeros for what is no marker."""
        prior = self.focus.new_zeros(_PLACES)
        fading = torch.arange(len(_STEPS), device=prior.device) * -0.35
        prior = torch.cat([fading, fading, prior[2 * len(_STEPS) :]]).repeat(_KINDS)
        return nn.functional.pad(prior[:, None] + _FOCUS_SCALE * self.focus, (0, 0, 1, 0))


def _places(pairs: torch.Tensor, positions: torch.Tensor, owners: torch.Tensor, steps: torch.Tensor) -> torch.Tensor:
    """[passes, from, to] rows of the table."""
    start, last, other_start, other_last, kind = (pairs[:, :, column, None] for column in range(5))
    keys = positions[:, None, :]
    own, other = torch.maximum(start - keys, keys - last), torch.maximum(other_start - keys, keys - other_last)
    between = (keys > start) != (keys > other_start)
    step = steps[torch.minimum(own, other).clamp(0, _STEPS[-1])]
    place = (2 * between.long() + (other < own).long()) * len(_STEPS) + step
    closing = (positions * (owners == TEXT).long()).max(dim=1, keepdim=True)[0]
    special = (positions == positions[:, :1]) | (positions == closing)
    place = torch.where(special[:, None, :], _PLACES - 1, place)
    return (1 + kind * _PLACES + place) * (owners > TEXT).long()[:, :, None]


def _steps(device: torch.device) -> torch.Tensor:
    """The step of each distance up to the last. Made on the device, since a copy to a GPU would make it wait."""
    distances = torch.arange(_STEPS[-1] + 1, device=device)
    return torch.stack([(distances >= least).long() for least in _STEPS[1:]]).sum(0)


AttentionInterface.register(PACKED_ATTENTION, packed_attention)
AttentionMaskInterface.register(PACKED_ATTENTION, sdpa_mask)
