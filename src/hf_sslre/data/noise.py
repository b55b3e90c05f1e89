"""Inject label noise, for experiments."""

import logging
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hf_sslre.data.reading.sources import load_object
from hf_sslre.data.rows import Row, brief, checked_rows, labels_of
from hf_sslre.data.writing import Spool
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath

logger = logging.getLogger(__name__)

NOISE_KINDS = ("uniform", "class")
# From each true label to the weights of the wrong labels that it can become.
Confusions = Mapping[str, Mapping[str, float]]


def corrupt_labels(
    rows: Iterable[Mapping[str, Any]],
    rate: float,
    kind: str = "uniform",
    confusions: StrPath | Confusions | None = None,
    seed: int = 0,
) -> Iterator[Row]:
    """Give a share `rate` of the labelled rows a wrong label, and add `true_relation` and `is_noise` to each.

    The wrong label is any other ("uniform"), or always the same one for a given true label ("class"). `confusions`
    replaces both; rows whose label it leaves out do not change, and do not count towards the rate.
    """
    if not 0 <= rate <= 1:
        raise SSLREError(f"the noise rate must lie between 0 and 1, not {rate}")
    if kind not in NOISE_KINDS:
        raise SSLREError(f"the kind of noise is {kind!r}; choose from {', '.join(NOISE_KINDS)}")
    rng = random.Random(seed)
    with Spool() as spool:
        label_sets = Counter(tuple(labels_of(row)) for row in map(spool.add, checked_rows(rows)))
        labels = sorted({label for given in label_sets for label in given})
        if len(labels) < 2:
            raise SSLREError(f"noise needs at least two labels, and the rows have {brief(labels)}")
        weights = _usual_confusions(labels, kind, rng) if confusions is None else _checked(confusions, labels)
        choices = {given: _wrong_labels(given, weights) for given in label_sets}
        waiting = sum(count for given, count in label_sets.items() if choices[given])
        wanted = round(rate * waiting)
        logger.info("Changing the label of %s of %s rows", f"{wanted:,}", f"{label_sets.total():,}")
        for row in spool:
            wrong = choices[tuple(labels_of(row))]
            # Selection sampling: exactly the wanted number of rows, each as likely as any other.
            chosen = bool(wrong) and rng.random() * waiting < wanted
            waiting, wanted = waiting - bool(wrong), wanted - chosen
            yield _marked(row, rng.choices(list(wrong), list(wrong.values()))[0] if chosen else None)


def _usual_confusions(labels: list[str], kind: str, rng: random.Random) -> Confusions:
    if kind == "uniform":
        return dict.fromkeys(labels, dict.fromkeys(labels, 1.0))
    ring = rng.sample(labels, len(labels))
    return {label: {ring[index - 1]: 1.0} for index, label in enumerate(ring)}


def _wrong_labels(given: tuple[str, ...], confusions: Confusions) -> dict[str, float]:
    weights = confusions.get(given[0], {}) if given else {}
    return {label: weight for label, weight in weights.items() if weight > 0 and label not in given}


def _marked(row: Row, wrong_label: str | None) -> Row:
    if not labels_of(row):
        return row
    if row.get("true_relation") is None:  # Otherwise an earlier round of noise has recorded the truth.
        row["true_relation"] = row["relation"]
    if wrong_label is not None:
        row["relation"] = wrong_label
    return row | {"is_noise": row["relation"] != row["true_relation"]}


def _checked(source: StrPath | Confusions, labels: list[str]) -> Confusions:
    origin, confusions = ("confusions", source) if isinstance(source, Mapping) else (source, load_object(source))
    for label, weights in confusions.items():
        if not isinstance(weights, Mapping) or not all(map(_is_weight, weights.values())):
            raise SSLREError(f'{origin}: field {brief(label)}: expected weights such as {{"other_label": 1}}')
        if unknown := [name for name in (label, *weights) if name not in labels]:
            raise SSLREError(f"{origin}: {brief(unknown[0])} is not among the labels {brief(labels)}")
    return confusions


def _is_weight(value: Any) -> bool:
    return isinstance(value, int | float) and 0 <= value < 1e100
