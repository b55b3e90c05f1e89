"""Write a model folder for ONNX Runtime.

The graph takes one padded block of passes. Prediction sorts passes by length, so a block has little padding, and
running the dense layers on it is cheaper than packing and unpacking around every attention.
"""

import logging
import re
import warnings
from collections.abc import Iterable
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.export import Dim
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask
from transformers.utils import CONFIG_NAME

from hf_sslre.data.rows import Row
from hf_sslre.errors import SSLREError, import_extra
from hf_sslre.files import StrPath, atomic_files, claim_folder
from hf_sslre.inference.int8 import quantise
from hf_sslre.inference.onnx_runtime import ONNX_FILE, SPAN_HEAD_FILE, WEIGHTS_FILE, Export, padded_blocks
from hf_sslre.inference.predictor import Predictor, load_model
from hf_sslre.model.attention_sslre import Layout, TextCache
from hf_sslre.model.configuration_sslre import PACKED_FAMILIES, first_position
from hf_sslre.model.packing_sslre import pack_arrays
from hf_sslre.model.saving_sslre import holds_our_model

logger = logging.getLogger(__name__)

_ATTENTION = "sslre_onnx"
_DYNAMIC_AXES = {
    "input_ids": (0, 1),
    "position_ids": (0, 1),
    "owners": (0, 1),
    "entity_ids": (0, 2),
    "marker_slots": (0,),
    "type_ids": (0,),
    "states": (0,),
    "shapes": (0,),
    "spans": (0,),
}
_FP32_TOLERANCE = 1e-4
_LARGEST_SINGLE_FILE = 2**31 - 2**24  # Protocol Buffers end at 2 GiB.
# Synthetic, to trace the model, to find its outlier channels, and to check the result.
_PROBES = (
    "[Ada Lovelace], who was born in [London] in 1815, worked with [Charles Babbage] on his engine.",
    "The [fire] in the old mill was caused by a faulty [lamp] (or so the report says).",
    '"We will open an office in [Osaka]," said [Maria Costa], the head of [Northwind Labs]; she gave no date.',
    "[Aspirin] inhibits the [enzyme], and the effect grows with the dose.",
)


def export_onnx(
    model: StrPath,
    output: StrPath,
    precision: str = "fp32",
    overwrite: bool = False,
    *,
    distil_on: Iterable[Row] | None = None,
    layers: int | None = None,
) -> Path:
    """Export a model folder, or a model on the Hub, in `"fp32"` or `"int8"`. Returns the new folder.

    Args:
        distil_on: Rows, with or without labels. A model with fewer layers learns on them, and is exported instead.
        layers: That model's layers; by default half.
    """
    if layers is not None and distil_on is None:
        raise SSLREError("a model with fewer layers has to be distilled: give rows to distil on")
    if precision not in ("fp32", "int8"):
        raise SSLREError(f"the precision of an export is fp32 or int8, not {precision!r}")
    for module in ("onnx", "onnxruntime", "onnxscript"):
        import_extra(module, "onnx")
    if any(Path(output).glob("model*.safetensors")):
        raise SSLREError(f"{output} holds a PyTorch model: export into a folder of its own")
    if isinstance(source := load_model(model), Export):
        raise SSLREError(f"{model} is already an export: name the folder that `hf-sslre train` wrote")
    source, rows, ours = source.float().merge_and_unload(), _probe_rows(), holds_our_model(Path(output))
    with (
        claim_folder(output, overwrite) as folder,
        atomic_files(folder, CONFIG_NAME, lambda _: ours, outdated=[WEIGHTS_FILE, SPAN_HEAD_FILE]) as draft,
    ):
        if distil_on is not None:
            from hf_sslre.training.distilling import distil  # Other exports need none of the training code.

            source = distil(source, distil_on, layers)
        predictor = Predictor(source, precision="fp32")
        expected = predictor.probabilities(rows)
        if precision == "int8":
            quantise(source, predictor.processor(rows))
        # Fewer rows than the check uses, so that it finds any size that the export took for a constant.
        few = pack_arrays(predictor.processor.tokenise(rows[-3:]), np.arange(3), source.config.markers, block_cost=None)
        ((_, example),) = padded_blocks(**few)
        write_graph(source, example, draft / ONNX_FILE)
        source.config.onnx_precision = precision
        predictor.processor.save_pretrained(draft)
        source.config.save_pretrained(draft)
        difference = float(np.abs(Predictor(draft).probabilities(rows) - expected).max())
        if np.isnan(difference) or (precision == "fp32" and difference > _FP32_TOLERANCE):
            raise SSLREError(f"the exported model's scores differ by {difference:.2g}, so it was not saved")
    logger.info("Wrote %s. On %d trial pairs its scores are within %.1g of PyTorch's.", folder, len(rows), difference)
    return folder


