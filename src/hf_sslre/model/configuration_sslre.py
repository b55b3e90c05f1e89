"""What a saved relation extractor records about itself."""

import copy
from typing import Any

from transformers import AutoConfig, PreTrainedConfig

from .errors_sslre import SSLREError
from .settings_sslre import FORMAT_VERSION, MODEL_TYPE, Settings, check_format_version, check_model_type

# Encoders with BERT's layers, whose last one can run on the markers alone.
BERT_FAMILIES = ("bert", "roberta", "xlm-roberta", "camembert", "electra")
# Encoders that read position ids and take a custom attention function. Any other gets inline markers and padding.
PACKED_FAMILIES = (*BERT_FAMILIES, "albert", "distilbert", "modernbert")
# Their position ids start after the padding id.
OFFSET_FAMILIES = ("roberta", "xlm-roberta", "camembert", "mpnet")

# Where hf_sslre is not installed, these tell Transformers which of the saved files hold our classes.
_REMOTE_CODE = {
    "auto_map": {
        "AutoConfig": "configuration_sslre.SSLREConfig",
        "AutoModel": "modeling_sslre.SSLREForRelationExtraction",
        "AutoProcessor": "processing_sslre.SSLREProcessor",
    },
    "custom_pipelines": {"relation-extraction": {"impl": "pipeline_sslre.PairPipeline", "pt": ["AutoModel"]}},
}


class SSLREConfig(Settings, PreTrainedConfig):
    """The configuration of `SSLREForRelationExtraction`. The labels are the usual `id2label` and `label2id`.

    Args:
        text_config: The encoder's configuration.
        encoder_name: The encoder that the model started from.
        negative_label: The label that means "no relation", if there is one.
        markers: `"floating"` (one encoder pass a sentence) or `"inline"` (one a pair). The default is floating where
            the encoder allows it.
        marker_geometry: Floating markers know the distance between their entities, and attend by a token's place.
            `from_encoder` turns it on; models of format 1 lack it.
        entity_types: The entity types that the markers know. A row's `type` is matched in any letter case.
        type_limits: For some labels, the `[head type, tail type]` pairs that they allow. Such a label is never given
            to another pair of known types.
        max_text_length: The most text tokens in one pass. Longer text is windowed around the pair.
        projection_size: The width of the vectors for contrast and neighbour search.
        score_temperature: Divides the logits before they become scores.
        negative_bias: Added to the negative label's logit after that.
        threshold: The score that a relation needs. Without one, the best-scoring label wins.
        calibration: The rule fitted without each fold of the calibration rows, so that those can be scored out of fold.
        compatible_labels: Pairs of relations that can hold together.
        symmetric_labels: Relations for which the order of head and tail does not matter.
        span_head: If the model finds entities itself: their `types`, their `max_tokens`, and the `label_frequency`,
            which is the head's usual score for a true entity.
        entity_check: How the span head scored on held-out training sentences, whether or not it was kept.
        adapters: The settings of the PEFT adapters among the saved weights, by name.
        format_version: The layout of the saved folder.
    """

    model_type = MODEL_TYPE
    sub_configs = {"text_config": AutoConfig}
    keys_to_ignore_at_inference = ["pseudo_logits", "embeddings"]

    def __post_init__(self, **kwargs: Any) -> None:
        check_format_version(self.format_version, "model")
        self.format_version = FORMAT_VERSION  # Earlier formats only lack fields, whose defaults describe them.
        if __name__.startswith("hf_sslre."):
            # Or `pipeline` would demand trust_remote_code, and prefer the saved code to the installed one.
            kwargs = {key: value for key, value in kwargs.items() if key not in _REMOTE_CODE}
        if not isinstance(self.text_config, PreTrainedConfig):
            self.text_config = AutoConfig.for_model(**{"model_type": "bert"} | copy.deepcopy(self.text_config or {}))
        super().__post_init__(**kwargs)
        self.markers = checked_markers(self.markers, self.text_config)
        self.marker_geometry = self.marker_geometry and self.markers == "floating"
        self.max_text_length = min(self.max_text_length, room_for_text(self.text_config))
        self.label2id = {label: index for index, label in enumerate(self.labels)}
        if self.negative_label is not None and self.negative_label not in self.label2id:
            raise SSLREError(f"the negative label {self.negative_label!r} is not among the labels {self.labels}")

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        check_model_type(config_dict.get("model_type"))
        return super().from_dict(config_dict, **kwargs)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | copy.deepcopy(_REMOTE_CODE)


def checked_markers(markers: str | None, encoder: PreTrainedConfig) -> str:
    """The kind of markers to use with this encoder."""
    allowed = ("floating", "inline") if encoder.model_type in PACKED_FAMILIES else ("inline",)
    if markers not in (None, *allowed):
        raise SSLREError(f"a {encoder.model_type} encoder takes {' or '.join(allowed)} markers, not {markers!r}")
    return markers or allowed[0]


def first_position(encoder: PreTrainedConfig) -> int:
    return encoder.pad_token_id + 1 if encoder.model_type in OFFSET_FAMILIES else 0


def room_for_text(encoder: PreTrainedConfig) -> int:
    """The encoder's positions, less two special tokens and four inline markers."""
    # An encoder that we do not know may skip positions, as RoBERTa does.
    known = encoder.model_type in (*PACKED_FAMILIES, *OFFSET_FAMILIES)
    return getattr(encoder, "max_position_embeddings", 512) - (first_position(encoder) if known else 2) - 6
