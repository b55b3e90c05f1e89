"""An export behind the interface of the PyTorch model, for the pipeline and for finding entities."""

from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_map

from hf_sslre.inference.onnx_runtime import Export
from hf_sslre.model.attention_sslre import TextCache
from hf_sslre.model.configuration_sslre import SSLREConfig
from hf_sslre.model.modeling_sslre import SSLREOutput


class OnnxModel(nn.Module):
    device = torch.device("cpu")

    def __init__(self, export: Export) -> None:
        super().__init__()
        self.export, self.tokenizer = export, export.processor().tokenizer
        self.config = SSLREConfig.from_pretrained(str(export.name), **export.hub)

    def forward(self, cache: TextCache | None = None, **inputs: Any) -> SSLREOutput:
        logits, embeddings, states = self.export.score(tree_map(torch.Tensor.numpy, inputs), with_states=bool(cache))
        if cache:
            cache.states = torch.from_numpy(states)
        return SSLREOutput(logits=torch.from_numpy(logits), embeddings=torch.from_numpy(embeddings))

    def span_head(self, states: torch.Tensor, shapes: torch.Tensor, spans: torch.Tensor) -> torch.Tensor:
        inputs = {"states": states.float().numpy(), "shapes": shapes.numpy(), "spans": spans.numpy()}
        return torch.from_numpy(self.export.span_session.run(None, inputs)[0])
