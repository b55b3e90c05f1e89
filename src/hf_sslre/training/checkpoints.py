"""What a checkpoint holds beside the Trainer's own files, and which checkpoints can be resumed.

Only the first process looks at the output folder, which other machines may be unable to see.
"""

import json
import logging
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from hf_sslre.distributed import broadcast_result, gather_results
from hf_sslre.errors import SSLREError
from hf_sslre.model.configuration_sslre import FORMAT_VERSION, check_format_version
from hf_sslre.training.drafts import Writer, discard, write_folder

logger = logging.getLogger(__name__)

MANIFEST = "sslre_checkpoint.json"
# The underscore keeps it from being pushed to the Hub.
WARM_UP_FOLDER = "_warm-up"
SELECTED_FOLDER = f"{WARM_UP_FOLDER}/selected"
_ARRAYS = "sslre_state.safetensors"


def write_sealed(folder: Path, run: dict[str, Any], arrays: dict[str, np.ndarray], write: Writer) -> None:
    """Save what `write` writes, our arrays, and a manifest of it all. `run` is what a resumed run must match."""

    def write_all(draft: Path) -> None:
        write(draft)
        save_file({name: np.ascontiguousarray(values) for name, values in arrays.items()}, draft / _ARRAYS)
        files = sorted(filter(Path.is_file, draft.iterdir()))
        sizes = {file.name: file.stat().st_size for file in files}
        manifest = {"format_version": FORMAT_VERSION, "run": run, "files": sizes}
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")

    broadcast_result(partial(write_folder, folder, write_all))


def is_sealed(folder: Path) -> bool:
    return broadcast_result((folder / MANIFEST).exists)


def open_sealed(folder: Path, run: dict[str, Any]) -> dict[str, np.ndarray]:
    """Our arrays, once the folder has proved to be whole and to come from the same rows and settings."""

    def checked_arrays() -> dict[str, np.ndarray]:
        _check_same_run(folder, _whole_manifest(folder)["run"], run)
        logger.info("Resuming from %s.", folder)
        return load_file(folder / _ARRAYS)

    return broadcast_result(checked_arrays)


@contextmanager
def reachable(folder: Path) -> Iterator[Path]:
    """The first process's sealed folder; in a process that cannot see it, a temporary copy."""
    manifest = broadcast_result(partial(_whole_manifest, folder))
    try:
        sees = _whole_manifest(folder) == manifest
    except ValueError:
        sees = False
    if all(gather_results(lambda: sees)):
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        for name in manifest["files"]:
            content = broadcast_result((folder / name).read_bytes)
            if not sees:
                Path(scratch, name).write_bytes(content)
        yield folder if sees else Path(scratch)


def sealed_checkpoints(output: Path) -> list[Path]:
    """Earliest step first."""
    folders = [file.parent for file in output.glob(f"checkpoint-*/{MANIFEST}")]
    return sorted((folder for folder in folders if re.fullmatch(r"checkpoint-\d+", folder.name)), key=_step)


def last_checkpoint(output: Path) -> Path | None:
    return broadcast_result(lambda: max(sealed_checkpoints(output), key=_step, default=None))


def began_without_geometry(output: Path, checkpoint: Path | None) -> bool:
    """Whether the run that is resumed has no marker geometry, as none of format 1 has. Its model must match."""
    warm_up = output / WARM_UP_FOLDER
    folder = checkpoint or (
        output / SELECTED_FOLDER if is_sealed(output / SELECTED_FOLDER) else last_checkpoint(warm_up)
    )
    return folder is not None and not broadcast_result(partial(_whole_manifest, folder))["run"].get("marker_geometry")


def evict_checkpoints(newest: Path, limit: int | None, best: str | None) -> None:
    """Keep `limit` checkpoints, with the newest and the best among them. Folders that are not ours do not count."""
    if not limit or limit < 0:
        return
    kept = {newest.name, Path(best or newest).name}
    others = [folder for folder in sealed_checkpoints(newest.parent) if folder.name not in kept]
    # A later step than the newest is from an earlier run, and the first to go.
    others.sort(key=lambda folder: (_step(folder) > _step(newest), -_step(folder)))
    for folder in others[max(limit - len(kept), 0) :]:
        discard(folder)


def _step(folder: Path) -> int:
    return int(folder.name.partition("-")[2])


def _whole_manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        raise SSLREError(f"{folder} is no checkpoint of hf_sslre: it has no {MANIFEST}")
    advice = f"is cut off or missing: copy it again, or delete {folder} to resume from an earlier point"
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except ValueError:
        raise SSLREError(f"{folder / MANIFEST} {advice}") from None
    check_format_version(manifest["format_version"], f"checkpoint, {folder},")
    for name, size in manifest["files"].items():
        if not (folder / name).is_file() or (folder / name).stat().st_size != size:
            raise SSLREError(f"{folder / name} {advice}")
    return manifest


def _check_same_run(folder: Path, stored_run: dict[str, Any], run: dict[str, Any]) -> None:
    """A setting that only one of the two knows came or went with another release, and is let pass."""
    for name, stored in stored_run.items():
        if (now := json.loads(json.dumps(run.get(name, stored)))) != stored:
            change = (
                f"the {name} have changed" if name in ("rows", "descriptions") else f"{name} was {stored}, not {now}"
            )
            raise SSLREError(f"cannot resume from {folder}: {change}; undo that, or train into another folder")
