"""Synthetic rows, and evidence about them that is written down rather than computed."""

import numpy as np

from hf_sslre.audit.labels import Audit, write_audit
from hf_sslre.audit.summary import scored_rows, summarize_audit
from hf_sslre.data.rows import labels_of
from hf_sslre.selection.evidence import Evidence


def make_row(head, middle, tail, relation, before="", after=".", **columns):
    start, second = len(before), len(before + head + middle)
    return {
        "text": before + head + middle + tail + after,
        "h": {"name": head, "pos": [start, start + len(head)]},
        "t": {"name": tail, "pos": [second, second + len(tail)]},
        "relation": relation,
        **columns,
    }


def rows_with_outliers():
    """96 rows on three patterns, then four unlike any other."""
    patterns = {"born_in": " was born in ", "works_for": " works for ", "lives_in": " lives in "}
    rows = [
        make_row(head, middle, tail, label, odd=False)
        for label, middle in patterns.items()
        for head in ("Ada", "Bo", "Cy", "Di", "Ed", "Flo", "Gil", "Hal")
        for tail in ("Arden", "Brook", "Corin", "Dale")
    ]
    strange = [
        " quizzed 77 jumpy zebras, vexing ",
        " (xylophone? quartz!) amazed ",
        " 1999/2000: #hashtag ",
        " üñïcödé ßøß ",
    ]
    return rows + [make_row(f"Q{i}", middle * 3, f"Z{i}", "Other", odd=True) for i, middle in enumerate(strange)]


def make_evidence(rows, corrections, too_small=(), **by_source):
    """`corrections` maps (row index, label) to the label suggested in its place. Earlier ones score worse."""
    entries = [(index, label) for index, row in enumerate(rows) for label in labels_of(row)]
    labels = sorted({label for _, label in entries} | set(corrections.values()))
    count = len(entries)
    scores = dict(zip(corrections, np.linspace(0.99, 0.6, len(corrections)), strict=True))
    noise_score = np.array([scores.get(entry, 0.1) for entry in entries], dtype=np.float32)
    vectors = np.random.default_rng(0).standard_normal((count, 128), dtype=np.float32)
    neighbours = np.arange(count)[:, None] + np.arange(1, 6)
    return Evidence(
        labels=labels,
        negative_label="NA" if "NA" in labels else None,
        row=np.array([index for index, _ in entries]),
        given=np.array([labels.index(label) for _, label in entries]),
        noise_score=noise_score,
        flagged=np.array([entry in corrections for entry in entries]),
        suggested=np.array([labels.index(corrections.get(entry, entry[1])) for entry in entries]),
        target=np.zeros(count, dtype=int),
        neighbours=np.where(neighbours < count, neighbours, -1),
        vectors=vectors / np.linalg.norm(vectors, axis=1, keepdims=True),
        too_small=list(too_small),
        **by_source,
    )


def store_audit(folder, rows, evidence, **options):
    scored = list(scored_rows(rows, evidence))
    write_audit(folder, Audit(scored, summarize_audit(scored, evidence, False)), evidence, "rows.jsonl", **options)
    return folder


SMALL_ROWS = [
    make_row("Ada", " was born in ", "Arden", "born_in", source=1),
    make_row("Bo", " flew over ", "Brook", "born_in", source=2),
    make_row("Cy", " lives in ", "Corin", ["born_in", "lives_in"], source=3),
    make_row("Di", " left ", "Dale", None, source=4),
    make_row("Ed", " was born in ", "Arden", "NA", source=5),
    make_row("Ada", " was born in ", "Arden", "born_in", source=6),
    make_row("Flo", " owns ", "Brook", "owns", source=7),
    make_row("Ed", " was born in ", "Arden", "born_in", source=8),
]
SMALL_CORRECTIONS = {(1, "born_in"): "NA", (2, "born_in"): "NA", (4, "NA"): "born_in"}


def small_evidence():
    return make_evidence(SMALL_ROWS, SMALL_CORRECTIONS, too_small=["owns"])
