"""Rows with character spans, as inputs for the model."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoTokenizer, BatchFeature, PreTrainedConfig, ProcessorMixin
from transformers.utils import cached_file

from .configuration_sslre import SSLREConfig
from .errors_sslre import SSLREError, naming_damaged_files
from .packing_sslre import Passages, pack, tokenise

HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")
ABSENT_IS_FINE = {f"_raise_exceptions_for_{fault}": False for fault in ("missing_entries", "connection_errors")}
_SENTENCEPIECE_FILES = (
    "spm.model",
    "spiece.model",
    "sentencepiece.bpe.model",
    "sentencepiece.model",
    "tokenizer.model",
)


class PackedBatch(BatchFeature):
    """The model's inputs. One of them is a list of tensors, which `to` moves too."""

    data: dict[str, Any]

    def to(self, device: str | torch.device, non_blocking: bool = False) -> "PackedBatch":
        self.data = moved(self.data, device, non_blocking)
        return self


class SSLREProcessor(ProcessorMixin):
    """Tokenises text and marks the entities. It never loses one: long text is windowed around each pair.

    Args:
        tokenizer: The encoder's tokenizer.
        markers: As in the model's configuration.
        entity_types: As in the model's configuration.
        max_text_length: As in the model's configuration.
    """

    def __init__(
        self,
        tokenizer: Any,
        markers: str = "floating",
        max_text_length: int = 256,
        entity_types: list[str] | None = None,
        **kwargs: Any,
    ) -> None:
        self.entity_types = entity_types
        self.markers = markers
        self.max_text_length = max_text_length
        super().__init__(tokenizer, **kwargs)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | Path, **kwargs: Any) -> "SSLREProcessor":
        """The processor of a trained model, or a new one for a plain encoder."""
        settings = {name: kwargs.pop(name) for name in ("markers", "max_text_length") if name in kwargs}
        hub = {key: value for key, value in kwargs.items() if key in HUB_OPTIONS}
        # The model's configuration is the one record of these settings.
        with naming_damaged_files(pretrained_model_name_or_path, hub.get("subfolder", "")):
            stored, _ = SSLREConfig.get_config_dict(pretrained_model_name_or_path, **hub)
        if not stored:
            return super().from_pretrained(pretrained_model_name_or_path, **settings, **kwargs)
        if stored.get("model_type") == SSLREConfig.model_type:
            config = SSLREConfig.from_dict(stored | settings)
        else:
            config = SSLREConfig(text_config=AutoConfig.for_model(**stored), **settings)
        return cls.for_config(load_tokenizer(pretrained_model_name_or_path, config.text_config, **kwargs), config)

    @classmethod
    def for_model(cls, model: Any) -> "SSLREProcessor":
        """The processor for a model in memory, around the tokenizer that it was loaded with."""
        return cls.for_config(model.tokenizer, model.config)

    @classmethod
    def for_config(cls, tokenizer: Any, config: SSLREConfig) -> "SSLREProcessor":
        if tokenizer is None:
            raise SSLREError("no tokenizer came with this model: save its encoder's tokenizer beside the weights")
        return cls(
            tokenizer,
            markers=str(config.markers),
            max_text_length=config.max_text_length,
            entity_types=config.entity_types,
        )

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"auto_map": {"AutoProcessor": "processing_sslre.SSLREProcessor"}}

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
        return tokenise(rows, self.tokenizer, self.max_text_length, self.entity_types)


def load_tokenizer(name: str | Path, encoder: PreTrainedConfig, **options: Any) -> Any:
    """None if the model has no tokenizer files. Transformers would make one that knows no word."""
    try:
        with naming_damaged_files(name, options.get("subfolder", "")):
            tokenizer = AutoTokenizer.from_pretrained(name, config=encoder, **options)
    except SSLREError:
        raise
    except (ValueError, TypeError, ImportError) as error:
        hub = {key: value for key, value in options.items() if key in HUB_OPTIONS} | ABSENT_IS_FINE
        if cached_file(name, "tokenizer.json", **hub):
            raise
        if any(cached_file(name, file, **hub) for file in _SENTENCEPIECE_FILES):
            raise SSLREError(
                f"{name} has a SentencePiece tokenizer, which could not be converted: "
                "pip install sentencepiece protobuf, or if you have them, copy its files again"
            ) from error
        if isinstance(error, ImportError):
            raise SSLREError(
                f"the tokenizer of {name} needs another package: {' '.join(str(error).split())}"
            ) from error
        return None
    return tokenizer if len(tokenizer) > len(tokenizer.all_special_ids) + 1 else None


def moved(inputs: Mapping[str, Any], device: str | torch.device, non_blocking: bool = True) -> dict[str, Any]:
    # On MPS and towards the CPU, an asynchronous copy may read a tensor that is already freed or not yet filled.
    non_blocking = non_blocking and torch.device(device).type not in ("cpu", "mps")

    def move(value: Any) -> Any:
        return list(map(move, value)) if isinstance(value, list) else value.to(device, non_blocking=non_blocking)

    return {name: move(value) for name, value in inputs.items()}
