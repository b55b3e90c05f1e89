"""Checkpoints: writing them whole, finding and checking them, and bringing those of earlier formats up to date.

Only the first process looks at the output folder, which other machines may be unable to see.
"""

import json
import logging
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file
from transformers import Trainer, TrainerState, TrainingArguments
from transformers.trainer import TRAINER_STATE_NAME
from transformers.trainer_callback import ExportableState

from hf_sslre.distributed import broadcast_result, gather_results
from hf_sslre.errors import SSLREError
from hf_sslre.files import atomic_path, check_replaceable, locked, remove_folder
from hf_sslre.model.settings_sslre import FORMAT_VERSION, check_format_version

logger = logging.getLogger(__name__)

MANIFEST = "sslre_checkpoint.json"
WARM_UP_FOLDER = "_warm-up"
SELECTED_FOLDER = f"{WARM_UP_FOLDER}/selected"
_ARRAYS = "sslre_state.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint whose files have proved to be whole.

    Attributes:
        run: The rows' digest and the settings, which a resumed run must share.
        arrays: The state that the Trainer knows nothing of.
        kept_settings: Settings whose default has changed since it was written. A resumed run keeps their old values.
    """

    folder: Path
    run: dict[str, Any]
    arrays: dict[str, np.ndarray]
    kept_settings: dict[str, Any]

    def check_same_run(self, run: dict[str, Any]) -> None:
        """A setting that only one of the two knows came or went with another release, and is let pass."""
        for name, stored in self.run.items():
            if (now := json.loads(json.dumps(run.get(name, stored)))) != stored:
                is_input = name in ("rows", "votes", "descriptions")
                change = f"the {name} have changed" if is_input else f"{name} was {stored}, not {now}"
                raise SSLREError(f"cannot resume from {self.folder}: {change}; undo that, or train into another folder")
        logger.info("Resuming from %s.", self.folder)

    @contextmanager
    def local_folder(self) -> Iterator[Path]:
        """The folder; in a process that cannot see it, a temporary copy."""
        manifest = broadcast_result(partial(_checked_manifest, self.folder))
        try:
            visible = _checked_manifest(self.folder) == manifest
        except ValueError:
            visible = False
        with tempfile.TemporaryDirectory() as scratch:
            for name in () if all(gather_results(lambda: visible)) else manifest["files"]:
                content = broadcast_result((self.folder / name).read_bytes)
                if not visible:
                    Path(scratch, name).write_bytes(content)
            yield self.folder if visible else Path(scratch)


def find_checkpoint(
    output: Path, resume: str | Path | bool | None, negative_id: int | None = None
) -> Checkpoint | None:
    """The one named or, for True, the last saved point of any stage."""

    def find() -> Checkpoint | None:
        if resume is not True:
            return _read(Path(resume), negative_id) if resume else None
        stages = [*list_checkpoints(output / WARM_UP_FOLDER), output / SELECTED_FOLDER, *list_checkpoints(output)]
        return next((_read(folder, negative_id) for folder in reversed(stages) if _is_ours(folder)), None)

    return broadcast_result(find)


def list_checkpoints(output: Path) -> list[Path]:
    """Earliest step first."""
    folders = [folder for folder in output.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", folder.name)]
    return sorted(filter(_is_ours, folders), key=_step)


def write_checkpoint(
    folder: Path, run: dict[str, Any], arrays: dict[str, np.ndarray], write: Callable[[Path], object]
) -> None:
    """Save what `write` writes, our arrays, and a manifest of it all."""

    def write_all() -> None:
        check_replaceable(folder.parent, [folder.name], _is_ours)
        with atomic_path(folder) as staging:
            staging.mkdir()
            write(staging)
            save_file({name: np.ascontiguousarray(values) for name, values in arrays.items()}, staging / _ARRAYS)
            sizes = {file.name: file.stat().st_size for file in sorted(filter(Path.is_file, staging.iterdir()))}
            manifest = {"format_version": FORMAT_VERSION, "run": run, "files": sizes}
            (staging / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")

    broadcast_result(write_all)


def gather_random_states(trainer: Trainer) -> dict[str, bytes]:
    """The files that the Trainer would have each process write."""

    def own() -> dict[str, bytes]:
        with tempfile.TemporaryDirectory() as scratch:
            trainer._save_rng_state(scratch)
            return {file.name: file.read_bytes() for file in Path(scratch).iterdir()}

    return {name: content for files in gather_results(own) for name, content in files.items()}


def write_trainer_state(trainer: Trainer, random_states: dict[str, bytes], folder: Path) -> None:
    """The Trainer's own files, other than the model."""
    if not trainer.args.save_only_model:
        trainer._save_optimizer_and_scheduler(str(folder))
        trainer._save_scaler(str(folder))
        for name, content in random_states.items():
            (folder / name).write_bytes(content)
    callbacks = (*trainer.callback_handler.callbacks, trainer.control)
    stateful = [callback for callback in callbacks if isinstance(callback, ExportableState)]
    trainer.state.stateful_callbacks = TrainerState(stateful_callbacks=stateful).stateful_callbacks
    trainer.state.save_to_json(str(folder / TRAINER_STATE_NAME))


