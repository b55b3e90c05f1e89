"""From a file to predictions, scores or triples: what `hf-sslre predict`, `evaluate` and `extract` do.

Extraction is imported only where it is used: it needs PyTorch, and an export predicts without that.
"""

import json
import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from hf_sslre.data.reading import read_rows
from hf_sslre.data.rows import Row
from hf_sslre.data.writing import open_output, write_rows
from hf_sslre.distributed import broadcast_result, rank_and_size
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath, claim_file
from hf_sslre.inference.predictor import Predictor, UnlabelledRowError
from hf_sslre.launch import is_first, is_one_of_several
from hf_sslre.metrics.tables import format_scores, format_table

logger = logging.getLogger(__name__)


def launched_predictor(model: StrPath, **options: Any) -> Predictor:
    """A predictor that shares its work with the other processes of `torchrun` or `accelerate launch`."""
    predictor = Predictor(model, progress=is_first(), shared=True, **options)
    if is_one_of_several():
        from accelerate import PartialState

        PartialState(cpu=bool(predictor.export) or predictor.model.device.type == "cpu")  # Starts the process group.
    return predictor


def predict_file(
    predictor: Predictor, file: StrPath, output: StrPath | None, overwrite: bool, reading: Mapping, **options: Any
) -> None:
    _claim([output], overwrite)
    _write_once(
        predictor.predict(_rows(file, reading), **options), partial(write_rows, path=output, overwrite=overwrite)
    )


def extract_file(
    predictor: Predictor, file: StrPath, output: StrPath | None, overwrite: bool, as_csv: bool, **options: Any
) -> None:
    from hf_sslre.inference.triple_files import triple_writer
    from hf_sslre.inference.triples import extract_triples

    write = broadcast_result(lambda: triple_writer(output, overwrite, as_csv))
    counter = count()
    triples = zip(extract_triples(predictor, Path(file), **options), counter, strict=False)
    _write_once((triple for triple, _ in triples), write)
    if is_first():
        logger.info("Triples found: %s.", f"{next(counter):,}")


def evaluate_file(
    predictor: Predictor,
    file: StrPath,
    output: StrPath | None,
    overwrite: bool,
    reading: Mapping,
    curve_file: StrPath | None,
    as_json: bool,
    **options: Any,
) -> None:
    _claim([output, curve_file], overwrite)
    with _naming(file):
        scores = predictor.evaluate(_rows(file, reading), curve=curve_file is not None, **options)
    if curve_file is not None:
        curve = scores["bag"].pop("curve")
        lines = [curve, *zip(*curve.values(), strict=True)]
        _write_text("\n".join(",".join(map(str, line)) for line in lines), curve_file, overwrite)
    threshold = scores["threshold"]
    rule = "its best-scoring label" if threshold is None else f"its best relation from a threshold of {threshold:.3f}"
    table = f"{format_scores(scores)}\nEach row was given {rule}."
    _write_text(json.dumps(scores, ensure_ascii=False) if as_json else table, output, overwrite)


def evaluate_end_to_end(
    predictor: Predictor,
    file: StrPath,
    output: StrPath | None,
    overwrite: bool,
    reading: Mapping,
    as_json: bool,
    **options: Any,
) -> None:
    from hf_sslre.inference.triples import evaluate_triples

    _claim([output], overwrite)
    with _naming(file):
        scores = evaluate_triples(predictor, _rows(file, reading), **options)
    keys, relations = ("precision", "recall", "f1"), scores["per_relation"]
    micro = {key: scores[f"micro_{key}"] for key in keys} | {
        "support": sum(one["support"] for one in relations.values())
    }
    entries = [*relations.items(), ("all triples", micro), ("entities", scores["entities"])]
    lines = [[name, *(f"{100 * entry[key]:.1f}" for key in keys), str(entry["support"])] for name, entry in entries]
    table = format_table([["end to end", "precision", "recall", "F1", "support"], *lines])
    _write_text(json.dumps(scores, ensure_ascii=False) if as_json else table, output, overwrite)


@contextmanager
def _naming(file: StrPath) -> Iterator[None]:
    try:
        yield
    except UnlabelledRowError as error:
        raise SSLREError(f"{file}: {error}") from None


def _rows(file: StrPath, reading: Mapping) -> Iterator[Row]:
    """Opens the file only when a row is asked for, which the first process alone does."""
    yield from read_rows(file, **reading)


def _claim(files: list[StrPath | None], overwrite: bool) -> None:
    broadcast_result(lambda: [claim_file(file, overwrite) for file in files if file not in (None, "-")])


def _write_once(results: Iterator[Any], write: Callable[[Iterator[Any]], object]) -> None:
    """The other processes must consume the results too, since they share the work behind each."""
    write(results) if rank_and_size()[0] == 0 else deque(results, maxlen=0)


def _write_text(text: str, file: StrPath | None, overwrite: bool) -> None:
    if rank_and_size()[0] == 0:
        with open_output(file, overwrite) as stream:
            stream.write(f"{text}\n".encode(errors="backslashreplace"))
