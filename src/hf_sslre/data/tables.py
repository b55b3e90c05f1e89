"""Rows as tables whose columns fit every row, not just the first ones: in Arrow, and in files for spreadsheets."""

import codecs
import csv
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, chain, islice
from typing import Any, BinaryIO

import pyarrow as pa

from hf_sslre.data.rows import FORMULA, FieldError, Row, labels_of
from hf_sslre.data.writing import Spool, to_json
from hf_sslre.errors import SSLREError

_BATCH_ROWS = 5_000
_NO_COMMON_TYPE = (pa.ArrowException, OverflowError, UnicodeError, TypeError)
_SIDE_COLUMNS = {"h": "head", "t": "tail"}
_EXCEL_ROWS, _EXCEL_CHARACTERS = 1_048_576, 32_767
_NOT_IN_XML = re.compile(r"[\0-\x08\x0b-\x1f]")


def write_table(rows: Iterable[Mapping[str, Any]], stream: BinaryIO, suffix: str) -> int:
    """Write Parquet, or a row of cells for each row, which `read_rows` reads back. Returns the row count."""
    if suffix == ".parquet":
        import pyarrow.parquet as pq

        table = _table(map(dict, rows))
        empty = [name for name in _SIDE_COLUMNS if table[name].null_count == len(table)]
        pq.write_table(table.drop_columns(empty), stream)
        return len(table)
    names: dict[str, None] = {}
    count = 0
    with Spool() as spool:
        for row in rows:
            names |= dict.fromkeys(spool.add(_flat(row)))
            count += 1
        grid = chain([list(names)], ([_cell(row.get(name)) for name in names] for row in spool))
        if suffix == ".xlsx":
            if count >= _EXCEL_ROWS:
                raise SSLREError(f"a sheet cannot hold {count:,} rows: name a .csv file")
            _write_workbook(grid, list(names), count, stream)
        else:
            # Excel takes a file without a byte-order mark for the local code page.
            text = codecs.getwriter("utf-8-sig")(stream, "backslashreplace")
            writer = csv.writer(text, delimiter="," if suffix == ".csv" else "\t")
            writer.writerows([f"'{c}" if type(c) is str and FORMULA.match(c) else c for c in cells] for cells in grid)
    return count


def _flat(row: Mapping[str, Any]) -> dict[str, Any]:
    if not all(isinstance(row.get(side), Mapping) and "pos" in row[side] for side in _SIDE_COLUMNS):
        return dict(row)
    flat = {"text": row["text"]}
    for side, name in _SIDE_COLUMNS.items():
        start, end = row[side]["pos"]
        flat |= {name: row["text"][start:end], f"{name}_start": start, f"{name}_end": end}
        flat |= {f"{name}_{key}": value for key, value in row[side].items() if key not in ("name", "pos")}
    flat["relation"] = row.get("relation")
    others = ((name, value) for name, value in row.items() if name not in ("text", "h", "t", "relation"))
    return flat | {f"original_{name}" if name in flat else name: value for name, value in others}


def _cell(value: Any) -> Any:
    """A spreadsheet's numbers are finite, and keep 15 digits."""
    is_odd_number = abs(value) >= 10**15 if type(value) is int else type(value) is float and not math.isfinite(value)
    return to_json(value) if is_odd_number or isinstance(value, list | dict) else value


def _write_workbook(grid: Iterable[list[Any]], names: list[str], count: int, stream: BinaryIO) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("rows")
    # Without its size, a reader has to go through the sheet twice.
    sheet.calculate_dimension = lambda: f"A1:{openpyxl.utils.get_column_letter(len(names) or 1)}{count + 1}"
    try:
        for number, cells in enumerate(grid):
            for index, value in enumerate(cells):
                if isinstance(value, str):
                    value = _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
                    if len(value) > _EXCEL_CHARACTERS:  # openpyxl would cut it short.
                        fault = FieldError(names[index], "is too long for a cell of a workbook: name a .csv file")
                        raise SSLREError(f"row {number}: {fault}")
                    cells[index] = WriteOnlyCell(sheet, value.encode(errors="backslashreplace").decode())
                    cells[index].data_type = "s"  # Not a formula, whatever it starts with.
            sheet.append(cells)
    finally:
        book.save(stream)  # Also clears openpyxl's temporary file.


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
