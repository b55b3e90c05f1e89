"""The errors that users are meant to read."""

import importlib
from types import ModuleType

from hf_sslre.model.errors_sslre import SSLREError as SSLREError


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise SSLREError(f"this needs {error.name}, which comes with the extra: hf_sslre[{extra}]") from error
