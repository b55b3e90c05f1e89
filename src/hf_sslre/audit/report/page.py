"""Build report.html. Its size does not grow with the file: past a limit, only the worst rows go in."""

import base64
import hashlib
import json
import math
import shlex
from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from hf_sslre.audit.threads import sequential_blas
from hf_sslre.data.rows import Row, labels_of
from hf_sslre.review import decisions
from hf_sslre.review.labels import DESIGN_COLUMNS, label_choices
from hf_sslre.selection.evidence import Evidence

LISTED = 5_000
LISTED_OF_EACH_LABEL = 10
MAPPED = 3_000
TEXT_CHARACTERS = 20_000_000  # No text is cut. If texts are long, fewer rows go in.
LANDMARKS = 600
BINS = 20
_SCRIPTS = ("common", "decisions", "picker", "queue", "suspects", "keys", "overview", "map")


def render_report(
    rows: Sequence[Row],
    evidence: Evidence,
    summary: dict[str, Any],
    queue: Sequence[Row],
    title: str,
    folder: Path,
    file_rows: Sequence[int | None] | None = None,
) -> str:
    """The user's text reaches the page only as JSON, and the scripts write it only as text.

    Args:
        rows: With their scores.
        queue: The rows to review.
        file_rows: Each row's number in the user's file. None for a checked row that was added.
    """
    audit = folder.name if folder.is_absolute() else str(folder)  # The report is passed on; the user's paths are not.
    data = title or "train.jsonl"
    commands = {
        "audit": ["audit", data, "--checked", "decisions.json", "--output", f"{audit}-checked"],
        "train": ["train", data, "--checked", "decisions.json", "--output", "model"],
        "clean": ["clean", audit, "--decisions", "decisions.json", "--output", "cleaned.jsonl"],
    }
    content = {
        "formatVersion": decisions.FORMAT_VERSION,
        "title": title,
        "commands": {name: shlex.join(["hf-sslre", *words]) for name, words in commands.items()},
        "summary": summary,
        "labels": [label for label in evidence.labels if label],
        "choices": label_choices(evidence.labels, evidence.negative_label),
        "queue": [
            {"row": row["row"] + 1, "given": labels_of(row), "design": {name: row[name] for name in DESIGN_COLUMNS}}
            for row in queue
        ],
        **_rows_shown(rows, evidence, [row["row"] for row in queue], file_rows or range(1, len(rows) + 1)),
    }
    assets = files("hf_sslre.audit.report")
    script = "\n".join(assets.joinpath(f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    return Template(assets.joinpath("page.html").read_text("utf-8")).substitute(
        style=assets.joinpath("style.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        content=json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )


def _rows_shown(
    rows: Sequence[Row], evidence: Evidence, queue: list[int], file_rows: Sequence[int | None]
) -> dict[str, Any]:
    """Rows are named by their line in scores.jsonl, from 1, and each stands for its worst entry."""
    order = np.lexsort((-evidence.noise_score, ~evidence.flagged))
    worst = order[np.sort(np.unique(evidence.row[order], return_index=True)[1])]  # One entry a row, worst first.
    entry_of = np.full(len(rows), -1)
    entry_of[evidence.row[worst]] = worst
    texts: dict[str, int] = {}

    def neighbours(index: int) -> list[int]:
        return [int(evidence.row[entry]) for entry in evidence.neighbours[entry_of[index]] if entry >= 0]

    def within_budget(indices: Iterable[int], budget: float, with_neighbours: bool) -> list[int]:
        taken = []
        for index in indices:
            if budget < 0:
                break
            taken.append(index)
            for other in [index, *(neighbours(index) if with_neighbours else ())]:
                if rows[other]["text"] not in texts:
                    texts[rows[other]["text"]] = len(texts)
                    budget -= len(rows[other]["text"])
        return taken

    within_budget(queue, math.inf, False)
    listed = within_budget(evidence.row[_listed(worst, evidence)].tolist(), TEXT_CHARACTERS, True)
    sample = np.random.default_rng(0).permutation(evidence.row[worst])[:MAPPED].tolist()
    mapped = sorted(within_budget(sample, TEXT_CHARACTERS / 4, False))
    suspects = sorted(
        {*listed, *queue}, key=lambda index: (not rows[index]["flagged"], -rows[index]["noise_score"], index)
    )
    near = {index: [other for other in neighbours(index) if rows[other]["text"] in texts] for index in suspects}
    bins = np.minimum((evidence.noise_score * BINS).astype(int), BINS - 1)
    starts = np.searchsorted(evidence.row, np.arange(len(rows) + 1))
    return {
        "total": len(worst),
        "texts": list(texts),
        "rows": [
            _row_shown(rows[index], texts) | {"row": index + 1, "file_row": file_rows[index]}
            for index in sorted({*suspects, *mapped}.union(*near.values()))
        ],
        "suspects": [
            {
                "row": index + 1,
                "score": _number(rows[index]["noise_score"]),
                "bin": int(bins[entry_of[index]]),
                "suggested": labels_of({"relation": rows[index]["suggested"]}),
                "byLabel": [evidence.labels[label] for label in evidence.suggested[starts[index] : starts[index + 1]]],
                "worst": evidence.labels[evidence.given[entry_of[index]]],
                "evidence": _evidence_shown(evidence, entry_of[index]),
                "neighbours": [other + 1 for other in near[index]],
            }
            for index in suspects
        ],
        "map": [
            [index + 1, _number(x), _number(y)]
            for index, (x, y) in zip(mapped, map_positions(evidence.vectors[entry_of[mapped]]), strict=True)
        ],
        "histogram": {
            "flagged": np.bincount(bins[worst[evidence.flagged[worst]]], minlength=BINS).tolist(),
            "trusted": np.bincount(bins[worst[~evidence.flagged[worst]]], minlength=BINS).tolist(),
        },
    }


def _listed(worst: np.ndarray, evidence: Evidence) -> np.ndarray:
    """Each label's worst few come first, so that a small label is not crowded out."""
    few = np.zeros(len(worst), dtype=bool)
    for label in range(len(evidence.labels)):
        few[np.flatnonzero(evidence.given[worst] == label)[:LISTED_OF_EACH_LABEL]] = True
    return np.concatenate([worst[few], worst[:LISTED][~few[:LISTED]]])


def _row_shown(row: Row, texts: dict[str, int]) -> dict[str, Any]:
    marks = {name: True for name in ("flagged", "checked") if row.get(name)}
    return {"text": texts[row["text"]], "h": row["h"]["pos"], "t": row["t"]["pos"], "given": labels_of(row)} | marks


def _evidence_shown(evidence: Evidence, entry: int) -> list[list[Any]]:
    """Each source's name, its probability for the given label, and its log odds against it. The strongest first."""
    scores, reasons = evidence.scores, evidence.reasons
    shown = [
        [name, *(_number(values[name][entry]) if name in values else None for values in (scores, reasons))]
        for name in scores | reasons
    ]
    return sorted((it for it in shown if it[1] is not None or it[2]), key=lambda it: -(it[2] or 0))


def _number(value: float) -> float | None:
    return round(float(value), 3) if math.isfinite(value) else None


def map_positions(vectors: np.ndarray) -> np.ndarray:
    """Coordinates from 0 to 1. t-SNE of every row would outlast the audit, so rows are placed among a sample."""
    from sklearn import manifold, neighbors, preprocessing

    random = np.random.default_rng(0)
    landmarks = random.permutation(np.unique(vectors, axis=0))[:LANDMARKS]
    if len(landmarks) < 5:
        return random.random((len(vectors), 2))
    tsne = manifold.TSNE(perplexity=min(30, len(landmarks) / 3), max_iter=400, random_state=0)
    placer = neighbors.KNeighborsRegressor(4, weights=lambda distances: np.maximum(distances, 1e-3) ** -4)
    with sequential_blas():
        positions = placer.fit(landmarks, tsne.fit_transform(landmarks)).predict(vectors)
    return preprocessing.minmax_scale(random.normal(positions, 0.006 * np.ptp(positions)))  # Jitter shows copies.
