"""The folder of an audit or a study: its files, and a JSON manifest that lists their checksums."""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath, atomic_files, check_replaceable, checksum, claim_folder
from hf_sslre.review.decisions import load_versioned

FORMAT_VERSION = 1
SCORES, SUMMARY, REPORT = "scores.jsonl", "summary.json", "report.html"
# By manifest: a key that marks it as ours, and the files that version 0.3.0 wrote without checksums.
_MANIFESTS = {SUMMARY: ("fingerprint", [SCORES, REPORT]), "study.json": ("all_pairs", ["study.md", "roc.png"])}


@contextmanager
def claim_results(path: StrPath, overwrite: bool, manifest: str, names: Collection[str]) -> Iterator[Path]:
    """Lock the folder, and refuse before the long work if a file in the way is not an earlier run's."""
    with claim_folder(path, overwrite) as folder:
        check_replaceable(folder, [manifest, *names], _written_earlier(folder / manifest))
        yield folder


@contextmanager
def writing_results(
    folder: Path, manifest: str, content: dict[str, Any], outdated: Collection[str] = ()
) -> Iterator[Path]:
    """Yield a place for the files. The manifest comes last, so a folder that has one is complete."""
    with atomic_files(folder, manifest, _written_earlier(folder / manifest), outdated) as staging:
        yield staging
        checksums = {file.name: checksum(file) for file in sorted(staging.iterdir())}
        stored = {"format_version": FORMAT_VERSION, **content, "files": checksums}
        (staging / manifest).write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")


def _written_earlier(manifest: Path) -> Callable[[Path], bool]:
    """A file that was edited since is the user's."""
    key, unlisted = _MANIFESTS[manifest.name]
    with suppress(SSLREError):
        if key in (stored := load_versioned(manifest, FORMAT_VERSION)):
            if not isinstance(checksums := stored.get("files"), dict):
                return lambda file: file == manifest or file.name in unlisted
            return lambda file: file == manifest or (file.is_file() and checksums.get(file.name) == checksum(file))
    return lambda file: False
