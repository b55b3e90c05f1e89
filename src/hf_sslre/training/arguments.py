"""Training settings, and the three methods that fill in those left open."""

import copy
import math
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any

import torch
from accelerate.utils import parse_flag_from_env
from transformers import PreTrainedConfig, TrainingArguments

from hf_sslre.errors import SSLREError
from hf_sslre.model.running_sslre import has_fast_bf16
from hf_sslre.selection.entries import Entries
from hf_sslre.selection.sources.entailment import DEFAULT_ENTAILMENT_MODEL

_WANTED_STEPS = 750
SHARDING_REFUSED = "FSDP and DeepSpeed are not supported: use plain data parallelism, as torchrun does by default"

_SSLRE: dict[str, Any] = {
    "per_device_train_batch_size": 32,
    "warmup_steps": 0.06,
    "lr_scheduler_type": "linear",
    "max_grad_norm": 1.0,
    "head_rate_factor": 10.0,
    "freeze_word_embeddings": True,
    "context_tokens": 0,
    "selection": "evidence",
    "warmup_loss": "cross_entropy",
    "reselect": True,
    "restart": False,
    "weak_dropout": 0.1,
    "strong_dropout": 0.2,
    "labelled_views": 1,
    "classifier_weight": 1.0,
    "contrast_weight": 1.0,
    "pseudo_weight": 1.0,
    "pseudo_ramp": 0.3,
    "cycle_unlabelled": False,
    "shift_negative": True,
}
PRESETS: dict[str, dict[str, Any]] = {
    "sslre": _SSLRE,
    "supervised": _SSLRE | {"selection": "none", "contrast_weight": 0.0, "pseudo_weight": 0.0},
    "paper": {
        "learning_rate": 2e-5,
        "num_train_epochs": 5.0,
        "per_device_train_batch_size": 64,
        "warmup_steps": 0,
        "lr_scheduler_type": "constant",
        "max_grad_norm": 0.0,
        "head_rate_factor": 1.0,
        "freeze_word_embeddings": False,
        "context_tokens": 0,
        "markers": "inline",
        "selection": "quota",
        "warmup_epochs": 1,
        "warmup_loss": "contrastive",
        "neighbours": 250,
        "reselect": False,
        "restart": True,
        "weak_dropout": 0.2,
        "strong_dropout": 0.4,
        "labelled_views": 2,
        "classifier_weight": 0.2,
        "contrast_weight": 1.0,
        "pseudo_weight": 1.0,
        "pseudo_ramp": 0.0,
        "cycle_unlabelled": True,
        "shift_negative": False,
    },
}


# For each number, its least and greatest value.
_RANGES = {
    **dict.fromkeys(["weak_dropout", "strong_dropout"], (0, 0.95)),
    **dict.fromkeys(["quota_quantile", "confidence", "pseudo_ramp"], (0, 1)),
    **dict.fromkeys(["per_device_train_batch_size", "warmup_epochs", "neighbours", "labelled_views"], (1, math.inf)),
    **dict.fromkeys(["classifier_weight", "contrast_weight", "pseudo_weight", "learning_rate"], (0, math.inf)),
    "context_tokens": (0, 10_000),
    **dict.fromkeys(["temperature", "unlabelled_ratio", "head_rate_factor", "num_train_epochs"], (1e-6, math.inf)),
}


def _setting(text: str, default: Any = None, **metadata: Any) -> Any:
    return field(default=default, metadata={"help": text, **metadata})


