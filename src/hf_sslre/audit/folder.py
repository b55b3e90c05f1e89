"""An audit on disk: scores.jsonl, summary.json and report.html."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hf_sslre.data.reading import read_rows
from hf_sslre.data.reading.json_objects import load_object
from hf_sslre.data.rows import FieldError, Row, brief, checked_relation
from hf_sslre.data.writing import write_rows
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath, atomic_path

FORMAT_VERSION = 1
SCORES, SUMMARY, REPORT = "scores.jsonl", "summary.json", "report.html"


def write_audit(folder: Path, rows: Iterable[Row], summary: dict[str, Any], report: str) -> None:
    """The summary comes last: a folder that has one is complete."""
    (folder / SUMMARY).unlink(missing_ok=True)
    write_rows(rows, folder / SCORES, overwrite=True)
    stored = json.dumps({"format_version": FORMAT_VERSION, **summary}, indent=1) + "\n"
    for name, text in [(REPORT, report), (SUMMARY, stored)]:
        with atomic_path(folder / name) as draft:
            draft.write_text(text, encoding="utf-8", newline="\n")


def read_audit(folder: StrPath) -> tuple[list[Row], dict[str, Any]]:
    """The scored rows and the summary."""
    if not (Path(folder) / SUMMARY).is_file():
        raise SSLREError(f"{folder} is not a finished audit: name the folder that `hf-sslre audit --output` wrote")
    summary = load_versioned(Path(folder) / SUMMARY)
    scores = Path(folder) / SCORES
    rows = list(read_rows(scores))
    for number, row in enumerate(rows, 1):
        try:
            if not isinstance(row.get("flagged"), bool):
                raise FieldError("flagged", f"expected true or false, not {brief(row.get('flagged'))}")
            row["suggested"] = checked_relation(row.get("suggested"), "suggested")
        except SSLREError as error:
            raise SSLREError(f"{scores}: row {number}: {error}") from None
    return rows, summary


def load_versioned(path: StrPath) -> dict[str, Any]:
    stored = load_object(path)
    version = stored.get("format_version")
    if not isinstance(version, int):
        raise SSLREError(f"{path}: field 'format_version' is missing, so this file did not come from an audit")
    if version > FORMAT_VERSION:
        raise SSLREError(f"{path} has format version {version} and this hf_sslre reads {FORMAT_VERSION}: upgrade it")
    return stored
