"""From a file to predictions, scores or triples: what `hf-sslre predict`, `evaluate` and `extract` do."""

import json
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from accelerate import PartialState

from hf_sslre.data.reading import read_rows
from hf_sslre.data.rows import Row
from hf_sslre.data.writing import open_output, write_rows
from hf_sslre.distributed import broadcast_result, rank_and_size
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath, claim_file
from hf_sslre.inference.predictor import Predictor, UnlabelledRowError
from hf_sslre.inference.triple_files import write_triples
from hf_sslre.inference.triples import extract_triples
from hf_sslre.launch import is_first
from hf_sslre.metrics.tables import format_scores


@contextmanager
def launched_predictor(model: StrPath, **options: Any) -> Iterator[Predictor]:
    """A predictor that shares its work with the other processes of `torchrun` or `accelerate launch`."""
    predictor = Predictor(model, progress=is_first(), shared=True, **options)
    with ExitStack() as stack:
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            stack.callback(PartialState(cpu=predictor.model.device.type == "cpu").destroy_process_group)
        yield predictor


def predict_file(
    predictor: Predictor,
    file: StrPath,
    output: StrPath | None,
    *,
    overwrite: bool,
    threshold: float | None,
    reading: Mapping[str, Any],
) -> None:
    _claim([output], overwrite)
    predictions = predictor.predict(_rows(file, reading), threshold)
    _written_by_first(predictions, partial(write_rows, path=output, overwrite=overwrite))


def extract_file(
    predictor: Predictor, file: StrPath, output: StrPath | None, *, overwrite: bool, as_csv: bool, **options: Any
) -> None:
    """`options` are those of `extract_triples`."""
    _claim([output], overwrite)
    triples = extract_triples(predictor, Path(file), **options)
    _written_by_first(triples, partial(write_triples, path=output, overwrite=overwrite, as_csv=as_csv))


def evaluate_file(
    predictor: Predictor,
    file: StrPath,
    output: StrPath | None,
    *,
    overwrite: bool,
    threshold: float | None,
    reading: Mapping[str, Any],
    bag_pooling: str,
    curve_file: StrPath | None,
    as_json: bool,
) -> None:
    _claim([output, curve_file], overwrite)
    try:
        scores = predictor.evaluate(_rows(file, reading), threshold, bag_pooling, curve=curve_file is not None)
    except UnlabelledRowError as error:
        raise SSLREError(f"{file}: {error}") from None
    if rank_and_size()[0] > 0:
        return
    if curve_file is not None:
        curve = scores["bag"].pop("curve")
        lines = [curve, *zip(*curve.values(), strict=True)]
        _write("\n".join(",".join(map(str, line)) for line in lines), curve_file, overwrite)
    _write(json.dumps(scores, ensure_ascii=False) if as_json else _table(scores), output, overwrite)


def _written_by_first(results: Iterator[Any], write: Callable[[Iterator[Any]], object]) -> None:
    """The other processes must draw the results too, since they share the work behind each."""
    if rank_and_size()[0] == 0:
        write(results)
    else:
        deque(results, maxlen=0)


def _table(scores: dict[str, Any]) -> str:
    threshold = scores["threshold"]
    rule = "its best-scoring label" if threshold is None else f"its best relation from a threshold of {threshold:.3f}"
    return f"{format_scores(scores)}\nEach row was given {rule}."


def _rows(file: StrPath, reading: Mapping[str, Any]) -> Iterator[Row]:
    """Opens the file only when a row is asked for, which the first process alone does."""
    yield from read_rows(file, **reading)


def _claim(files: list[StrPath | None], overwrite: bool) -> None:
    broadcast_result(lambda: [claim_file(file, overwrite) for file in files if file not in (None, "-")])


def _write(text: str, file: StrPath | None, overwrite: bool) -> None:
    with open_output(file, overwrite) as stream:
        stream.write(f"{text}\n".encode(errors="backslashreplace"))
