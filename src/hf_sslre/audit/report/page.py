"""Build report.html. Its size does not grow with the file: past a limit, only the worst rows go in."""

import base64
import hashlib
import json
import math
import shlex
from collections.abc import Sequence
from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from hf_sslre.audit.folder import FORMAT_VERSION
from hf_sslre.data.rows import Row
from hf_sslre.selection.evidence import Evidence

LISTED = 5_000
LISTED_OF_EACH_LABEL = 10
MAPPED = 3_000
LANDMARKS = 600
BINS = 20
PIECE_CHARACTERS = 400
_ASSETS = ("page.html", "style.css", "common.js", "decisions.js", "suspects.js", "overview.js", "map.js")


def render_report(rows: Sequence[Row], evidence: Evidence, summary: dict[str, Any], title: str, folder: Path) -> str:
    """The user's text reaches the page only as JSON, and the scripts write it only as text."""
    audit = folder.name if folder.is_absolute() else str(folder)  # The report is passed on; the user's paths are not.
    command = shlex.join(["hf-sslre", "clean", audit, "--decisions", "decisions.json", "--output", "cleaned.jsonl"])
    header = {"formatVersion": FORMAT_VERSION, "title": title, "command": command, "summary": summary}
    content = header | report_content(rows, evidence)
    page, style, *scripts = (files("hf_sslre.audit.report").joinpath(name).read_text("utf-8") for name in _ASSETS)
    script = "\n".join(scripts)
    return Template(page).substitute(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        content=json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )


def report_content(rows: Sequence[Row], evidence: Evidence) -> dict[str, Any]:
    """Suspects and map points refer to `entries` by position."""
    listed = _worst(evidence)
    mapped = np.sort(np.random.default_rng(0).permutation(len(evidence.row))[:MAPPED])
    neighbours = evidence.neighbours[listed]
    included = np.unique(np.concatenate([listed, mapped, neighbours[neighbours >= 0]])).tolist()
    position = {entry: index for index, entry in enumerate(included)}
    bins = np.minimum((evidence.noise_score * BINS).astype(int), BINS - 1)
    return {
        "labels": evidence.labels,
        "total": len(evidence.row),
        "totalFlagged": int(evidence.flagged.sum()),
        "entries": [
            {
                "row": int(evidence.row[entry]) + 1,
                "label": int(evidence.given[entry]),
                "flagged": bool(evidence.flagged[entry]),
                "pieces": marked_pieces(rows[evidence.row[entry]]),
            }
            for entry in included
        ],
        "suspects": [
            {
                "entry": position[entry],
                "suggested": int(evidence.suggested[entry]),
                "bin": int(bins[entry]),
                "score": _number(evidence.noise_score[entry]),
                **{name: _number(getattr(evidence, name)[entry]) for name in ("vote", "probability", "entailment")},
                "neighbours": [position[other] for other in evidence.neighbours[entry] if other >= 0],
            }
            for entry in listed
        ],
        "map": [
            [position[entry], _number(x), _number(y)]
            for entry, (x, y) in zip(mapped, map_positions(evidence.vectors[mapped]), strict=True)
        ],
        "histogram": {
            "flagged": np.bincount(bins[evidence.flagged], minlength=BINS).tolist(),
            "trusted": np.bincount(bins[~evidence.flagged], minlength=BINS).tolist(),
        },
    }


def marked_pieces(row: Row) -> list[tuple[str, str]]:
    """The text, cut at the entities' edges, with each piece's role: "h", "t", "ht" or "".

    Pieces rather than offsets, because JavaScript counts an emoji as two characters.
    """
    text, edges = row["text"], sorted({0, *row["h"]["pos"], *row["t"]["pos"], len(row["text"])})
    return [
        (_shortened(text[start:end]), "".join(side for side in "ht" if start in range(*row[side]["pos"])))
        for start, end in pairwise(edges)
    ]


def _shortened(piece: str) -> str:
    half = PIECE_CHARACTERS // 2
    return piece if len(piece) <= PIECE_CHARACTERS else f"{piece[:half]} […] {piece[-half:]}"


def _worst(evidence: Evidence) -> np.ndarray:
    """Flagged entries first. Each label's worst few are always there, so that a small label is not crowded out."""
    order = np.lexsort((-evidence.noise_score, ~evidence.flagged))
    chosen, given = np.arange(len(order)) < LISTED, evidence.given[order]
    for label in range(len(evidence.labels)):
        chosen[np.flatnonzero(given == label)[:LISTED_OF_EACH_LABEL]] = True
    return order[chosen]


def _number(value: float) -> float | None:
    return None if math.isnan(value) else round(float(value), 3)


def map_positions(vectors: np.ndarray) -> np.ndarray:
    """Coordinates from 0 to 1. t-SNE of every row would outlast the audit, so rows are placed among a sample."""
    from sklearn import manifold, neighbors, preprocessing

    random = np.random.default_rng(0)
    landmarks = random.permutation(np.unique(vectors, axis=0))[:LANDMARKS]
    if len(landmarks) < 5:
        return random.random((len(vectors), 2))
    tsne = manifold.TSNE(perplexity=min(30, len(landmarks) / 3), max_iter=400, random_state=0)
    placer = neighbors.KNeighborsRegressor(4, weights=lambda distances: np.maximum(distances, 1e-3) ** -4)
    positions = placer.fit(landmarks, tsne.fit_transform(landmarks)).predict(vectors)
    return preprocessing.minmax_scale(random.normal(positions, 0.006 * np.ptp(positions)))  # Jitter shows copies.