@dataclass
class SSLRETrainingArguments(TrainingArguments):
    """`TrainingArguments`, plus the settings of the method. One that is left at None takes the method's value."""

    method: str = _setting("The set of defaults.", "sslre", choices=list(PRESETS))

    # Inherited settings with another default.
    learning_rate: float = _setting("The encoder's peak rate. The default suits the encoder's size.")
    num_train_epochs: float = _setting("Epochs after the warm-up. The default suits the file.")
    per_device_train_batch_size: int = _setting("Labelled rows in a step, on average: batches hold whole sentences.")
    warmup_steps: float = _setting("Steps, or the share of them, over which the learning rate rises.")
    lr_scheduler_type: str = _setting("The learning rate's schedule.")
    max_grad_norm: float = _setting("The limit for the gradient's norm; 0 for none.")
    bf16: bool = _setting("Mixed precision. The default is to use it where the hardware is fast at it.")
    logging_steps: float = _setting("Steps between two log entries.", 100)
    save_total_limit: int = _setting("How many checkpoints to keep.", 2)
    ddp_find_unused_parameters: bool = _setting("Not needed: every step uses every parameter.", False)
    logging_nan_inf_filter: bool = _setting("Hide non-finite losses from the log; makes a GPU wait each step.", False)

    # The model.
    markers: str = _setting("Replaces the model's kind of markers.", choices=["floating", "inline"])
    head_rate_factor: float = _setting("The new layers learn this many times faster than the encoder.")
    freeze_word_embeddings: bool = _setting("Leave the word embeddings as they are.")
    entity_types: bool = _setting("Give the model the entities' types, and limit the relations by them.", True)
    learn_entities: bool = _setting("After training, fit a span head that finds entities in raw text.", True)
    context_tokens: int = _setting("Train faster on about this many tokens beside a pair; 0 reads them all.")

    # Selection.
    selection: str = _setting(
        "The rule that decides which labels to keep.", choices=["evidence", "quota", "entailment", "random", "none"]
    )
    warmup_epochs: int = _setting(
        "Epochs on all labels before selection. The default is 1 to 3, more for a smaller file."
    )
    warmup_loss: str = _setting("The loss of the warm-up.", choices=["cross_entropy", "contrastive"])
    neighbours: int = _setting("K for the neighbour vote. The default is the root of the number of rows, at most 100.")
    quota_quantile: float = _setting("The quantile of the classes' agreeing rows that becomes the quota.", 0.8)
    reselect: bool = _setting("Select again before the second and third epochs.")
    restart: bool = _setting("After selection, start again from the weights before the warm-up.")
    read_wording: bool = _setting("Use the words near the pair as evidence.", True)
    source_weights: str = _setting("Weights in place of the estimated ones, such as names=0,entailment=1.")
    entailment_model: str = _setting("The model that reads the descriptions.", DEFAULT_ENTAILMENT_MODEL)

    # Semi-supervised training.
    weak_dropout: float = _setting("The dropout rate for labelled rows and for making pseudo labels.")
    strong_dropout: float = _setting("The dropout rate for learning from pseudo labels.")
    labelled_views: int = _setting("How often each labelled row is encoded in a step.")
    classifier_weight: float = _setting("The weight of the classifier's cross-entropy.")
    contrast_weight: float = _setting("The weight of the contrastive loss.")
    pseudo_weight: float = _setting("The weight of the pseudo-label loss.")
    pseudo_ramp: float = _setting("The share of training over which that weight rises from 0.")
    mixup: bool = _setting("Mix the vectors before the contrastive loss.", True)
    temperature: float = _setting("The temperature of the contrastive loss.", 0.1)
    pseudo_head: bool = _setting("Pseudo labels train their own head and not the classifier.", True)
    curriculum: bool = _setting("Lower the threshold of classes that the model is less sure of.", True)
    confidence: float = _setting("The highest threshold for a pseudo label.", 0.95)
    unlabelled_ratio: float = _setting("The most unlabelled rows in a step for each labelled one.", 1.0)
    cycle_unlabelled: bool = _setting("Repeat unlabelled rows within an epoch to fill that ratio.")

    # Decisions.
    shift_negative: bool = _setting("Allow for the unrelated pairs that the training rows leave out.")
    calibrate: bool = _setting("After training, fit the scores and the threshold on the evaluation rows.", True)

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, choices = getattr(self, setting.name), setting.metadata.get("choices")
            if setting.name in SSLRETrainingArguments.__annotations__ and choices and value not in (None, *choices):
                raise SSLREError(f"{setting.name} must be one of {', '.join(choices)}, not {value!r}")
        for name, value in PRESETS[self.method].items():
            if getattr(self, name) is None:
                setattr(self, name, value)
        for name, (least, greatest) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not least <= value <= greatest:
                raise SSLREError(f"{name} must be from {least:g} to {greatest:g}, not {value}")
        if self.max_steps == 0 or self.gradient_accumulation_steps < 1:
            raise SSLREError("max_steps and gradient_accumulation_steps must be at least 1")
        if self.auto_find_batch_size:
            raise SSLREError("auto_find_batch_size is not supported: lower per_device_train_batch_size instead")
        launched = any(parse_flag_from_env(f"ACCELERATE_USE_{kind}") for kind in ("FSDP", "DEEPSPEED"))
        if self.fsdp or self.deepspeed or launched:
            raise SSLREError(SHARDING_REFUSED)
        self.fixed_weights()
        self._suit_hardware()
        super().__post_init__()

    def _suit_hardware(self) -> None:
        # Without this, processes on the CPU would not join up, and each would train alone.
        self.use_cpu: bool = self.use_cpu or not torch.accelerator.is_available()
        device = torch.device("cpu") if self.use_cpu else torch.accelerator.current_accelerator()
        if self.bf16 is None:
            self.bf16 = not self.fp16 and has_fast_bf16(device)
        if self.label_names is None:  # type: ignore[has-type]
            self.label_names = ["labels"]

    @property
    def n_gpu(self) -> int:
        """A packed batch cannot be cut up for DataParallel, so several GPUs need several processes."""
        return min(super().n_gpu, 1)

    def copy(self, **changes: Any) -> "SSLRETrainingArguments":
        """Unlike `dataclasses.replace`, this does not set up the devices again."""
        other = copy.copy(self)
        for name, value in changes.items():
            setattr(other, name, value)
        return other

    def keeping(self, earlier_defaults: dict[str, Any]) -> "SSLRETrainingArguments":
        """A copy with these values for the settings that were left at their default."""
        defaults = {setting.name: setting.default for setting in fields(self)} | PRESETS[self.method]
        kept = {name: value for name, value in earlier_defaults.items() if getattr(self, name) == defaults[name]}
        return self.copy(**kept)

    def fixed_weights(self) -> dict[str, float]:
        """`source_weights`, which in Python may be a mapping too."""
        given: Any = self.source_weights or {}
        with suppress(ValueError):
            pairs = [item.split("=") for item in given.split(",")] if isinstance(given, str) else given.items()
            weights = {name.strip(): float(value) for name, value in pairs}
            if all(0 <= weight < math.inf for weight in weights.values()):
                return weights
        raise SSLREError(f"source_weights must be like names=0,entailment=1, with no weight below 0, not {given!r}")

    def context_for(self, config: PreTrainedConfig) -> int:
        """Markers without a geometry would be misled, in prediction, by far words that they never saw in training."""
        return self.context_tokens if config.marker_geometry else 0

    def rate_for(self, encoder: PreTrainedConfig) -> float:
        """The rate given, or else 2e-4 for MiniLM-L6, 3.5e-5 for a base encoder and 1.4e-5 for a large one."""
        suited = min(2e-4 * (384 / encoder.hidden_size) ** 2 * (6 / encoder.num_hidden_layers) ** 0.5, 1e-3)
        if encoder.model_type == "modernbert":  # Its authors fine-tune it at up to 8e-5, and it is slow to learn below.
            suited *= 3
        return suited if self.learning_rate is None else self.learning_rate


def epochs_for(steps_an_epoch: int, wanted_steps: int, least: int, most: int) -> int:
    """A small file needs more epochs to make enough steps, but too many would teach it its wrong labels."""
    return min(max(round(wanted_steps / steps_an_epoch), least), most)


def default_epochs(entries: Entries, args: SSLRETrainingArguments) -> int:
    """A negative row teaches less than a related one, and unlabelled rows need the time to be seen."""
    given = entries.given[entries.labelled]
    rows = math.sqrt(len(given) * max((given != entries.negative_id).sum(), 1))
    unlabelled = (len(entries) - len(given)) / (len(given) * args.unlabelled_ratio) if args.pseudo_weight else 0
    steps = math.ceil(rows / (args.per_device_train_batch_size * args.world_size))
    return epochs_for(steps, _WANTED_STEPS, 2, max(8, round(1.5 * unlabelled)))
