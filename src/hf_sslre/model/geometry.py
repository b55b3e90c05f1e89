"""Tells floating markers how the sentence lies around their pair.

Inline markers show a text where its entities are. Floating ones have only a position id each, from which a small
encoder is slow to learn which words lie between the entities, or how far apart they are.
"""

import torch
from torch import nn

from .attention import Layout
from .packing import TEXT

# The least distance in tokens of each step. 0 is inside an entity.
_STEPS = (0, 1, 2, 3, 4, 6, 9, 14, 22, 35)
_KINDS = 4  # Head or tail, first or second in the text.
_ZONES = 4  # Outside the pair or between; nearer to the marker's own entity or to the other.
_PLACES = _ZONES * len(_STEPS) + 1  # The last is for the special tokens.
# An attention logit must move by whole units, which at the heads' rate would take longer than a run.
_FOCUS_SCALE = 4.0


class MarkerGeometry(nn.Module):
    """Both tables start at zero.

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
