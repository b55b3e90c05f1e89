"""An exported model, run by ONNX Runtime behind the interface of the PyTorch one."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from hf_sslre.errors import SSLREError, import_extra
from hf_sslre.model.configuration_sslre import SSLREConfig
from hf_sslre.model.modeling_sslre import SSLREOutput

ONNX_FILE = "model.onnx"
WEIGHTS_FILE = "model.onnx_data"


class OnnxModel(nn.Module):
    """Runs on the CPU, with as many threads as PyTorch would use."""

    device = torch.device("cpu")

    def __init__(self, file: str | Path, config: SSLREConfig, tokenizer: Any) -> None:
        super().__init__()
        runtime = import_extra("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.enable_mem_pattern = False  # It is kept for each shape, and shapes do not repeat.
        try:
            self._session = runtime.InferenceSession(
                str(file),
                options,
                providers=["CPUExecutionProvider"],
                disabled_optimizers=["SkipLayerNormFusion"],  # Slower on the CPU than the two steps that it joins.
            )
        except Exception as error:  # Its errors share no other base class.
            raise SSLREError(f"{file} is damaged or cut off, so export it again ({error})") from None
        self.config, self.tokenizer = config, tokenizer

    def forward(self, **inputs: Any) -> SSLREOutput:
        pairs = len(inputs["marker_slots"])
        logits = np.zeros((pairs, self.config.num_labels), np.float32)
        embeddings = np.zeros((pairs, self.config.projection_size), np.float32)
        wanted = [given.name for given in self._session.get_inputs()]  # Exports of formats 1 and 2 lack `type_ids`.
        for chosen, block in padded_blocks(**inputs):
            logits[chosen], embeddings[chosen] = self._session.run(None, {name: block[name] for name in wanted})
        return SSLREOutput(logits=torch.from_numpy(logits), embeddings=torch.from_numpy(embeddings))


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
