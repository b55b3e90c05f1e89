"""Find the wrong labels in a set of rows."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hf_sslre.audit.anomaly.choices import LabelFree
from hf_sslre.audit.folder import REPORT, SCORES, SUMMARY, claim_results, writing_results
from hf_sslre.audit.report.page import render_report
from hf_sslre.audit.summary import scored_rows, summarize_audit
from hf_sslre.data.reading import ReadingOptions, read_rows
from hf_sslre.data.reading.catalog import standard_set
from hf_sslre.data.rows import Row, brief, labels_of
from hf_sslre.data.writing import write_rows
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath
from hf_sslre.launch import is_first
from hf_sslre.review.checked import Sources, apply_checked, listed_sources
from hf_sslre.review.exporting import REVIEW_FILES, write_review
from hf_sslre.review.labels import label_choices
from hf_sslre.review.sampling import review_rows
from hf_sslre.selection.evidence import Evidence

if TYPE_CHECKING:
    from datasets import Dataset

    from hf_sslre.training.arguments import SSLRETrainingArguments

QUEUE_ROWS = 100  # In the report, if no number is asked for.
_FILE_ROW = "hf_sslre.file_row"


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
        descriptions: A sentence for each relation, or a schema, as a mapping or a JSON file.
        review: Choose this many rows for a person to check, and write them to review.jsonl in `output`.
        checked: The answers: one or several files of rows, files of the report's decisions, or rows in Python.
        sources: More evidence sources, as in training.
        negative_label: The label that means "no relation", if its spelling is unusual.
        label_free: True, or a `LabelFree`, to look for anomalous rows without reading the labels.
        args: An `SSLRETrainingArguments`, to judge as that training would.
        **options: Any other is a reading option of `load_relations`, or a training argument such as `seed`.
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
    descriptions: StrPath | Mapping[str, Any] | None = None,
    review: int | None = None,
    checked: Sources | None = None,
    sources: Sequence[Any] = (),
    negative_label: str | None = None,
    label_free: bool | LabelFree = False,
    args: "SSLRETrainingArguments | None" = None,
    **settings: Any,
) -> Audit:
    """`audit_labels`, giving plain rows and the summary."""
    reading = {field.name: settings.pop(field.name) for field in fields(ReadingOptions) if field.name in settings}
    seed: Any = settings.get("seed", args.seed if args else 42)
    _check_settings(settings, bool(label_free))
    if label_free and (model is not None or descriptions is not None or sources):
        raise SSLREError("a label-free audit reads no labels, so it takes neither a model nor descriptions nor sources")
    if model is not None and encoder is not None:
        raise SSLREError("a trained model brings its own encoder: give one or the other")
    if review is not None and (review < 1 or output is None):
        raise SSLREError("a review needs a number of rows, such as 100, and an output folder to write them to")
    reading["row_number_column"] = None if standard_set(source) else _FILE_ROW  # Or the set would be cached twice.
    rows = list(read_rows(source, negative_label=negative_label, **reading))
    file_rows = [row.pop(_FILE_ROW, number) for number, row in enumerate(rows, 1)]
    answers = listed_sources(checked)
    rows = apply_checked(rows, answers, negative_label, keep_dropped=True)
    file_rows += [None] * (len(rows) - len(file_rows))

    names = [SCORES, REPORT, *(REVIEW_FILES if review else ())]
    inputs = {Path(given).resolve() for given in (source, *answers) if isinstance(given, str | os.PathLike)}
    in_use = [name for name in REVIEW_FILES if output is not None and Path(output, name).resolve() in inputs]
    if review and in_use:
        raise SSLREError(f"the new review would replace {Path(output or '', in_use[0])}: choose another folder")
    writes = output is not None and is_first()
    with claim_results(output or "", overwrite, SUMMARY, names) if writes else nullcontext() as folder:
        if label_free:
            from hf_sslre.audit.anomaly.label_free import judge_rows

            choices = LabelFree() if label_free is True else label_free
            evidence = judge_rows(rows, choices, encoder, negative_label, seed)
        else:
            from hf_sslre.audit.judging import judge_labels

            given = {"encoder": encoder, "model": model, "descriptions": descriptions, "negative_label": negative_label}
            evidence = judge_labels(rows, **given, sources=sources, args=args, **settings)
        scored = list(scored_rows(rows, evidence))
        audit = Audit(scored, summarize_audit(scored, evidence, label_free=bool(label_free)))
        if folder is not None:
            title = Path(source).name if isinstance(source, str | os.PathLike) and source != "-" else ""
            write_audit(folder, audit, evidence, title, review, seed, file_rows, keep=in_use)
        return audit


def write_audit(
    folder: Path,
    audit: Audit,
    evidence: Evidence,
    title: str,
    review: int | None = None,
    seed: int = 0,
    file_rows: Sequence[int | None] | None = None,
    keep: Sequence[str] = (),
) -> None:
    """An earlier audit's review files go, unless they were edited or are named in `keep`."""
    rows, summary = audit
    scores = [row["noise_score"] for row in rows]
    queue = review_rows(rows, scores, review or QUEUE_ROWS, evidence.negative_label, seed)
    with writing_results(folder, SUMMARY, summary, [name for name in REVIEW_FILES if name not in keep]) as staging:
        write_rows(rows, staging / SCORES)
        (staging / REPORT).write_bytes(render_report(rows, evidence, summary, queue, title, folder, file_rows).encode())
        if review:
            write_review(queue, label_choices(evidence.labels, evidence.negative_label), staging)


def _check_settings(settings: Mapping[str, Any], label_free: bool) -> None:
    if others := sorted(set(settings) - {"seed"}):
        from hf_sslre.training.arguments import SSLRETrainingArguments

        if unknown := set(others) - {field.name for field in fields(SSLRETrainingArguments)}:
            raise SSLREError(f"{brief(min(unknown))} is neither a reading option nor a training argument")
        if label_free:
            raise SSLREError(f"a label-free audit trains nothing, so {others[0]} does not apply")
