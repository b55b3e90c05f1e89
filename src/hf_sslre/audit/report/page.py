"""Put the report's markup, style, scripts and data into one file."""

import base64
import hashlib
import json
import shlex
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

from hf_sslre.audit.folder import FORMAT_VERSION
from hf_sslre.audit.report.content import report_content
from hf_sslre.data.rows import Row

if TYPE_CHECKING:
    from hf_sslre.selection.evidence import Evidence

_SCRIPTS = ("common.js", "decisions.js", "suspects.js", "overview.js", "map.js")


def render_report(rows: Sequence[Row], evidence: "Evidence", summary: dict[str, Any], title: str, folder: Path) -> str:
    """The user's text reaches the page only as JSON, and the scripts write it only as text."""
    command = ["hf-sslre", "clean", str(folder), "--decisions", "decisions.json", "--output", "cleaned.jsonl"]
    content = report_content(rows, evidence) | {
        "formatVersion": FORMAT_VERSION,
        "title": title,
        "command": shlex.join(command),
        "summary": summary,
    }
    script = "\n".join(map(_asset, _SCRIPTS))
    return Template(_asset("page.html")).substitute(
        style=_asset("style.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        content=json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return files("hf_sslre.audit.report").joinpath(name).read_text(encoding="utf-8")
