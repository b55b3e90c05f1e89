"""The folder of an audit or a study: its files, and a JSON manifest that lists their checksums."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hf_sslre.data.reading.sources import load_object
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath, atomic_files, check_replaceable, claim_folder

FORMAT_VERSION = 1
SCORES, SUMMARY, REPORT = "scores.jsonl", "summary.json", "report.html"
_KEY_OF_MANIFEST = {SUMMARY: "fingerprint", "study.json": "all_pairs"}


@contextmanager
def claim_results(path: StrPath, overwrite: bool, manifest: str, names: Collection[str]) -> Iterator[Path]:
    """Lock the folder, and refuse before the long work if a file in the way is not an earlier run's."""
    with claim_folder(path, overwrite) as folder:
        check_replaceable(folder, [manifest, *names], _written_earlier(folder / manifest))
        yield folder


@contextmanager
def writing_results(folder: Path, manifest: str, content: dict[str, Any]) -> Iterator[Path]:
    """Yield a place for the files. The manifest comes last, so a folder that has one is complete."""
    with atomic_files(folder, manifest, _written_earlier(folder / manifest)) as staging:
        yield staging
        checksums = {file.name: _checksum(file) for file in sorted(staging.iterdir())}
        stored = {"format_version": FORMAT_VERSION, **content, "files": checksums}
        (staging / manifest).write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")


def load_versioned(path: StrPath) -> dict[str, Any]:
    stored = load_object(path)
    version = stored.get("format_version")
    if not isinstance(version, int):
        raise SSLREError(f"{path}: field 'format_version' is missing, so this file did not come from an audit")
    if version > FORMAT_VERSION:
        raise SSLREError(f"{path} has format version {version} and this hf_sslre reads {FORMAT_VERSION}: upgrade it")
    return stored


def _written_earlier(manifest: Path) -> Callable[[Path], bool]:
    """A file that was edited since is the user's. Version 0.3.0 stored no checksums."""
    with suppress(SSLREError):
        if _KEY_OF_MANIFEST[manifest.name] in (stored := load_versioned(manifest)):
            checksums = stored.get("files")
            return lambda file: file == manifest or not checksums or checksums.get(file.name) == _checksum(file)
    return lambda file: False


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
