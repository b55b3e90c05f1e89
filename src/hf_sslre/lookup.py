"""Find a model by its folder or its name on the Hub, or say why not."""

from pathlib import Path
from typing import Any

from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath
from hf_sslre.model.configuration_sslre import SSLREConfig


def stored_config(name: StrPath, advice: str) -> dict[str, Any]:
    """The content of any model's config.json."""
    path = Path(name)
    if path.is_file():
        raise SSLREError(f"{name} is a file and no model: {advice}")
    if not path.is_dir() and (len(path.parts) > 2 or path.is_absolute() or str(name).startswith(".")):
        raise SSLREError(f"there is no folder {name}: {advice}")
    try:
        stored, _ = SSLREConfig.get_config_dict(name)
    except OSError as error:
        fault = "cannot be read" if path.is_dir() else "is no folder here, and could not be downloaded"
        raise SSLREError(f"{name} {fault}: {advice} ({str(error).splitlines()[0]})") from None
    if not stored:
        raise SSLREError(f"{name} has no config.json: {advice}")
    return stored
