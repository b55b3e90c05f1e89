"""The relation extractor: a stock encoder, markers for the two entities, and three heads."""

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from transformers import (
    MODEL_FOR_MASKED_LM_MAPPING,
    MODEL_MAPPING,
    AutoConfig,
    AutoModel,
    PreTrainedConfig,
    PreTrainedModel,
)
from transformers import initialization as init
from transformers.utils import ModelOutput

from .adapters_sslre import inject_adapters, merge_adapters, stored_adapters, train_adapters
from .attention_sslre import PACKED_ATTENTION, Layout, MarkerGeometry, TextCache, narrow_to_markers
from .configuration_sslre import (
    BERT_FAMILIES,
    OFFSET_FAMILIES,
    PACKED_FAMILIES,
    SSLREConfig,
    checked_markers,
    first_position,
)
from .dropout_sslre import dropout_rate, replaying_rates, use_cheap_dropout
from .entities_sslre import SpanHead, span_layers
from .errors_sslre import SSLREError, naming_damaged_files
from .packing_sslre import PADDING, type_numbers
from .saving_sslre import SelfContainedModel, load_weights


@dataclass
class SSLREOutput(ModelOutput):
    """One row for each pair.

    Args:
        loss: The classifier's cross-entropy, if labels were given.
        logits: From the classifier head, before the calibration that `probabilities` applies.
        pseudo_logits: From the head that learns the pseudo labels.
        embeddings: The projection, not normalised.
    """

    loss: torch.Tensor | None = None
    logits: torch.Tensor | None = None
    pseudo_logits: torch.Tensor | None = None
    embeddings: torch.Tensor | None = None


class TypeEmbedding(nn.Module):
    """For each entity type, a vector as head and one as tail. They start at zero, and that of no type stays there."""

    def __init__(self, types: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(1 + 2 * types, width))

    def forward(self, type_ids: torch.Tensor) -> torch.Tensor:
        rows = (2 * type_ids - 1 + torch.arange(2, device=type_ids.device)) * (type_ids > 0)
        return nn.functional.embedding(rows, self.weight, padding_idx=0)


