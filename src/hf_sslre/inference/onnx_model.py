"""An exported model, run by ONNX Runtime behind the interface of the PyTorch one."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from hf_sslre.errors import SSLREError, import_extra
from hf_sslre.model.attention_sslre import TextCache
from hf_sslre.model.configuration_sslre import SSLREConfig
from hf_sslre.model.modeling_sslre import SSLREOutput

ONNX_FILE = "model.onnx"
WEIGHTS_FILE = "model.onnx_data"
SPAN_HEAD_FILE = "span_head.onnx"


class OnnxModel(nn.Module):
    """Runs on the CPU, with as many threads as PyTorch would use."""

    device = torch.device("cpu")

    def __init__(self, file: str | Path, config: SSLREConfig, tokenizer: Any) -> None:
        super().__init__()
        self.config, self.tokenizer, self._session = config, tokenizer, _session(Path(file))
        self._span_session: Any = _session(Path(file).with_name(SPAN_HEAD_FILE)) if config.span_head else None

    def forward(self, cache: TextCache | None = None, **inputs: Any) -> SSLREOutput:
        pairs = len(inputs["marker_slots"])
        logits = np.zeros((pairs, self.config.num_labels), np.float32)
        embeddings = np.zeros((pairs, self.config.projection_size), np.float32)
        wanted = [given.name for given in self._session.get_inputs()]  # Exports of formats 1 and 2 lack `type_ids`.
        outputs, states = ["logits", "embeddings", *(["text_states"] if cache else [])], []
        for chosen, block in padded_blocks(**inputs):
            logits[chosen], embeddings[chosen], *more = self._session.run(
                outputs, {name: block[name] for name in wanted}
            )
            states += more
        if cache:
            cache.states = torch.from_numpy(np.concatenate(states)).index_select(0, inputs["token_slots"])
        return SSLREOutput(logits=torch.from_numpy(logits), embeddings=torch.from_numpy(embeddings))

    def span_head(self, states: torch.Tensor, shapes: torch.Tensor, spans: torch.Tensor) -> torch.Tensor:
        inputs = {"states": states.float().numpy(), "shapes": shapes.numpy(), "spans": spans.numpy()}
        return torch.from_numpy(self._span_session.run(None, inputs)[0])


def _session(file: Path) -> Any:
    runtime = import_extra("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.enable_mem_pattern = False  # It is kept for each shape, and shapes do not repeat.
    slower = ["SkipLayerNormFusion"]  # On the CPU, than the two steps that it joins.
    try:
        return runtime.InferenceSession(str(file), options, ["CPUExecutionProvider"], disabled_optimizers=slower)
    except Exception as error:  # Its errors share no other base class.
        raise SSLREError(f"{file} is missing, damaged or cut off, so export it again ({error})") from None


def padded_blocks(
    input_ids: torch.Tensor,
    position_ids: torch.Tensor,
    entity_ids: torch.Tensor,
    marker_slots: torch.Tensor,
    token_slots: torch.Tensor,
    block_owners: list[torch.Tensor],
    type_ids: torch.Tensor,
) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
    """For each block of a packed batch, which pairs it holds, and the graph's inputs."""
    slots = token_slots.numpy()
    padded = np.zeros((2, sum(owners.numel() for owners in block_owners)), np.int64)
    padded[:, slots] = input_ids.numpy(), position_ids.numpy()
    markers, start = slots[marker_slots.numpy()], 0
    for owners in block_owners:
        end = start + owners.numel()
        chosen = (start <= markers[:, 0]) & (markers[:, 0] < end)
        if chosen.any():
            ids, positions = padded[:, start:end].reshape(2, *owners.shape)
            block = {"input_ids": ids, "position_ids": positions, "owners": owners.numpy()}
            block |= {"entity_ids": entity_ids.numpy()[chosen], "type_ids": type_ids.numpy()[chosen]}
            yield chosen, block | {"marker_slots": markers[chosen] - start}
        start = end
