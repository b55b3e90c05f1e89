"""Make our classes known to Transformers' Auto classes and `pipeline`, and to PEFT, as soon as those are imported.

Importing them here would take seconds. The classes are registered as proxies that import on first use, because a
hook may run while Transformers is only half imported.
"""

from types import ModuleType
from typing import NoReturn

from wrapt import lazy_import, when_imported

from hf_sslre.errors import SSLREError

_CONFIG = lazy_import("hf_sslre.model.configuration_sslre", "SSLREConfig")
_MODEL = lazy_import("hf_sslre.model.modeling_sslre", "SSLREForRelationExtraction")
_PROCESSOR = lazy_import("hf_sslre.model.processing_sslre", "SSLREProcessor")
_PIPELINE = lazy_import("hf_sslre.inference.pipeline", "RelationExtractionPipeline")


class _NoDefaultModel:
    def __contains__(self, key: str) -> NoReturn:
        raise SSLREError("relation-extraction has no default model: give model=, a folder that `hf-sslre train` wrote")


@when_imported("transformers.models.auto.configuration_auto")
def _register_config(module: ModuleType) -> None:
    module.CONFIG_MAPPING.register("sslre", _CONFIG)


@when_imported("transformers.models.auto.modeling_auto")
def _register_model(module: ModuleType) -> None:
    module.MODEL_MAPPING.register(_CONFIG.__wrapped__, _MODEL)


@when_imported("transformers.models.auto.processing_auto")
def _register_processor(module: ModuleType) -> None:
    module.PROCESSOR_MAPPING.register(_CONFIG.__wrapped__, _PROCESSOR)


@when_imported("transformers.pipelines")
def _register_pipeline(module: ModuleType) -> None:
    module.PIPELINE_REGISTRY.supported_tasks["relation-extraction"] = {
        "impl": _PIPELINE,
        "pt": (module.AutoModel,),
        "default": _NoDefaultModel(),
        "type": "text",
    }


@when_imported("peft.utils.constants")
def _register_lora_targets(module: ModuleType) -> None:
    """The query and value layers, by each family's names."""
    names = ["query", "value", "q_lin", "v_lin", "query_proj", "value_proj", "q_proj", "v_proj", "q", "v", "Wqkv"]
    module.TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING["sslre"] = names
