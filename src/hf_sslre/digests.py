"""Names for values, by which caches and checkpoints know that something has changed."""

import hashlib
import json
from pathlib import Path
from typing import Any


def digest(value: Any) -> str:
    """Checkpoints store these, so the result must never change."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def model_identity(name: str) -> list[Any]:
    """A model in a folder can be retrained in place, so its files are part of its name."""
    files = sorted(Path(name).glob("*")) if Path(name).is_dir() else []
    return [name, [(file.name, file.stat().st_mtime_ns) for file in files]]