def rotate_checkpoints(newest: Path, limit: int | None, best: str | None) -> None:
    """Keep `limit` checkpoints, with the newest and the best among them. Folders that are not ours do not count."""
    kept = {newest.name, Path(best or newest).name}
    others = [folder for folder in list_checkpoints(newest.parent) if folder.name not in kept]
    # A later step than the newest is from an earlier run, and the first to go.
    others.sort(key=lambda folder: (_step(folder) > _step(newest), -_step(folder)))
    for folder in others[max(limit - len(kept), 0) :] if limit and limit > 0 else ():
        remove_folder(folder)
    remove_folder(newest.parent / WARM_UP_FOLDER)  # Its results are in the checkpoint now.


def remove_checkpoints(output: Path) -> None:
    for folder in (output / WARM_UP_FOLDER, *list_checkpoints(output)):
        remove_folder(folder)


@contextmanager
def claiming_checkpoints(args: TrainingArguments, is_trial: bool) -> Iterator[None]:
    """Refuse a second run that saves in the same folder. The trials of a search have a folder each."""
    output = Path(args.output_dir)

    def claim() -> None:
        if args.save_strategy != "no" and not is_trial:
            stack.enter_context(locked(output, "checkpoints"))
        if args.save_total_limit == 1 and args.metric_for_best_model:  # The Trainer then deletes all but the best.
            check_replaceable(output, [folder.name for folder in output.glob("checkpoint-*")], _is_ours)

    with ExitStack() as stack:
        broadcast_result(claim)
        yield


def _is_ours(folder: Path) -> bool:
    return (folder / MANIFEST).exists()


def _step(folder: Path) -> int:
    return int(folder.name.partition("-")[2])


def _read(folder: Path, negative_id: int | None) -> Checkpoint:
    manifest = _checked_manifest(folder)
    checkpoint = Checkpoint(folder, manifest["run"], load_file(folder / _ARRAYS), {})
    return _migrated(checkpoint, manifest["format_version"], negative_id)


def _migrated(checkpoint: Checkpoint, version: int, negative_id: int | None) -> Checkpoint:
    """The one place that knows earlier formats."""
    if version < 2:
        checkpoint.run["marker_geometry"] = False
    if version < 3:
        run, arrays = checkpoint.run, checkpoint.arrays
        checkpoint.kept_settings.update(context_tokens=run.get("context_tokens", 0), entity_types=False)
        checkpoint.kept_settings.update(num_train_epochs=run["num_train_epochs"], learning_rate=run["learning_rate"])
        if "flagged" in arrays:  # A label shared its weight with one other: the given one, or else the negative.
            stated, flagged = arrays["stated"], arrays["flagged"]
            second = np.nan_to_num(np.where(flagged, stated, 1 - stated))
            second_label = np.where(flagged, arrays["given"], negative_id or 0)
            arrays["state/label_ids"] = np.column_stack([arrays["target"].clip(0), second_label])
            arrays["state/label_weights"] = np.column_stack([1 - second, second])
            sources = {"neighbours": "vote", "classifier": "probability", "entailment": "entailment"}
            arrays |= {f"scores/{name}": arrays[old] for name, old in sources.items()}
            arrays["plain"] = np.frombuffer(b'{"too_small": []}', np.uint8)
    return checkpoint


def _checked_manifest(folder: Path) -> dict[str, Any]:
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
