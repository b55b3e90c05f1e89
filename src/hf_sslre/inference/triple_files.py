"""Write triples as JSON lines or CSV."""

import codecs
import csv
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from hf_sslre.data.writing import open_output, write_rows
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath
from hf_sslre.inference.triples import Triple

_COLUMNS = (
    *("head", "relation", "tail", "score", "head_id", "tail_id", "head_type", "tail_type", "document"),
    *("sentence", "sentence_score", "start", "end", "head_start", "head_end", "tail_start", "tail_end"),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def triple_writer(path: StrPath | None, overwrite: bool, as_csv: bool) -> Callable[[Iterable[Triple]], object]:
    """The extension chooses the format. An unknown one is refused now, before the work."""
    extension = Path(str(path or "").lower().removesuffix(".gz")).suffix
    writers = {".csv": _write_csv} if as_csv else _WRITERS
    if extension in ("", ".txt", ".out"):  # These promise no format.
        extension = next(iter(writers))
    if extension not in writers:
        raise SSLREError(f"{path}: the extension chooses the format of the triples, so use {', '.join(writers)}")
    return partial(writers[extension], path=path, overwrite=overwrite)


def _write_csv(triples: Iterable[Triple], path: StrPath | None, overwrite: bool) -> None:
    """A line for each supporting sentence."""
    with open_output(path, overwrite) as stream:
        writer = csv.writer(codecs.getwriter("utf-8")(stream, "backslashreplace"))
        writer.writerow(_COLUMNS)
        writer.writerows(map(_as_text, line) for triple in triples for line in _lines(triple))


def _lines(triple: Triple) -> Iterator[list[Any]]:
    head, tail = triple["head"], triple["tail"]
    details = [entity.get(key) for key in ("id", "type") for entity in (head, tail)]
    for support in triple["sentences"]:
        sentence = [support.get(key) for key in ("document", "text", "score", "start", "end")]
        places = [*support["head"], *support["tail"]]
        yield [head["name"], triple["relation"], tail["name"], triple["score"], *details, *sentence, *places]


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run such text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


_WRITERS: dict[str, Callable] = {".jsonl": write_rows, ".ndjson": write_rows, ".json": write_rows, ".csv": _write_csv}
