"""Compare representations and detectors on rows whose outliers are known."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score
from tqdm.auto import tqdm

from hf_sslre.audit.anomaly import choices
from hf_sslre.audit.anomaly.choices import Representation, check_choice, shown_name
from hf_sslre.audit.anomaly.detectors import outlier_scores
from hf_sslre.audit.anomaly.representations import Representer, cached_array, sample_to_fit
from hf_sslre.audit.anomaly.significance import compare_means, compare_ranks, describe
from hf_sslre.audit.anomaly.study_output import format_study, plot_roc
from hf_sslre.audit.folder import claim_results, writing_results
from hf_sslre.data.rows import Row, brief, labels_of, mention_key
from hf_sslre.digests import digest, model_identity
from hf_sslre.errors import SSLREError, import_extra
from hf_sslre.files import StrPath

METHOD_VERSION = 1  # Part of every run's cache key. Raise it when a representation or a detector changes.
BEST = 10
_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


class Pair(NamedTuple):
    representation: Representation
    detector: str

    def seed_of(self, replication: int) -> int:
        """A pair with no randomness is run once."""
        return replication if self.representation.is_learned or self.detector in choices.RANDOM_DETECTORS else 0

    def __str__(self) -> str:
        return f"{self.representation} + {self.detector}"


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
        if len(set(map(shown_name, self.encoders))) < len(set(self.encoders)):
            raise SSLREError("two encoders' folders have the same name, which the results show: give relative paths")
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
    was_stopped = [entry.name for entry in Path(output).glob("*")] == ["cache"]
    with claim_results(output, overwrite or was_stopped, "study.json", ["study.md", "roc.png"]) as folder:
        runs = Runs([*train, *(test or ())], fitted, outliers, folder / "cache")
        aucs = runs.aucs(pairs, plan.replications, "All pairs")
        best = runs.aucs(list(aucs)[:BEST], plan.final_replications, "Best pairs")
        real_rows: dict[str, list[float]] = {}  # Pooled over encoders and detectors.
        for pair in pairs:
            if pair.representation.kind in choices.ADVERSARIAL:
                real_rows.setdefault(pair.representation.kind, []).extend(aucs[pair])
        study = {
            "plan": asdict(plan) | {"encoders": list(map(shown_name, plan.encoders))},
            "fitted_rows": len(fitted),
            "scored_rows": len(outliers),
            "outliers": int(outliers.sum()),
            "all_pairs": describe(aucs),
            "best_pairs": {"groups": describe(best), "anova": compare_means(best)},
            "inputs": _compare_inputs(runs, list(aucs), plan.replications),
            "real_rows": {"groups": describe(real_rows), "anova": compare_means(real_rows)} if real_rows else None,
        }
        with writing_results(folder, "study.json", study) as staging:
            plot_roc({str(pair): runs.scores(pair, 0) for pair in best}, outliers, staging / "roc.png")
            (staging / "study.md").write_text(format_study(study) + "\n", encoding="utf-8")
        return study


class Runs:
    """Runs of a representation with a detector. Each is saved as it ends, so a stopped study loses little."""

    def __init__(self, rows: Sequence[Row], fitted: np.ndarray, outliers: np.ndarray, cache_dir: Path) -> None:
        """The last rows are scored, and `outliers` marks some of those. Nothing that is fitted sees it."""
        self.fitted, self.outliers, self.cache_dir = fitted, outliers, cache_dir
        self.scored = np.arange(len(rows) - len(outliers), len(rows))
        self._features = lru_cache(1)(Representer(rows, fitted, cache_dir).features)
        labelled = [(mention_key(row), labels_of(row)) for row in rows]
        self._data = digest([labelled, fitted.tolist(), self.scored.tolist()])

    def aucs(self, pairs: Sequence[Pair], replications: int, title: str) -> dict[Pair, list[float]]:
        """Each pair's ROC-AUC in each replication, best pair first."""
        runs = dict.fromkeys((pair, pair.seed_of(number)) for pair in pairs for number in range(replications))
        # Runs that share their features follow one another.
        order = sorted(runs, key=lambda run: (run[0].representation.encoder, repr(run[0].representation), run[1]))
        auc = {run: float(roc_auc_score(self.outliers, self.scores(*run))) for run in tqdm(order, title, unit="run")}
        aucs = {pair: [auc[pair, pair.seed_of(number)] for number in range(replications)] for pair in pairs}
        return dict(sorted(aucs.items(), key=lambda item: -fmean(item[1])))

    def scores(self, pair: Pair, seed: int) -> np.ndarray:
        representation, detector = pair
        key = [METHOD_VERSION, self._data, representation.kind, detector, seed]
        key += [] if representation.kind in choices.TERMS else [model_identity(representation.encoder)]
        key += [representation.input, representation.epochs] if representation.is_learned else []

        def run() -> np.ndarray:
            features = self._features(representation, seed if representation.is_learned else 0)
            return outlier_scores(detector, features, self.fitted, self.scored, seed)

        return cached_array(self.cache_dir / f"run-{digest(key)}.npy", run)


def _compare_inputs(runs: Runs, pairs: Sequence[Pair], replications: int) -> dict[str, Any] | None:
    """The original input against the improved one, for the first ten autoencoder pairs."""
    learned = [pair for pair in pairs if pair.representation.is_learned][:BEST]
    if not learned:
        return None
    variants = {
        f"{pair}, {name}": Pair(replace(pair.representation, input=name), pair.detector)
        for pair in learned
        for name in choices.INPUTS
    }
    aucs = runs.aucs(list(variants.values()), replications, "Inputs")
    groups = {name: aucs[variant] for name, variant in variants.items()}
    means = {str(pair): {name: fmean(groups[f"{pair}, {name}"]) for name in choices.INPUTS} for pair in learned}
    return {"means": means, "groups": describe(groups), "friedman": compare_ranks(groups)}


def _truth(row: Row, column: str, number: int) -> bool:
    if (value := _TRUTH.get(str(row.get(column)).strip().lower().removesuffix(".0"))) is None:
        problem = f"expected true or false, not {brief(row.get(column))}"
        raise SSLREError(f"scored row {number}: field {brief(column)}: {problem}")
    return value