def write_graph(model: Any, example: dict[str, np.ndarray], file: Path) -> None:
    """This changes the model's attention, so it cannot run afterwards."""
    if model.encoder.config.model_type in PACKED_FAMILIES:
        model.encoder.config._attn_implementation = _ATTENTION
    inputs, head = {name: torch.from_numpy(values) for name, values in example.items()}, model.span_head
    _export(_OneBlock(model), inputs, ["logits", "embeddings", *(["text_states"] if head else [])], file)
    if head:
        inputs = {"states": head.mean.repeat(5, 1), "shapes": torch.arange(5), "spans": torch.ones(3, 2).long()}
        _export(head, inputs, ["logits"], file.with_name(SPAN_HEAD_FILE))


def _export(module: nn.Module, inputs: dict[str, torch.Tensor], outputs: list[str], file: Path) -> None:
    import onnx_ir

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It reports that torchvision is not installed.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # PyTorch's, about its own calls.
        program = torch.onnx.export(
            module.eval(),
            kwargs=inputs,
            dynamic_shapes={name: dict.fromkeys(_DYNAMIC_AXES[name], Dim.DYNAMIC) for name in inputs},
            output_names=outputs,
            verbose=False,
        )
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with local paths.
    size = sum(value.const_value.nbytes for value in program.model.graph.initializers.values())
    is_large = size > _LARGEST_SINGLE_FILE and file.name == ONNX_FILE  # The span head would overwrite its weights.
    onnx_ir.save(program.model, file, external_data=WEIGHTS_FILE if is_large else None)


class _OneBlock(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(
        self,
        input_ids: torch.Tensor,
        position_ids: torch.Tensor,
        owners: torch.Tensor,
        entity_ids: torch.Tensor,
        marker_slots: torch.Tensor,
        type_ids: torch.Tensor,
    ) -> tuple[torch.Tensor, ...]:
        cache = TextCache() if self.model.span_head else None
        embeds = self.model.embed(input_ids.flatten(), entity_ids, marker_slots, type_ids)
        positions = position_ids.flatten() + first_position(self.model.encoder.config)
        layout = _BlockLayout(None, [owners], positions, marker_slots[:, :2].flatten(), cache)
        vectors = self.model.read_markers(embeds, layout, entity_ids)
        return self.model.classifier(vectors), self.model.projection(vectors), *([cache.states] if cache else [])


class _BlockLayout(Layout):
    """The row of tokens is the block itself, padding included."""

    def to_blocks(self, packed: torch.Tensor) -> list[torch.Tensor]:
        return [packed.reshape(*self.block_owners[0].shape, *packed.shape[1:])]

    def from_blocks(self, blocks: list[torch.Tensor]) -> torch.Tensor:
        return blocks[0].flatten(0, 1)


def _attention(module: nn.Module, *states: torch.Tensor, scaling: float, layout: Layout, **kwargs: Any) -> tuple:
    """In plain operators, which on short passes are faster than ONNX Runtime's own attention."""
    heads, width = int(states[0].shape[1]), int(states[0].shape[3])
    query, key, value = (one.transpose(1, 2).reshape(*layout.block_owners[0].shape, heads, width) for one in states[:3])
    (mask,) = layout.masks(kwargs.get("sliding_window"), torch.float32)
    weights = (query.transpose(1, 2) @ key.permute(0, 2, 3, 1) * scaling + mask).softmax(-1)
    attended = (weights @ value.transpose(1, 2)).transpose(1, 2)
    return attended.reshape(1, -1, heads, width), None


def _probe_rows() -> list[dict[str, Any]]:
    rows = []
    for marked in _PROBES:
        text, names = re.sub(r"[][]", "", marked), re.findall(r"\[(.*?)]", marked)
        entities = [{"pos": [text.index(name), text.index(name) + len(name)]} for name in names]
        rows += [{"text": text, "h": head, "t": tail} for head, tail in permutations(entities, 2)]
    return rows


AttentionInterface.register(_ATTENTION, _attention)
AttentionMaskInterface.register(_ATTENTION, sdpa_mask)