class SSLREForRelationExtraction(SelfContainedModel):
    """Classifies the relation between two spans of a text. `SSLREProcessor` makes its inputs."""

    config_class = SSLREConfig
    base_model_prefix = "sslre"
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = False
    _supports_sdpa = True
    _hf_peft_config_loaded = False

    def __init__(self, config: SSLREConfig, encoder: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        if encoder is None:
            # A copy, or this wrapper's attention setting would overwrite the encoder's.
            encoder_config = copy.deepcopy(config.text_config)
            encoder = AutoModel.from_config(encoder_config, **_encoder_options(encoder_config))
        self.encoder = encoder
        use_cheap_dropout(encoder)
        if encoder.config.model_type in BERT_FAMILIES:
            narrow_to_markers(encoder.encoder.layer[-1].attention)
            encoder.embeddings.LayerNorm.register_forward_hook(_in_autocast_dtype)
        width, size = encoder.get_input_embeddings().weight.shape[1], config.text_config.hidden_size
        # Head, tail, and for inline markers the head's end and the tail's end.
        self.marker_roles = nn.Embedding(4, width)
        self.marker_types = TypeEmbedding(len(config.entity_types), width) if config.entity_types else None
        self.geometry = MarkerGeometry(width, encoder.config.num_attention_heads) if config.marker_geometry else None
        self.classifier = nn.Linear(2 * size, config.num_labels)
        self.pseudo_classifier = nn.Linear(2 * size, config.num_labels)
        self.projection = nn.Linear(2 * size, config.projection_size)
        self.span_head = SpanHead.for_config(config)
        self.post_init()
        if config.adapters:
            span_head, self.span_head = self.span_head, None  # No adapter may target it.
            inject_adapters(self, config.adapters)
            self.span_head = span_head

    @classmethod
    def from_encoder(
        cls,
        encoder: str | Path,
        labels: Sequence[str],
        *,
        encoder_kwargs: Mapping[str, Any] | None = None,
        **config_kwargs: Any,
    ) -> "SSLREForRelationExtraction":
        """A pretrained encoder under new heads.

        Args:
            encoder: A name on the Hub, or a folder.
            labels: The relations, with the negative label if there is one.
            encoder_kwargs: For the encoder's `from_pretrained`, such as `revision` or `token`.
            config_kwargs: Any field of `SSLREConfig`.
        """
        if len(labels) < 2 or len(set(labels)) < len(labels):
            raise SSLREError(f"a model needs at least two labels, each named once, not {list(labels)}")
        encoder_kwargs = {"dtype": torch.float32, **(encoder_kwargs or {})}
        with naming_damaged_files(encoder, encoder_kwargs.get("subfolder", "")):
            encoder_config = AutoConfig.from_pretrained(encoder, **encoder_kwargs)
        if type(encoder_config) not in MODEL_FOR_MASKED_LM_MAPPING or getattr(
            encoder_config, "is_encoder_decoder", False
        ):
            raise SSLREError(f"{encoder} is a {encoder_config.model_type} model: name a text encoder, such as a BERT")
        checked_markers(config_kwargs.get("markers"), encoder_config)
        config_kwargs.setdefault("marker_geometry", True)  # The configuration drops it for inline markers.
        options = _encoder_options(encoder_config) | encoder_kwargs
        pretrained = load_weights(AutoModel.from_pretrained, encoder, "name a pretrained encoder", **options)
        encoder_config._name_or_path = ""
        # A folder's path would tell whoever gets the model about this machine.
        name = Path(encoder).resolve().name if Path(encoder).is_dir() else str(encoder)
        config = SSLREConfig(
            text_config=encoder_config, encoder_name=name, id2label=dict(enumerate(labels)), **config_kwargs
        )
        model = cls(config, pretrained)
        model.load_companions(encoder, encoder_kwargs, card=False)
        return model.eval()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear | nn.Embedding):
            init.normal_(module.weight, std=0.02)
        if isinstance(module, nn.Linear):
            init.zeros_(module.bias)
        if isinstance(module, MarkerGeometry):
            init.zeros_(module.gaps)
            init.zeros_(module.focus)
        if isinstance(module, TypeEmbedding):
            init.zeros_(module.weight)

    def use_entity_types(self, types: Iterable[str]) -> None:
        """Add entity types, to train with. Those known keep their ids and vectors. Make the processor afterwards."""
        names = list(self.config.entity_types or ())
        for name in types:
            if name.casefold() not in type_numbers(names):
                names.append(name)
        if names != (self.config.entity_types or []):
            grown = TypeEmbedding(len(names), self.marker_roles.weight.shape[1]).to(self.marker_roles.weight)
            if self.marker_types is not None:
                grown.weight.data[: len(self.marker_types.weight)] = self.marker_types.weight.data
            self.marker_types, self.config.entity_types = grown, names

    def drop_span_head(self) -> None:
        """Before more training, which changes the states that the span head reads."""
        self.span_head = self.config.span_head = self.config.entity_check = None

    def use_markers(self, markers: str, geometry: bool = True) -> None:
        """Change the kind of markers, to train with. Inline ones need no geometry, and it cannot be added later."""
        self.config.markers = checked_markers(markers, self.config.text_config)
        if markers == "inline" or not geometry:
            self.geometry, self.config.marker_geometry = None, False

    def add_adapter(self, adapter_config: Any, adapter_name: str | None = None) -> None:
        """As in Transformers, but the heads train too."""
        super().add_adapter(adapter_config, adapter_name)
        self.prepare_adapters()

    def prepare_adapters(self) -> None:
        """If the model has PEFT adapters, train those and the heads, and nothing else."""
        if getattr(self, "peft_config", None):
            self.drop_span_head()
            train_adapters(self)

    def merge_and_unload(self) -> "SSLREForRelationExtraction":
        """Fold any PEFT adapters into the weights. The model is then faster, and loads without PEFT."""
        if getattr(self, "peft_config", None):
            merge_adapters(self)
        self._hf_peft_config_loaded, self.config.adapters = False, None
        return self

    def save_pretrained(self, *args: Any, **kwargs: Any) -> None:
        # Transformers would save an adapter alone, for a base model that exists nowhere.
        loaded, self._hf_peft_config_loaded = self._hf_peft_config_loaded, False
        self.config.adapters = stored_adapters(self)
        try:
            super().save_pretrained(*args, **kwargs)
        finally:
            self._hf_peft_config_loaded = loaded

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.encoder.set_input_embeddings(value)

    def set_attn_implementation(self, *args: Any, **kwargs: Any) -> None:
        raise SSLREError("this model chooses its own attention: any other would let packed sentences see each other")

    def _set_gradient_checkpointing(
        self, enable: bool = True, gradient_checkpointing_func: Callable = checkpoint, **kwargs: Any
    ) -> None:
        if enable and not self.encoder.supports_gradient_checkpointing:
            raise SSLREError(f"Transformers has no activation checkpointing for {self.encoder.config.model_type}")
        replay = {"use_reentrant": False, "context_fn": partial(replaying_rates, self.encoder)}
        super()._set_gradient_checkpointing(enable, partial(gradient_checkpointing_func, **replay), **kwargs)

    def forward(
        self,
        input_ids: torch.Tensor,
        position_ids: torch.Tensor,
        entity_ids: torch.Tensor,
        marker_slots: torch.Tensor,
        token_slots: torch.Tensor,
        block_owners: list[torch.Tensor],
        type_ids: torch.Tensor | None = None,
        labels: torch.Tensor | None = None,
        dropout: float | None = None,
        more_views: Sequence[Mapping[str, Any]] = (),
        cache: TextCache | None = None,
        **unused: Any,
    ) -> SSLREOutput:
        """Score the pairs of a batch from `SSLREProcessor`.

        Args:
            labels: A label id for each pair.
            dropout: In training mode, one rate for the whole encoder in place of its own.
            more_views: Further batches, each with its own `dropout`. Their rows follow in the output. Distributed
                training needs all of a step's passes in one call.
            cache: Records a pass over text, or lets the markers read one that was recorded.
            unused: PEFT's task wrappers pass a stock encoder's arguments, as None.
        """
        if given := [name for name, value in unused.items() if value is not None and name != "return_dict"]:
            raise TypeError(f"this model takes no {given[0]}: make its inputs with SSLREProcessor")
        inputs = input_ids, position_ids, entity_ids, marker_slots, token_slots, block_owners, type_ids
        first = self.encode_pairs(*inputs, dropout, cache)
        vectors = torch.cat([first, *(self.encode_pairs(**view) for view in more_views)])
        with torch.autocast(vectors.device.type, enabled=False):
            vectors = vectors.to(self.classifier.weight.dtype)
            logits = self.classifier(vectors)
            return SSLREOutput(
                loss=None if labels is None else nn.functional.cross_entropy(logits, labels),
                logits=logits,
                pseudo_logits=self.pseudo_classifier(vectors),
                embeddings=self.projection(vectors),
            )

    def encode_pairs(
        self,
        input_ids: torch.Tensor,
        position_ids: torch.Tensor,
        entity_ids: torch.Tensor,
        marker_slots: torch.Tensor,
        token_slots: torch.Tensor,
        block_owners: list[torch.Tensor],
        type_ids: torch.Tensor | None = None,
        dropout: float | None = None,
        cache: TextCache | None = None,
    ) -> torch.Tensor:
        """The final states of each pair's head and tail markers, side by side."""
        if marker_slots.shape[1] != (2 if self.config.markers == "floating" else 4):
            raise SSLREError(f"this model has {self.config.markers} markers and its processor makes the other kind")
        embeds = self.embed(input_ids, entity_ids, marker_slots, type_ids)
        position_ids = position_ids + first_position(self.encoder.config)
        layout = Layout(token_slots, block_owners, position_ids, marker_slots[:, :2].flatten(), cache)
        with dropout_rate(self.encoder, dropout):
            return self.read_markers(embeds, layout, entity_ids)

    def read_markers(self, embeds: torch.Tensor, layout: Layout, entity_ids: torch.Tensor) -> torch.Tensor:
        if self.geometry is not None:
            embeds, layout.biases = self.geometry(embeds, layout, (entity_ids >= 0).sum(2))
        run = self._run_packed if self.encoder.config.model_type in PACKED_FAMILIES else self._run_padded
        recording = layout.cache is not None and not layout.markers_only
        states, layers = run(embeds, layout, span_layers(self.config) if recording else [])
        if layout.cache is not None and layers:
            layout.cache.states = torch.cat(layers, dim=1)
        return states.reshape(states.shape[0] // 2, 2 * states.shape[-1])

    def embed(
        self,
        input_ids: torch.Tensor,
        entity_ids: torch.Tensor,
        marker_slots: torch.Tensor,
        type_ids: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Word embeddings, where a marker is its entity's mean word embedding plus vectors for its role and type."""
        words = self.get_input_embeddings()
        present = (entity_ids >= 0)[..., None]
        entities = (words(entity_ids.clamp(min=0)) * present).sum(2) / present.sum(2)
        if self.marker_types is not None and type_ids is not None:
            entities = entities + self.marker_types(type_ids)
        roles = marker_slots.shape[1]
        markers = entities.repeat(1, roles // 2, 1) + self.marker_roles.weight[:roles]
        return words(input_ids).index_copy(0, marker_slots.flatten(), markers.flatten(0, 1))

    def _run_packed(self, embeds: torch.Tensor, layout: Layout, layers: list[int]) -> tuple:
        """The markers' final states, and every token's states in `layers`."""
        positions, slots = layout.position_ids, layout.read_slots
        if layout.markers_only:
            embeds, positions = embeds.index_select(0, slots), positions.index_select(0, slots)
        output = self.encoder(
            inputs_embeds=embeds[None],
            position_ids=positions[None],
            # Any 4-D mask keeps the encoder from building its own, which would be quadratic in the whole row.
            attention_mask=embeds.new_zeros(1, 1, 1, 1),
            output_hidden_states=bool(layers),
            layout=layout,
        )
        narrowed = layout.markers_only or self.encoder.config.model_type in BERT_FAMILIES
        states = output[0][0] if narrowed else output[0][0].index_select(0, slots)
        return states, [output.hidden_states[layer][0] for layer in layers]

    def _run_padded(self, embeds: torch.Tensor, layout: Layout, layers: list[int]) -> tuple:
        outputs = []
        blocks = zip(layout.to_blocks(embeds), layout.to_blocks(layout.position_ids), layout.block_owners, strict=True)
        for block, positions, owners in blocks:
            inputs = {"inputs_embeds": block, "attention_mask": (owners != PADDING).long()}
            if self.encoder.config.model_type in OFFSET_FAMILIES:  # Any other encoder numbers its own positions.
                inputs["position_ids"] = positions
            outputs.append(self.encoder(**inputs, output_hidden_states=bool(layers)))
        states = layout.from_blocks([output[0] for output in outputs]).index_select(0, layout.read_slots)
        return states, [layout.from_blocks([output.hidden_states[layer] for output in outputs]) for layer in layers]


def _in_autocast_dtype(module: nn.Module, args: tuple, states: torch.Tensor) -> torch.Tensor:
    """On a CPU the residual stream then stays in half precision, and no layer casts it.

    Not in training, where LayerNorm would sum its weights' gradients in half precision too.
    """
    is_cast = states.device.type == "cpu" and torch.is_autocast_enabled("cpu") and not torch.is_grad_enabled()
    return states.to(torch.get_autocast_dtype("cpu")) if is_cast else states


def _encoder_options(config: PreTrainedConfig) -> dict[str, Any]:
    # An idle pooler would stall distributed training.
    has_pooler = "add_pooling_layer" in inspect.signature(MODEL_MAPPING[type(config)].__init__).parameters
    options: dict[str, Any] = {"add_pooling_layer": False} if has_pooler else {}
    return options | {"attn_implementation": PACKED_ATTENTION if config.model_type in PACKED_FAMILIES else "eager"}
