"""Excel workbooks."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from hf_sslre.data.reading.containers.grid import HEADER_SEARCH_ROWS, Grid, find_header, grid_records
from hf_sslre.data.reading.containers.record import HeaderTest, Records, library_faults
from hf_sslre.data.reading.sources import Source
from hf_sslre.data.rows import brief
from hf_sslre.errors import SSLREError


def excel_records(source: Source, is_header: HeaderTest, sheet: str | None) -> Records:
    with library_faults("an .xlsx workbook"), _workbook(source) as workbook:
        sheets = {found.title: found for found in workbook.worksheets}
        if sheet is not None and sheet not in sheets:
            raise SSLREError(f"has no sheet {brief(sheet)}, only {brief(list(sheets))}")
        chosen = [sheet] if sheet else [name for name in sheets if _has_header(sheets[name], is_header)]
        if len(chosen) > 1:
            raise SSLREError(f"the sheets {brief(chosen)} all hold rows: choose one with --sheet")
        yield from grid_records(_grid(sheets[chosen[0]] if chosen else workbook.worksheets[0]), is_header, ragged=True)


@contextmanager
def _workbook(source: Source) -> Iterator[Any]:
    import openpyxl

    with source.path.open("rb") as file:
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which are not read.
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
        yield workbook


def _has_header(sheet: Any, is_header: HeaderTest) -> bool:
    return find_header((cells for _, cells in islice(_grid(sheet), HEADER_SEARCH_ROWS)), is_header) is not None


def _grid(sheet: Any) -> Grid:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the rows short.
    return enumerate(sheet.iter_rows(values_only=True), start=1)
