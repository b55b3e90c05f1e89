"""Rows as a `datasets.Dataset`."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Dataset, DatasetDict, DatasetInfo, Features
from datasets.fingerprint import generate_random_fingerprint

from hf_sslre.data.reading import ReadingOptions, read_rows
from hf_sslre.data.reading.builder import load_hub_set, load_standard_set
from hf_sslre.data.reading.catalog import hub_set, standard_set
from hf_sslre.data.rows import LabelOrder, declared_labels
from hf_sslre.data.tables import split_tables
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath


def load_relations(
    path_or_name: StrPath | Iterable[Any], split: str | None = None, **options: Any
) -> Dataset | DatasetDict:
    """Load relation data in any known format as checked rows.

    Args:
        path_or_name: A file, a `Dataset`, a `DataFrame` or a list of dicts, which gives a `Dataset`. Or a standard set
            ("nyt10", "nyt10m", "wiki20m", "semeval"), a data set on the Hub ("owner/name") or in a folder, or a mapping
            from split to file, which gives a `DatasetDict`.
        split: Return only this split of the latter.
        **options: `format`, `columns`, `offsets`, `encoding`, `sheet`, `subset`, `add_negatives`, `negative_label`,
            `skip_invalid` and `invalid_folder`.

    Files are read anew on every call, into an Arrow table in memory. Standard sets are cached on disk.
    """
    if named := standard_set(path_or_name, split):
        splits = load_standard_set(named[0], ReadingOptions(**options))
        return splits[named[1]] if named[1] else splits
    if named := hub_set(path_or_name):
        split = named[1] or split
        path_or_name = load_hub_set(named[0], split, options.get("subset"))
    sources = path_or_name if isinstance(path_or_name, Mapping) else {"train": path_or_name}
    if split is not None:
        if split not in sources:
            raise SSLREError(f"there is no split {split!r}, only {', '.join(sources)}")
        sources = {split: sources[split]}
    tables = split_tables({name: read_rows(source, **options) for name, source in sources.items()})
    order = None if "relation" in options.get("columns", ()) else _declared(next(iter(sources.values())))
    loaded = {name: _dataset(table, order) for name, table in tables.items()}
    return DatasetDict(loaded) if isinstance(path_or_name, Mapping) and split is None else loaded[split or "train"]


def _declared(source: Any) -> list[str] | None:
    if isinstance(source, str | os.PathLike) and Path(source).is_file():
        with suppress(pa.ArrowException):  # Not Parquet.
            source = DatasetInfo(features=Features.from_arrow_schema(pq.read_schema(source)))
    return declared_labels(source)


def _dataset(table: pa.Table, label_order: list[str] | None) -> Dataset:
    features = Features.from_arrow_schema(table.schema)
    if label_order:
        getattr(features["relation"], "feature", features["relation"]).id = LabelOrder(json.dumps(label_order))
    # The default fingerprint would serialise a second copy of the table.
    return Dataset(table, DatasetInfo(features=features), fingerprint=generate_random_fingerprint())
