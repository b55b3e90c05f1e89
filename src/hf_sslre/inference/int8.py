"""Eight-bit matrix products for an export. Each token has its own scale, so no row's score depends on another row."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from torch.onnx.ops import symbolic

_USUAL_QUANTILE = 0.97
_OUTLIER_FACTOR = 4
_SMOOTHING = 0.75
_WEIGHT_LEVELS = 63  # Without VNNI a CPU adds pairs of products in 16 bits, which eight-bit weights would overflow.


@torch.no_grad()
def quantise(model: nn.Module, inputs: Mapping[str, Any]) -> None:
    """Replace the encoder's dense layers. `inputs` reveal the outlier channels, which are the same for any text."""
    peaks: dict[nn.Module, torch.Tensor] = {}

    def record(layer: nn.Module, args: tuple) -> None:
        peak = args[0].abs().flatten(0, -2).amax(0)
        peaks[layer] = peak.maximum(peaks.get(layer, peak))

    layers = {name: module for name, module in model.encoder.named_modules() if isinstance(module, nn.Linear)}
    for layer in layers.values():
        layer.register_forward_pre_hook(record)
    model(**inputs)
    for name, layer in layers.items():
        if layer in peaks:
            model.encoder.set_submodule(name, Int8Linear(layer, peaks[layer]))


class Int8Linear(nn.Module):
    """Runs only in an exported graph. Outlier channels are shrunk and their weights grown (SmoothQuant, Xiao 2023)."""

    def __init__(self, layer: nn.Linear, peaks: torch.Tensor) -> None:
        super().__init__()
        excess = peaks / peaks.quantile(_USUAL_QUANTILE).clamp(min=0.1)
        self.shrink = nn.Buffer(excess.clamp(min=1) ** -_SMOOTHING) if excess.max() > _OUTLIER_FACTOR else None
        weight = (layer.weight if self.shrink is None else layer.weight / self.shrink).T
        self.scale = nn.Buffer(weight.abs().amax(0).clamp(min=1e-12) / _WEIGHT_LEVELS)
        self.weight = nn.Buffer((weight / self.scale).round().to(torch.int8).contiguous())
        self.bias = layer.bias

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        rows = (states if self.shrink is None else states * self.shrink).flatten(0, -2)
        step = rows.amax(1).maximum(-rows.amin(1)).clamp(min=1e-12) / 127
        zero = torch.tensor(128, dtype=torch.uint8)
        levels = symbolic(
            "::QuantizeLinear", (rows, step, zero.expand_as(step)), {"axis": 0}, dtype=zero.dtype, shape=rows.shape
        )
        product = step[:, None] * symbolic(
            "com.microsoft::MatMulIntegerToFloat",
            (levels, self.weight, torch.tensor(1.0), self.scale, zero),
            dtype=rows.dtype,
            shape=(rows.shape[0], len(self.scale)),
            version=1,
        )
        return (product if self.bias is None else product + self.bias).unflatten(0, states.shape[:-1])
