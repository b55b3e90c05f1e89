"""Save and delete so that a kill or a full disk at any moment leaves nothing half-written under its real name."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from transformers.utils import CONFIG_NAME

from hf_sslre.errors import SSLREError
from hf_sslre.model.saving_sslre import CARD_FILE

# One fixed name, so that the next save clears what a killed one left. The underscore keeps it off the Hub.
DRAFTS_FOLDER = "_unfinished"

Writer = Callable[[Path], object]


def write_folder(folder: Path, write: Writer) -> None:
    """Let `write` fill a new folder, which then takes the place of `folder`."""
    with _drafted(folder, folder.parent / DRAFTS_FOLDER, write) as draft:
        if folder.exists():
            folder.rename(draft.with_name("replaced"))
        draft.rename(folder)


def write_model(folder: Path, write: Writer, outdated: Iterable[str] = ()) -> None:
    """Let `write` save a model, which then replaces the one in `folder`. Other files stay, unless `outdated`."""

    def write_over_card(draft: Path) -> None:
        if (folder / CARD_FILE).is_file():  # Saving keeps what the owner has added to it.
            shutil.copyfile(folder / CARD_FILE, draft / CARD_FILE)
        write(draft)

    with _drafted(folder, folder / DRAFTS_FOLDER, write_over_card) as draft:
        # Without its configuration a model does not load, so nobody can get a mixture of the old and the new.
        for name in (CONFIG_NAME, *outdated):
            (folder / name).unlink(missing_ok=True)
        for file in sorted(draft.iterdir(), key=lambda file: file.name == CONFIG_NAME):
            if (folder / file.name).is_dir():
                shutil.rmtree(folder / file.name)
            file.replace(folder / file.name)


def discard(folder: Path) -> None:
    if folder.exists():
        drafts = _emptied(folder.parent / DRAFTS_FOLDER)
        folder.rename(drafts / folder.name)
        shutil.rmtree(drafts, ignore_errors=True)


@contextmanager
def failed_writes(target: Path) -> Iterator[None]:
    """Each library has its own way to say that a write failed."""
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError):
            reason = error.strerror or str(error)
        elif found := re.search(r"\(os error (\d+)\)", str(error)):  # Safetensors and Tokenizers.
            reason = os.strerror(int(found[1]))
        elif "inline_container" in str(error):  # torch.save.
            reason = "is the disk full?"
        else:
            raise
        raise SSLREError(f"cannot write {target} ({reason}); what was saved before is whole") from error


@contextmanager
def _drafted(target: Path, drafts: Path, write: Writer) -> Iterator[Path]:
    draft = drafts / "draft"
    try:
        with failed_writes(target):
            _emptied(drafts)
            draft.mkdir()
            write(draft)
            _finish_files(draft)
    except BaseException:
        shutil.rmtree(drafts, ignore_errors=True)
        raise
    yield draft
    shutil.rmtree(drafts, ignore_errors=True)


def _emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _finish_files(folder: Path) -> None:
    for file in filter(Path.is_file, folder.rglob("*")):
        with file.open("rb+") as stream:  # Or after a power cut the new name could stand for an empty file.
            os.fsync(stream.fileno())
        with suppress(OSError):  # Safetensors makes its files private, whatever the umask.
            file.chmod(folder.stat().st_mode & 0o666)
