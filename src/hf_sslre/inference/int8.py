"""Eight-bit matrix products for an exported model. Activations are scaled anew for each batch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from hf_sslre.errors import import_extra
from hf_sslre.inference.remarks import hiding

_USUAL_QUANTILE = 0.97
_OUTLIER_FACTOR = 4
_SHARE_MOVED = 0.75


@torch.no_grad()
def tame_outliers(model: nn.Module, inputs: Mapping[str, Any]) -> None:
    """Shrink the few input channels that dwarf the rest, and grow their weights to match.

    All of a layer's inputs share 256 levels, and these channels would leave the others a handful. They are much the
    same for any text, so a few sentences find them. The idea is that of SmoothQuant (Xiao et al. 2023).
    """
    peaks: dict[nn.Module, torch.Tensor] = {}

    def record(layer: nn.Module, args: tuple) -> None:
        peak = args[0].abs().flatten(0, -2).amax(0)
        peaks[layer] = peak.maximum(peaks.get(layer, peak))

    layers = [module for module in model.encoder.modules() if isinstance(module, nn.Linear)]
    hooks = [layer.register_forward_pre_hook(record) for layer in layers]
    model(**inputs)
    for hook in hooks:
        hook.remove()
    for layer, peak in peaks.items():
        excess = peak / peak.quantile(_USUAL_QUANTILE).clamp(min=0.1)
        if excess.max() > _OUTLIER_FACTOR:
            shrink = excess.clamp(min=1) ** -_SHARE_MOVED
            layer.weight /= shrink
            layer.register_forward_pre_hook(lambda _, args, shrink=shrink: args[0] * shrink)


def quantise(source: Path, file: Path) -> None:
    """The encoder's dense layers. The embeddings and the heads stay in fp32."""
    quantization = import_extra("onnxruntime.quantization", "onnx")
    # ONNX Runtime does the advised fusions itself, when it loads the model.
    with hiding("root", lambda message: "pre-processing" in message):
        quantization.quantize_dynamic(
            source,
            file,
            op_types_to_quantize=["MatMul"],
            nodes_to_exclude=[f"/{head}/Gemm_MatMul" for head in ("classifier", "projection")],
            per_channel=True,
            # Without VNNI a CPU adds pairs of products in 16 bits, which eight-bit weights would overflow.
            reduce_range=True,
            use_external_data_format=True,
            extra_options={"DefaultTensorType": import_extra("onnx", "onnx").TensorProto.FLOAT},
        )
