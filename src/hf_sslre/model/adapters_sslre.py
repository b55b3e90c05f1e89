"""LoRA and other PEFT adapters. The heads train beside them, so a saved folder holds the whole model."""

import importlib
import json
from types import ModuleType
from typing import Any

from torch import nn

from .errors_sslre import SSLREError

HEADS = ("marker_roles", "marker_types", "geometry", "classifier", "pseudo_classifier", "projection")


def stored_adapters(model: nn.Module) -> dict[str, Any] | None:
    """For config.json: each adapter's settings."""
    # The base model's name may be a local path, and some initialisations would change the loaded weights.
    changes = {"base_model_name_or_path": None, "init_lora_weights": True}
    stored = {
        name: {key: changes.get(key, value) for key, value in config.to_dict().items()}
        for name, config in getattr(model, "peft_config", {}).items()
    }
    return json.loads(json.dumps(stored, default=sorted)) or None


def inject_adapters(model: nn.Module, stored: dict[str, Any]) -> None:
    for name, settings in stored.items():
        _peft().inject_adapter_in_model(_peft().get_peft_config(dict(settings)), model, name)


def train_adapters(model: Any) -> None:
    """Freeze the encoder but for its adapters, and make the heads PEFT's `modules_to_save`, which it trains."""
    heads = [name for name in HEADS if getattr(model, name) is not None]
    targeted = [
        head for head in heads if isinstance(getattr(model, head), _peft(".tuners.tuners_utils").BaseTunerLayer)
    ]
    for head in targeted:  # By "all-linear".
        getattr(model, head).merge()
        setattr(model, head, getattr(model, head).get_base_layer())
    model.requires_grad_(False)
    for name, config in model.peft_config.items():
        if targeted and not isinstance(config.exclude_modules, str):
            config.exclude_modules = {*(config.exclude_modules or ()), *targeted}
        config.modules_to_save = list(dict.fromkeys([*(config.modules_to_save or ()), *heads]))
        _peft(".utils.other").set_additional_trainable_modules(model, config, model.config.to_dict(), name)
    for module in _adapted(model).values():
        module.set_adapter(module.active_adapters)


def merge_adapters(model: Any) -> None:
    for name, module in reversed(_adapted(model).items()):
        if isinstance(module, _peft(".tuners.tuners_utils").BaseTunerLayer):
            module.merge()
            model.set_submodule(name, module.get_base_layer())
        else:
            model.set_submodule(name, module.unload_and_optionally_merge_module(True, False, None))
    del model.peft_config
    model.requires_grad_(True)


def _adapted(model: nn.Module) -> dict[str, Any]:
    kinds = _peft(".tuners.tuners_utils").BaseTunerLayer, _peft(".utils.other").AuxiliaryTrainingWrapper
    return {name: module for name, module in model.named_modules() if isinstance(module, kinds)}


def _peft(submodule: str = "") -> ModuleType:
    """No import statement, or Transformers would demand PEFT of everyone who loads this as remote code."""
    try:
        return importlib.import_module(f"peft{submodule}")
    except ModuleNotFoundError as error:
        raise SSLREError("this model has an adapter, which needs PEFT: pip install peft") from error
