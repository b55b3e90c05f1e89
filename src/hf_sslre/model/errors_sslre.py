"""The one error class. It lives here since remote code cannot import the rest of the package."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path


class SSLREError(ValueError):
    """A fault in the user's input or settings. Its message is one line that says what to change."""


@contextmanager
def naming_damaged_files(name: str | PathLike[str], subfolder: str = "") -> Iterator[None]:
    """If loading from a folder fails, look for the file at fault. The libraries' own errors do not name it."""
    try:
        yield
    except SSLREError:
        raise
    except Exception as error:
        from safetensors import safe_open

        folder = Path(name, subfolder)
        for file in (*folder.glob("*config.json"), *folder.glob("tokenizer.json"), *folder.glob("*.safetensors")):
            try:
                json.loads(file.read_bytes()) if file.suffix == ".json" else safe_open(file, "numpy")
            except Exception:
                raise SSLREError(f"{file} is damaged or cut off: copy it again") from error
        raise
