"""Find the wrong labels in a set of rows."""

import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hf_sslre.audit.anomaly.choices import LabelFree
from hf_sslre.audit.folder import REPORT, SCORES, SUMMARY, claim_results, writing_results
from hf_sslre.audit.report.page import render_report
from hf_sslre.audit.summary import scored_rows, summarize_audit
from hf_sslre.data.descriptions import load_descriptions
from hf_sslre.data.reading import read_rows
from hf_sslre.data.rows import Row, labels_of
from hf_sslre.data.writing import write_rows
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath
from hf_sslre.launch import is_first

if TYPE_CHECKING:
    from datasets import Dataset

logger = logging.getLogger(__name__)


class Audit(NamedTuple):
    rows: list[Row]
    summary: dict[str, Any]


def audit_labels(dataset: StrPath | Iterable[Any], **options: Any) -> "Dataset":
    """Return the rows, in order, with the columns `noise_score` (higher is worse), `flagged` and `suggested`.

    Args:
        dataset: A `Dataset`, a `DataFrame`, a list of rows or a file.
        output: A folder for scores.jsonl, summary.json and report.html. By default nothing is written.
        overwrite: Replace an earlier audit in that folder.
        encoder: The pretrained encoder to start from.
        model: A trained model, or its folder, to judge with instead.
        descriptions: A sentence for each relation, as a mapping or a JSON file.
        negative_label: The label that means "no relation", if its spelling is unusual.
        label_free: True, or a `LabelFree`, to look for anomalous rows without reading the labels.
        seed: For every random choice.
        **options: Any other is a reading option of `load_relations`.
    """
    from hf_sslre.data.loading import load_relations

    rows = run_audit(dataset, **options).rows
    if any(len(labels_of(row)) > 1 or isinstance(row["suggested"], list) for row in rows):  # a column has one type
        rows = [row | {"suggested": [row["suggested"]]} if isinstance(row["suggested"], str) else row for row in rows]
    return load_relations(rows)


def run_audit(
    source: StrPath | Iterable[Any],
    *,
    output: StrPath | None = None,
    overwrite: bool = False,
    encoder: str | None = None,
    model: Any = None,
    descriptions: StrPath | Mapping[str, str] | None = None,
    negative_label: str | None = None,
    label_free: bool | LabelFree = False,
    seed: int = 42,
    **reading: Any,
) -> Audit:
    """`audit_labels`, giving plain rows and the summary."""
    if label_free and (model is not None or descriptions is not None):
        raise SSLREError("a label-free audit reads no labels, so it takes neither a model nor descriptions")
    if model is not None and encoder is not None:
        raise SSLREError("a trained model brings its own encoder: give one or the other")
    sentences = None if descriptions is None else load_descriptions(descriptions)
    rows = list(read_rows(source, negative_label=negative_label, **reading))
    writes = output is not None and is_first()
    with claim_results(output or "", overwrite, SUMMARY, [SCORES, REPORT]) if writes else nullcontext() as folder:
        if label_free:
            from hf_sslre.audit.anomaly.label_free import judge_rows

            settings = LabelFree() if label_free is True else label_free
            evidence = judge_rows(rows, settings, encoder, negative_label, seed)
        else:
            from hf_sslre.training.judging import judge_labels

            evidence = judge_labels(
                rows, encoder=encoder, model=model, descriptions=sentences, negative_label=negative_label, seed=seed
            )
        if negative_label not in (None, evidence.negative_label):
            logger.warning("The model's own negative label was used: %s.", evidence.negative_label or "none")

        summary = summarize_audit(rows, evidence, label_free=bool(label_free))
        audit = Audit(list(scored_rows(rows, evidence)), summary)
        if folder is not None:
            title = Path(source).name if isinstance(source, str | os.PathLike) and source != "-" else ""
            with writing_results(folder, SUMMARY, summary) as staging:
                write_rows(audit.rows, staging / SCORES)
                (staging / REPORT).write_bytes(render_report(rows, evidence, summary, title, folder).encode())
        return audit
