"""The fields of `SSLREConfig`, which an export reads without importing Transformers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .errors_sslre import SSLREError

FORMAT_VERSION = 3
MODEL_TYPE = "sslre"


@dataclass(kw_only=True, eq=False, repr=False)
class Settings:
    text_config: Any = None
    encoder_name: str | None = None
    negative_label: str | None = None
    markers: str | None = None
    marker_geometry: bool = False
    entity_types: list[str] | None = None
    type_limits: dict[str, list[list[str]]] | None = None
    max_text_length: int = 256
    projection_size: int = 128
    score_temperature: float = 1.0
    negative_bias: float = 0.0
    threshold: float | None = None
    calibration: dict[str, Any] | None = None
    compatible_labels: list[list[str]] | None = None
    symmetric_labels: list[str] | None = None
    span_head: dict[str, Any] | None = None
    entity_check: dict[str, Any] | None = None
    adapters: dict[str, Any] | None = None
    format_version: int = FORMAT_VERSION

    if TYPE_CHECKING:  # A subclass has these.
        id2label: dict[int, str]
        label2id: dict[str, int]
        num_labels: int

    @property
    def labels(self) -> list[str]:
        return [self.id2label[index] for index in range(len(self.id2label))]

    @property
    def negative_id(self) -> int | None:
        return None if self.negative_label is None else self.label2id[self.negative_label]


def check_model_type(model_type: str | None) -> None:
    """Transformers would only warn, and give the model random weights."""
    if not model_type:
        raise SSLREError("there is no model here: name the folder that `hf-sslre train` wrote")
    if model_type != MODEL_TYPE:
        raise SSLREError(
            f"this is a {model_type} model, not a trained relation extractor: "
            "train on it with `hf-sslre train --encoder NAME` or SSLREForRelationExtraction.from_encoder"
        )


def check_format_version(version: int, what: str) -> None:
    if version > FORMAT_VERSION:
        raise SSLREError(
            f"this {what} has format version {version}, and hf_sslre reads up to {FORMAT_VERSION}: upgrade hf_sslre"
        )
