"""Find and load a model by its folder or its name on the Hub, or say in one line why not.

Transformers is imported only where it is used, since an export runs without it.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath
from hf_sslre.model.errors_sslre import naming_damaged_files


def stored_config(name: StrPath, advice: str, **hub_options: Any) -> dict[str, Any]:
    """The content of any model's config.json."""
    path = Path(name)
    if path.is_file():
        raise SSLREError(f"{name} is a file and no model: {advice}")
    if not path.is_dir() and (len(path.parts) > 2 or path.is_absolute() or str(name).startswith(".")):
        raise SSLREError(f"there is no folder {name}: {advice}")
    with _advising(name, advice):
        file = model_file(name, "config.json", **hub_options)
        stored = file and json.loads(file.read_bytes())
    if not stored:
        raise SSLREError(f"{name} has no config.json: {advice}")
    return stored


def model_file(name: StrPath, file: str, subfolder: str = "", **hub_options: Any) -> Path | None:
    """One file of a folder, or of a model on the Hub; None if it has none."""
    if Path(name).is_dir():
        return path if (path := Path(name, subfolder, file)).is_file() else None
    from transformers.utils import cached_file

    found = cached_file(name, file, subfolder=subfolder, **hub_options, _raise_exceptions_for_missing_entries=False)
    return found and Path(found)


def load_pretrained(auto_class: Any, name: StrPath, advice: str, **options: Any) -> tuple[Any, Any]:
    """An outside model, in evaluation mode, and its tokenizer. `options` go to the model's `from_pretrained`."""
    from hf_sslre.model.processing_sslre import load_tokenizer
    from hf_sslre.model.saving_sslre import load_weights

    stored_config(name, advice)
    with _advising(name, advice), without_transformers_bars():
        model = load_weights(auto_class.from_pretrained, str(name), advice, **options)
        tokenizer = load_tokenizer(str(name), model.config)
    if tokenizer is None:
        raise SSLREError(f"{name} has no tokenizer: {advice}")
    return model, tokenizer


@contextmanager
def without_transformers_bars() -> Iterator[None]:
    """Hide the bars of loading and saving. Transformers' own switch would also hide those of downloads."""
    from transformers.utils.logging import set_tqdm_hook

    before = set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(before)


@contextmanager
def _advising(name: StrPath, advice: str) -> Iterator[None]:
    try:
        with naming_damaged_files(name):
            yield
    except OSError as error:
        fault = "cannot be read" if Path(name).is_dir() else "is no folder here, and could not be downloaded"
        raise SSLREError(f"{name} {fault}: {advice} ({str(error).splitlines()[0]})") from None
