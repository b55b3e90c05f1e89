"""Open a trained model, and say what to do if there is none."""

from typing import Any

from safetensors import SafetensorError
from transformers.utils import cached_file

from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath
from hf_sslre.inference.onnx_model import ONNX_FILE, WEIGHTS_FILE, OnnxModel
from hf_sslre.lookup import stored_config, without_transformers_bars
from hf_sslre.model.configuration_sslre import SSLREConfig
from hf_sslre.model.modeling_sslre import SSLREForRelationExtraction
from hf_sslre.model.processing_sslre import load_tokenizer

_ADVICE = "name the folder that `hf-sslre train` or `hf-sslre export` wrote, or such a model on the Hub"


def load_model(name: StrPath) -> Any:
    """The model in a folder or on the Hub, with its `tokenizer`."""
    stored = stored_config(name, _ADVICE)
    try:
        if stored.get("onnx_precision"):
            return _load_export(name, SSLREConfig.from_dict(stored))
        with without_transformers_bars():
            return SSLREForRelationExtraction.from_pretrained(str(name))
    except SSLREError as error:
        raise SSLREError(f"{name}: {error}") from None
    except SafetensorError as error:
        raise SSLREError(f"{name}: the weights are damaged or cut off, so copy them again ({error})") from None


def _load_export(name: StrPath, config: SSLREConfig) -> OnnxModel:
    cached_file(name, WEIGHTS_FILE, _raise_exceptions_for_missing_entries=False)  # Only a large model has it.
    return OnnxModel(cached_file(name, ONNX_FILE), config, load_tokenizer(str(name), config.text_config))
