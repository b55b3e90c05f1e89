"""Compare representations and detectors on rows whose outliers are known."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hf_sslre.audit.anomaly import choices
from hf_sslre.audit.anomaly.choices import Representation, check_choice
from hf_sslre.audit.anomaly.experiments import BEST, compare_inputs, compare_pairs, compare_real_rows, described, ranked
from hf_sslre.audit.anomaly.representations import sample_to_fit
from hf_sslre.audit.anomaly.runs import Pair, Runs
from hf_sslre.audit.anomaly.study_output import format_study, plot_roc
from hf_sslre.data.rows import Row, brief, labels_of
from hf_sslre.errors import SSLREError, import_extra
from hf_sslre.files import StrPath, atomic_path, claim_folder

FORMAT_VERSION = 1

_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


@dataclass(frozen=True)
class StudyPlan:
    """Outliers are the rows that have `outlier_label`, or those where `outlier_column` is true."""

    outlier_label: str | None = None
    outlier_column: str | None = None
    representations: Sequence[str] | None = None
    encoders: Sequence[str] = (choices.DEFAULT_ENCODER,)
    detectors: Sequence[str] = choices.DETECTORS
    replications: int = 5
    final_replications: int = 20
    epochs: int = choices.EPOCHS
    fit_rows: int = choices.FIT_ROWS

    def __post_init__(self) -> None:
        if (self.outlier_label is None) == (self.outlier_column is None):
            raise SSLREError("give either --outlier-label or --outlier-column")
        if min(self.replications, self.final_replications) < 2:
            raise SSLREError("the tests of significance need at least 2 replications")
        if self.outlier_label is not None and "ae-per-relation" in (self.representations or ()):
            raise SSLREError("ae-per-relation reads the labels, which here give the outliers away: use ae")
        for detector in self.detectors:
            check_choice("detector", detector, choices.DETECTORS)

    def pairs(self) -> list[Pair]:
        kinds = self.representations or [
            kind for kind in choices.REPRESENTATIONS if kind != "ae-per-relation" or self.outlier_label is None
        ]
        pairs = (
            Pair(Representation(kind, encoder, epochs=self.epochs), detector)
            for encoder in self.encoders
            for kind in kinds
            for detector in self.detectors
        )
        return list({str(pair): pair for pair in pairs}.values())  # term counts once, whatever the encoders

    def outliers(self, rows: Sequence[Row]) -> np.ndarray:
        if self.outlier_column is None:
            outliers = [self.outlier_label in labels_of(row) for row in rows]
        else:
            outliers = [_truth(row, self.outlier_column, number) for number, row in enumerate(rows, 1)]
        if len(set(outliers)) < 2:
            mark = brief(self.outlier_label or self.outlier_column)
            raise SSLREError(f"{mark} marks {sum(outliers)} of {len(rows)} scored rows; a study needs both kinds")
        return np.array(outliers)


def run_study(
    train: Sequence[Row], test: Sequence[Row] | None, plan: StudyPlan, output: StrPath, overwrite: bool = False
) -> dict[str, Any]:
    """Fit on `train`, score `test` (or `train`), and write study.json, study.md and roc.png.

    Vectors and finished runs stay in the folder's `cache`, where any later study of the same rows finds them.
    """
    for module in ("pyod", "statsmodels", "matplotlib"):
        import_extra(module, "anomaly")  # now, rather than after an hour
    pairs = plan.pairs()
    outliers = plan.outliers(train if test is None else test)
    fitted = sample_to_fit(len(train), plan.fit_rows)
    rows = [*train, *(test or ())]
    was_stopped = [entry.name for entry in Path(output).glob("*")] == ["cache"]
    with claim_folder(output, overwrite or was_stopped) as folder:
        runs = Runs(rows, fitted, np.arange(len(rows) - len(outliers), len(rows)), outliers, folder / "cache")

        aucs = runs.aucs(pairs, plan.replications, "All pairs")
        best = runs.aucs(ranked(aucs)[:BEST], plan.final_replications, "Best pairs")
        study = {
            "format_version": FORMAT_VERSION,
            "plan": asdict(plan),
            "fitted_rows": len(fitted),
            "scored_rows": len(outliers),
            "outliers": int(outliers.sum()),
            "all_pairs": described({str(pair): values for pair, values in aucs.items()}),
            "best_pairs": compare_pairs(best),
            "inputs": compare_inputs(runs, ranked(aucs), plan.replications),
            "real_rows": compare_real_rows(aucs),
        }
        with atomic_path(folder / "roc.png") as draft:
            plot_roc({str(pair): runs.scores(pair, 0) for pair in ranked(best)}, outliers, draft)
        for name, text in [("study.md", format_study(study)), ("study.json", json.dumps(study, indent=1))]:
            with atomic_path(folder / name) as draft:
                draft.write_text(text + "\n", encoding="utf-8")
        return study


def _truth(row: Row, column: str, number: int) -> bool:
    value = _TRUTH.get(str(row.get(column)).strip().lower().removesuffix(".0"))
    if value is None:
        raise SSLREError(
            f"scored row {number}: field {brief(column)}: expected true or false, not {brief(row.get(column))}"
        )
    return value
