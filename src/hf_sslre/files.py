"""Write output so that nothing of the user's is replaced, and a kill or a full disk leaves nothing half-written."""

import errno
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hf_sslre.errors import SSLREError

StrPath = str | os.PathLike[str]

# Output is staged in a folder of this name, so that the next run can clear what a killed one left.
STAGING_FOLDER = "_unfinished"
NO_ROOM_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LOW_DISK_BYTES = 2**20


def claim_file(path: StrPath, overwrite: bool = False) -> Path:
    """Refuse an output file that is in use. Call it before long work whose result goes there."""
    file = Path(path)
    if file.is_dir():
        raise SSLREError(f"{file} is a folder: name a file")
    if file.is_file() and file.stat().st_size and not overwrite:
        raise SSLREError(f"{file} already exists: choose another name, or give --overwrite")
    return file


@contextmanager
def claim_folder(path: StrPath, overwrite: bool = False) -> Iterator[Path]:
    """Create an output folder and lock it for the block. Refuse one that is in use or cannot be written."""
    folder = Path(path)
    if folder.exists() and not folder.is_dir():
        raise SSLREError(f"{folder} is a file: name a folder")
    with locked(folder):
        if folder.exists() and any(folder.iterdir()) and not overwrite:
            raise SSLREError(f"{folder} is not empty: choose another folder, or give --overwrite")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise SSLREError(f"cannot write in {folder}: {error.strerror}") from error
        yield folder


def check_replaceable(folder: Path, names: Iterable[str], is_ours: Callable[[Path], bool]) -> None:
    """Refuse to replace a file that no earlier run of ours wrote. `is_ours` judges one that exists."""
    for file in (folder / name for name in sorted(names)):
        if file.exists() and not is_ours(file):
            raise SSLREError(f"{file} would be replaced, and is not hf_sslre's: move it, or choose another folder")


def checksum(file: Path) -> str:
    """Manifests store it, to tell a file that we wrote from one that was edited since."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a place for a file or a folder, which takes the place of `path` if the block ends well."""
    target = Path(path).resolve()
    with _staging(target.with_name(f"{STAGING_FOLDER}-{target.name[:60]}"), Path(path)) as staging:
        yield staging / target.name
        _flush(staging)
        if target.is_dir():
            target.rename(staging / f"{target.name}~")
        (staging / target.name).replace(target)


@contextmanager
def atomic_files(
    folder: Path, last: str, is_ours: Callable[[Path], bool], outdated: Iterable[str] = ()
) -> Iterator[Path]:
    """Yield an empty folder, whose files move into `folder` if the block ends well. Other files there stay.

    Args:
        last: The file without which the set cannot be opened. It is absent during the move, so that nobody can open
            a mixture of old and new files.
        is_ours: As for `check_replaceable`.
        outdated: Files of the earlier set, to delete even if the new set lacks them.
    """
    with _staging(folder / STAGING_FOLDER, folder) as staging:
        yield staging
        _flush(staging)
        names = sorted((file.name for file in staging.iterdir()), key=lambda name: name == last)
        check_replaceable(folder, names, is_ours)
        for file in (folder / name for name in (last, *outdated)):
            if file.exists() and is_ours(file):
                file.unlink()
        for name in names:
            if (folder / name).is_dir():
                shutil.rmtree(folder / name)
            (staging / name).replace(folder / name)


def remove_folder(folder: Path) -> None:
    """Rename it first, so that a kill leaves no partial folder under its name."""
    if folder.exists():
        with _staging(folder.parent / STAGING_FOLDER, folder) as staging:
            folder.rename(staging / folder.name)


@contextmanager
def locked(path: Path, purpose: str = "") -> Iterator[None]:
    """Refuse a second run that writes to `path` for the same purpose."""
    from filelock import FileLock, Timeout

    # Outside the output, which stays free of stray files. The system releases the lock of a killed process.
    name = hashlib.sha256(os.fsencode(path.resolve() / purpose)).hexdigest()[:32]
    try:
        lock = FileLock(Path(tempfile.gettempdir(), f"hf_sslre-{name}.lock"), mode=0o666).acquire(blocking=False)
    except Timeout:
        raise SSLREError(f"another run is writing {path}: wait for it, or choose another name") from None
    with lock:
        yield


@contextmanager
def _staging(folder: Path, target: Path) -> Iterator[Path]:
    with locked(folder):
        try:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            yield folder
        except Exception as error:
            if reason := _write_failure(error, folder):
                raise SSLREError(f"cannot write {target} ({reason}); what was saved before is whole") from error
            raise
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _write_failure(error: Exception, folder: Path) -> str | None:
    """Safetensors, Tokenizers and torch.save raise no OSError, so ask the disk whether the files can still grow."""
    if isinstance(error, SSLREError):
        return None
    if isinstance(error, OSError) and (error.errno in NO_ROOM_ERRORS or not folder.exists()):
        return error.strerror
    try:
        for file in filter(Path.is_file, folder.rglob("*")):
            with file.open("ab") as stream:
                stream.write(bytes(_LOW_DISK_BYTES))
    except OSError as refusal:
        return refusal.strerror
    return None


def _flush(folder: Path) -> None:
    for file in filter(Path.is_file, folder.rglob("*")):
        with file.open("rb+") as stream:  # Or after a power cut the new name could stand for an empty file.
            os.fsync(stream.fileno())
        with suppress(OSError):  # Safetensors makes its files private, whatever the umask.
            file.chmod(folder.stat().st_mode & 0o666)
