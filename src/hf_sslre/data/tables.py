"""Gather rows into an Arrow table whose column types fit every row, not just the first ones."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, islice
from typing import Any

import pyarrow as pa

from hf_sslre.data.rows import Row, labels_of
from hf_sslre.data.writing import to_json

_BATCH_ROWS = 5_000
_NO_COMMON_TYPE = (pa.ArrowException, OverflowError, UnicodeError, TypeError)


def split_tables(splits: Mapping[str, Iterable[Row]]) -> dict[str, pa.Table]:
    """One table a split, all with the same column types."""
    sizes = dict.fromkeys(splits, 0)

    def counted() -> Iterator[Row]:
        for split, rows in splits.items():
            for row in rows:
                sizes[split] += 1
                yield row

    table = _table(counted())
    starts = accumulate(sizes.values(), initial=0)
    return {split: table.slice(start, size) for (split, size), start in zip(sizes.items(), starts, strict=False)}


def _table(rows: Iterable[Row]) -> pa.Table:
    """`relation` holds strings, or lists if some row has several labels. A column of mixed types holds JSON."""
    columns: dict[str, list[pa.Array]] = {"text": [], "h": [], "t": [], "relation": []}
    done = 0
    several_labels = False
    stream = iter(rows)
    while batch := list(islice(stream, _BATCH_ROWS)):
        for name in dict.fromkeys(name for row in batch for name in row):
            if name not in columns:
                columns[name] = [pa.nulls(done)]
        labels = [labels_of(row) or None for row in batch]
        several_labels = several_labels or any(len(given) > 1 for given in labels if given)
        for name, chunks in columns.items():
            if name == "relation":
                chunks.append(pa.array(labels, pa.list_(pa.string())))
            else:
                chunks.append(_chunk([row.get(name) for row in batch]))
        done += len(batch)
    if not several_labels:
        columns["relation"] = [_first_labels(chunk) for chunk in columns["relation"]]
    return pa.table({name: _column(chunks) for name, chunks in columns.items()})


def _first_labels(chunk: pa.Array) -> pa.Array:
    return pa.array([labels and labels[0] for labels in chunk.to_pylist()], pa.string())


def _chunk(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except _NO_COMMON_TYPE:
        return _json_chunk(values)


def _json_chunk(values: list[Any]) -> pa.Array:
    texts = [None if value is None else json.dumps(json.loads(to_json(value), parse_int=_integer)) for value in values]
    return pa.array(texts, pa.string()).cast(pa.json_())


def _integer(digits: str) -> int | str:
    """`datasets` cannot decode more than 64 bits, so a longer number keeps its digits as text."""
    return int(digits) if abs(int(digits)) < 2**63 else digits


def _column(chunks: list[pa.Array]) -> pa.ChunkedArray:
    try:
        return pa.concat_tables([pa.table({"_": chunk}) for chunk in chunks], promote_options="permissive")["_"]
    except _NO_COMMON_TYPE:
        return pa.chunked_array(
            [chunk if chunk.type == pa.json_() else _json_chunk(chunk.to_pylist()) for chunk in chunks], pa.json_()
        )
