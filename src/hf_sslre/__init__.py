"""Train accurate relation extractors from noisy labels, and see which labels are wrong."""

import importlib
from pathlib import Path
from typing import Any

__version__ = "0.1.0"

METRIC_PATH = str(Path(__file__).resolve().parent / "metrics" / "relation_extraction")

# Imported on first use: torch and transformers take seconds to load.
_MODULE_OF = {
    "SSLREError": "errors",
    "load_relations": "data.loading",
    "SSLREConfig": "model.configuration_sslre",
    "SSLREForRelationExtraction": "model.modeling_sslre",
    "SSLREProcessor": "model.processing_sslre",
    "SSLRETrainingArguments": "training.arguments",
    "SSLRETrainer": "training.trainer",
    "audit_labels": "audit.labels",
    "Predictor": "inference.predictor",
}

__all__ = ["METRIC_PATH", *_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_MODULE_OF[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted(__all__)
