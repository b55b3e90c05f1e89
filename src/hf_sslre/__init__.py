"""Train accurate relation extractors from noisy labels, and see which labels are wrong."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_sslre import registration as registration

if TYPE_CHECKING:
    from hf_sslre.audit.anomaly.choices import LabelFree as LabelFree
    from hf_sslre.audit.labels import audit_labels as audit_labels
    from hf_sslre.data.aligning.labelling import align_corpus as align_corpus
    from hf_sslre.data.loading import load_relations as load_relations
    from hf_sslre.data.reading import read_rows as read_rows
    from hf_sslre.errors import SSLREError as SSLREError
    from hf_sslre.inference.onnx_export import export_onnx as export_onnx
    from hf_sslre.inference.pipeline import RelationExtractionPipeline as RelationExtractionPipeline
    from hf_sslre.inference.predictor import Predictor as Predictor
    from hf_sslre.inference.triples import evaluate_triples as evaluate_triples
    from hf_sslre.inference.triples import extract_triples as extract_triples
    from hf_sslre.labelling.voting import label_rows as label_rows
    from hf_sslre.model.configuration_sslre import SSLREConfig as SSLREConfig
    from hf_sslre.model.modeling_sslre import SSLREForRelationExtraction as SSLREForRelationExtraction
    from hf_sslre.model.processing_sslre import SSLREProcessor as SSLREProcessor
    from hf_sslre.selection.sources import EvidenceSource as EvidenceSource
    from hf_sslre.selection.sources import ModelOutputs as ModelOutputs
    from hf_sslre.selection.sources import Pairs as Pairs
    from hf_sslre.selection.sources.llm import LLM as LLM
    from hf_sslre.training.arguments import SSLRETrainingArguments as SSLRETrainingArguments
    from hf_sslre.training.trainer import SSLRETrainer as SSLRETrainer

__version__ = "0.4.0"

METRIC_PATH = str(Path(__file__).resolve().parent / "metrics" / "relation_extraction")

# Imported on first use: torch and transformers take seconds to load.
_MODULE_OF = {
    "SSLREError": "errors",
    "load_relations": "data.loading",
    "read_rows": "data.reading",
    "align_corpus": "data.aligning.labelling",
    "label_rows": "labelling.voting",
    "LLM": "selection.sources.llm",
    "LabelFree": "audit.anomaly.choices",
    "SSLREConfig": "model.configuration_sslre",
    "SSLREForRelationExtraction": "model.modeling_sslre",
    "SSLREProcessor": "model.processing_sslre",
    "SSLRETrainingArguments": "training.arguments",
    "SSLRETrainer": "training.trainer",
    "audit_labels": "audit.labels",
    "Predictor": "inference.predictor",
    "RelationExtractionPipeline": "inference.pipeline",
    "extract_triples": "inference.triples",
    "evaluate_triples": "inference.triples",
    "EvidenceSource": "selection.sources",
    "Pairs": "selection.sources",
    "ModelOutputs": "selection.sources",
    "export_onnx": "inference.onnx_export",
}

__all__ = ["METRIC_PATH", *_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_MODULE_OF[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted(__all__)
