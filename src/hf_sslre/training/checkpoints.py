"""What a checkpoint holds beside the Trainer's own files, and which checkpoints can be resumed."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from hf_sslre.errors import SSLREError
from hf_sslre.model.configuration_sslre import FORMAT_VERSION, check_format_version
from hf_sslre.processes import from_first

MANIFEST = "sslre_checkpoint.json"
_ARRAYS = "sslre_state.safetensors"


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Marks the folder as unfinished, and removes it if it cannot be written."""
    from_first(lambda: (folder / MANIFEST).unlink(missing_ok=True))
    try:
        yield
    except (OSError, RuntimeError, SafetensorError) as error:
        if isinstance(error, RuntimeError) and "inline_container" not in str(error):  # That is torch.save failing.
            raise
        shutil.rmtree(folder, ignore_errors=True)
        raise SSLREError(
            f"cannot write {folder}; is the disk full? Earlier checkpoints are whole. ({error})"
        ) from error


def seal(folder: Path, run: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Add our arrays, and last of all the manifest. A folder without one was cut short while it was being written."""
    save_file({name: np.ascontiguousarray(values) for name, values in arrays.items()}, folder / _ARRAYS)
    draft = folder / f"{MANIFEST}.draft"
    sizes = {file.name: file.stat().st_size for file in folder.iterdir() if not file.name.startswith((MANIFEST, "."))}
    draft.write_text(json.dumps({"format_version": FORMAT_VERSION, "run": run, "files": sizes}, indent=2))
    draft.replace(folder / MANIFEST)


def open_sealed(folder: Path, run: dict[str, Any]) -> dict[str, np.ndarray]:
    """Our arrays, once the folder has proved to be whole and to come from the same rows and settings."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        raise SSLREError(f"{folder} is not a finished checkpoint: it has no readable {MANIFEST}") from None
    check_format_version(manifest["format_version"], f"checkpoint, {folder},")
    for name, size in manifest["files"].items():
        if not (folder / name).is_file() or (folder / name).stat().st_size != size:
            raise SSLREError(f"{folder / name} is cut off or missing: delete {folder} to resume from an earlier point")
    for name, stored in manifest["run"].items():
        if (now := json.loads(json.dumps(run.get(name, stored)))) != stored:
            change = (
                f"the {name} have changed" if name in ("rows", "descriptions") else f"{name} was {stored}, not {now}"
            )
            raise SSLREError(f"cannot resume from {folder}: {change}; undo that, or train into another folder")
    return load_file(folder / _ARRAYS)


def checkpoint_folders(output: Path) -> list[Path]:
    """Oldest first."""
    folders = [path for path in output.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    return sorted(folders, key=lambda folder: int(folder.name.partition("-")[2]))


def last_checkpoint(output: Path) -> Path | None:
    finished = [folder for folder in checkpoint_folders(output) if (folder / MANIFEST).exists()]
    return finished[-1] if finished else None
