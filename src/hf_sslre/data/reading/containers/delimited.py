"""CSV, TSV and their relatives."""

import csv
import io
from contextlib import suppress
from itertools import islice
from statistics import median_low
from typing import Any

from hf_sslre.data.reading.containers.grid import HEADER_SEARCH_ROWS, Grid, find_header, grid_records
from hf_sslre.data.reading.containers.record import HeaderTest, Records
from hf_sslre.data.reading.sources import Source
from hf_sslre.errors import SSLREError

_DELIMITERS = "\t,;|"


def delimited_records(source: Source, is_header: HeaderTest) -> Records:
    return grid_records(_grid(source, _dialect(source, is_header)), is_header)


def _grid(source: Source, dialect: dict[str, Any]) -> Grid:
    reader = csv.reader(source.lines(newline=""), strict=True, **dialect)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise SSLREError(f"line {line}: a quote is unmatched or a cell is too long ({error})") from None


def _dialect(source: Source, is_header: HeaderTest) -> dict[str, Any]:
    """The separator that reveals the widest header; without one, a tab, or else what splits rows most evenly."""
    tops = {delimiter: _top(source.head, delimiter) for delimiter in _DELIMITERS}
    headers = {
        delimiter: top[index] for delimiter, top in tops.items() if (index := find_header(top, is_header)) is not None
    }
    if headers:
        delimiter = max(headers, key=lambda delimiter: len(headers[delimiter]))
    else:
        delimiter = max(tops, key=lambda delimiter: _evenness(tops[delimiter], delimiter))
    if delimiter == "\t" and not _quotes_enclose_cells(source):
        return {"delimiter": delimiter, "quoting": csv.QUOTE_NONE}
    # Offsets count a text's leading spaces, so these are padding only if the first row has them too.
    first = headers.get(delimiter) or next(iter(tops[delimiter]), [])
    return {"delimiter": delimiter, "skipinitialspace": any(cell.startswith(" ") for cell in first[1:])}


def _top(head: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        filled = (cells for cells in csv.reader(io.StringIO(head), delimiter=delimiter) if "".join(cells).strip())
        rows.extend(islice(filled, HEADER_SEARCH_ROWS))
    return rows


def _evenness(top: list[list[str]], delimiter: str) -> float:
    widths = [len(cells) for cells in top]
    if not widths or (usual := median_low(widths)) == 1:
        return 0
    return 2 if delimiter == "\t" else widths.count(usual) / len(widths)


def _quotes_enclose_cells(source: Source) -> bool:
    """Spreadsheets quote the cells of a TSV file. Scripts do not, and then a sentence may open with a quotation."""
    try:
        grid = _grid(source, {"delimiter": "\t"})
        return not any("\t" in cell and "\n" in cell for _, cells in grid for cell in cells)
    except SSLREError:
        return False
