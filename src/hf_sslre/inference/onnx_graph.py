"""Trace a model into an ONNX graph that takes one padded block of passes.

Prediction sorts passes by length, so a block has next to no padding. Running the dense layers on it is cheaper than
moving tokens in and out of blocks around every attention.
"""

import warnings
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask

from hf_sslre.model.attention_sslre import Layout
from hf_sslre.model.configuration_sslre import PACKED_FAMILIES, first_position
from hf_sslre.model.modeling_sslre import SSLREForRelationExtraction

_ATTENTION = "sslre_onnx"
_OPSET = 17
_BLOCK = {0: "passes", 1: "length"}
_AXES = {
    "input_ids": _BLOCK,
    "position_ids": _BLOCK,
    "owners": _BLOCK,
    "entity_ids": {0: "pairs", 2: "entity_length"},
    "marker_slots": {0: "pairs"},
}
_OUTPUTS = ["logits", "embeddings"]


def trace(model: SSLREForRelationExtraction, example: dict[str, Any], file: Path) -> None:
    """`example` is a block's inputs. This changes the model's attention, so it cannot run afterwards."""
    if model.encoder.config.model_type in PACKED_FAMILIES:
        model.encoder.config._attn_implementation = _ATTENTION
    # The exporter knows `&` but not `&=`, which the mask of a local window uses.
    torch.onnx.register_custom_op_symbolic("aten::__iand_", lambda graph, *masks: graph.op("And", *masks), _OPSET)
    with warnings.catch_warnings(action="ignore"):  # What the tracer warns of, the check after the export would find.
        torch.onnx.export(
            _OneBlock(model).eval(),
            tuple(torch.from_numpy(example[name]) for name in _AXES),
            str(file),
            input_names=list(_AXES),
            output_names=_OUTPUTS,
            dynamic_axes=_AXES | {name: {0: "pairs"} for name in _OUTPUTS},
            opset_version=_OPSET,
            custom_opsets={"com.microsoft": 1},
            dynamo=False,
        )


class _OneBlock(nn.Module):
    def __init__(self, model: SSLREForRelationExtraction) -> None:
        super().__init__()
        self.model = model

    def forward(
        self,
        input_ids: torch.Tensor,
        position_ids: torch.Tensor,
        owners: torch.Tensor,
        entity_ids: torch.Tensor,
        marker_slots: torch.Tensor,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        embeds = self.model.embed(input_ids.flatten(), entity_ids, marker_slots)
        positions = position_ids.flatten() + first_position(self.model.encoder.config)
        layout = _BlockLayout(None, [owners], positions, marker_slots[:, :2].flatten())
        vectors = self.model.read_markers(embeds, layout, entity_ids)
        return self.model.classifier(vectors), self.model.projection(vectors)


class _BlockLayout(Layout):
    """The row of tokens is the block itself, padding included."""

    def to_blocks(self, packed: torch.Tensor) -> list[torch.Tensor]:
        return [packed.reshape(*self.block_owners[0].shape, *packed.shape[1:])]

    def from_blocks(self, blocks: list[torch.Tensor]) -> torch.Tensor:
        return blocks[0].flatten(0, 1)


class _FusedAttention(torch.autograd.Function):
    """ONNX Runtime's own attention, on [passes, length, width]."""

    @staticmethod
    def forward(context: Any, query: torch.Tensor, *_: Any) -> torch.Tensor:
        return torch.zeros_like(query)  # A trace needs only the shape.

    @staticmethod
    def symbolic(graph: Any, query: Any, key: Any, value: Any, mask: Any, heads: int, scale: float) -> Any:
        absent = graph.op("prim::Constant").setType(torch.OptionalType.ofTensor())
        inputs = query, key, value, absent, absent, mask
        return graph.op("com.microsoft::MultiHeadAttention", *inputs, num_heads_i=heads, scale_f=scale).setType(
            query.type()
        )


def _attention(module: nn.Module, *states: torch.Tensor, scaling: float, layout: Layout, **kwargs: Any) -> tuple:
    heads, width = int(states[0].shape[1]), int(states[0].shape[3])
    blocks = [state.transpose(1, 2).reshape(*layout.block_owners[0].shape, heads * width) for state in states[:3]]
    (mask,) = layout.masks(kwargs.get("sliding_window"), torch.float32)
    return _FusedAttention.apply(*blocks, mask, heads, scaling).reshape(1, -1, heads, width), None


AttentionInterface.register(_ATTENTION, _attention)
AttentionMaskInterface.register(_ATTENTION, sdpa_mask)
