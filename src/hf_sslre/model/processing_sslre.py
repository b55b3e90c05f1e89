"""Rows with character spans, as inputs for the model."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoTokenizer, BatchFeature, ProcessorMixin

from .configuration_sslre import SSLREConfig
from .packing import pack
from .passages import Passages, tokenise


class PackedBatch(BatchFeature):
    """The model's inputs. One of them is a list of tensors, which `to` moves too."""

    def to(self, device: str | torch.device, non_blocking: bool = False) -> "PackedBatch":
        self.data = moved(self.data, device, non_blocking)
        return self


class SSLREProcessor(ProcessorMixin):
    """Tokenises text and marks the entities. It never loses one: long text is windowed around each pair.

    Args:
        tokenizer: The encoder's tokenizer.
        markers: As in the model's configuration.
        max_text_length: As in the model's configuration.
    """

    def __init__(self, tokenizer: Any, markers: str = "floating", max_text_length: int = 256, **kwargs: Any) -> None:
        self.markers = markers
        self.max_text_length = max_text_length
        super().__init__(tokenizer, **kwargs)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | Path, **kwargs: Any) -> "SSLREProcessor":
        """The processor of a trained model, or a new one for a plain encoder."""
        settings = {name: kwargs.pop(name) for name in ("markers", "max_text_length") if name in kwargs}
        # The model's configuration is the one record of these settings.
        stored, _ = SSLREConfig.get_config_dict(pretrained_model_name_or_path, **kwargs)
        if not stored:
            return super().from_pretrained(pretrained_model_name_or_path, **settings, **kwargs)
        if stored.get("model_type") == SSLREConfig.model_type:
            config = SSLREConfig.from_dict(stored | settings)
        else:
            config = SSLREConfig(text_config=AutoConfig.for_model(**stored), **settings)
        tokenizer = AutoTokenizer.from_pretrained(pretrained_model_name_or_path, config=config.text_config, **kwargs)
        return cls.for_config(tokenizer, config)

    @classmethod
    def for_config(cls, tokenizer: Any, config: SSLREConfig) -> "SSLREProcessor":
        return cls(tokenizer, markers=config.markers, max_text_length=config.max_text_length)

    def __call__(self, rows: Mapping[str, Any] | Iterable[Mapping[str, Any]], **kwargs: Any) -> PackedBatch:
        """Tensors for one row, a list of rows or a slice of a `Dataset`. The model's outputs come in that order."""
        if isinstance(rows, Mapping):
            columns = [[rows[name]] if isinstance(rows["text"], str) else rows[name] for name in ("text", "h", "t")]
            rows = [{"text": text, "h": head, "t": tail} for text, head, tail in zip(*columns, strict=True)]
        if kwargs.pop("return_tensors", "pt") != "pt":
            raise TypeError("this processor returns PyTorch tensors only")
        passages = self.tokenise(rows)
        return PackedBatch(pack(passages, np.arange(len(passages)), self.markers, **kwargs))

    def tokenise(self, rows: Iterable[Mapping[str, Any]]) -> Passages:
        return tokenise(rows, self.tokenizer, self.max_text_length)


def moved(inputs: Mapping[str, Any], device: str | torch.device, non_blocking: bool = True) -> dict[str, Any]:
    def move(value: Any) -> Any:
        return (
            [move(item) for item in value] if isinstance(value, list) else value.to(device, non_blocking=non_blocking)
        )

    return {name: move(value) for name, value in inputs.items()}
