"""Evidence from how unusual a row is, whatever its label."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from hf_sslre.audit.anomaly.choices import DEFAULT_ENCODER, FIT_ROWS, LabelFree, Representation
from hf_sslre.audit.anomaly.detectors import outlier_scores
from hf_sslre.audit.anomaly.representations import Representer, sample_to_fit
from hf_sslre.audit.summary import NO_LABEL
from hf_sslre.data.rows import Row, find_negative_label, labels_of, mention_key
from hf_sslre.distributed import all_reduce
from hf_sslre.errors import import_extra
from hf_sslre.selection.evidence import Evidence
from hf_sslre.selection.neighbours import nearest

NEIGHBOURS = 5
VECTOR_WIDTH = 128


def judge_rows(
    rows: Sequence[Row], settings: LabelFree, encoder: str | None, negative_label: str | None, seed: int
) -> Evidence:
    """A row's score is the share of rows that are less anomalous. Copies of a row count once."""
    import_extra("pyod", "anomaly")  # before the slow part
    entries = [(index, label) for index, row in enumerate(rows) for label in labels_of(row) or [NO_LABEL]]
    ids = {label: index for index, label in enumerate(sorted({label for _, label in entries}))}
    negative_label = find_negative_label(ids, negative_label)
    mentions: dict[tuple, int] = {}
    mention = np.array([mentions.setdefault(mention_key(rows[index]), len(mentions)) for index, _ in entries])
    first_entry = np.unique(mention, return_index=True)[1]

    fitted = sample_to_fit(len(mentions), FIT_ROWS)
    representer = Representer([rows[entries[entry][0]] for entry in first_entry], fitted, settings.cache_dir)
    representation = Representation(settings.representation, encoder or DEFAULT_ENCODER, settings.input)
    features = representer.features(representation, seed)
    scores = outlier_scores(settings.detector, features, fitted, np.arange(len(mentions)), seed)
    noise_score = ((rankdata(scores, method="min") - 1) / len(scores))[mention]

    directions = randomized_svd(features[fitted], VECTOR_WIDTH, n_iter=2, random_state=0)[2]
    vectors = normalize(features @ directions.T).astype(np.float32)
    neighbours = np.zeros((len(vectors), NEIGHBOURS), dtype=np.int64)
    for chunk, _, found in nearest(vectors, NEIGHBOURS):
        neighbours[chunk] = np.where(found < 0, -1, first_entry[found])
    given = np.array([ids[label] for _, label in entries])
    noise_score[[bool(rows[index].get("checked")) for index, _ in entries]] = 0
    return Evidence(
        labels=list(ids),
        negative_label=negative_label,
        row=np.array([index for index, _ in entries]),
        given=given,
        noise_score=noise_score,
        flagged=noise_score >= 1 - settings.flag_share,
        suggested=given,
        target=given,
        neighbours=all_reduce(neighbours)[mention],
        vectors=vectors[mention],
        too_small=[],
    )
