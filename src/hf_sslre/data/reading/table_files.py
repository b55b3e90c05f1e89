"""Tables: delimited text, Excel and Parquet, with the header wherever it is."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from statistics import median_low
from typing import Any
from zipfile import ZipFile

from hf_sslre.data.reading.sources import HeaderTest, Records, Source, Unreadable
from hf_sslre.data.rows import FORMULA, MAX_TEXT_CHARACTERS, brief, python_records
from hf_sslre.errors import SSLREError

Grid = Iterator[tuple[int, Sequence[Any]]]
HEADER_SEARCH_ROWS = 20
_DELIMITERS = "\t,;|"
_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # How a workbook holds a carriage return.
_MAX_CELL_BYTES = 2**20  # More than the longest text takes in XML.


def find_header(top: Iterable[Sequence[Any]], is_header: HeaderTest) -> int | None:
    """The widest row of wanted column names, since a title above the header may be the word "Sentences"."""
    names = [[name for name in _names(cells) if name] for cells in top]
    found = [index for index, row in enumerate(names) if is_header(row)]
    return max(found, key=lambda index: len(names[index]), default=None)


def grid_records(grid: Grid, is_header: HeaderTest, ragged: bool = False) -> Records:
    """Without a header, columns are named "1", "2" and so on. `ragged` rows may lack their last, empty cells."""
    filled = ((line, cells) for line, cells in grid if any(map(_is_filled, cells)))
    top = list(islice(filled, HEADER_SEARCH_ROWS))
    if not top:
        return
    index = find_header((cells for _, cells in top), is_header)
    if index is None:
        header = None
        names = [""] * Counter(_width(cells) for _, cells in top).most_common(1)[0][0]
        needed = len(names)
    else:
        header, top = top[index][1], top[index + 1 :]
        names, needed = _names(header), _width(header)
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            raise SSLREError(f"the header has two columns named {brief(repeated[0])}")
    unnamed = [str(number) for number, name in enumerate(names, start=1) if not name and header is not None]
    names = [name or str(number) for number, name in enumerate(names, start=1)]
    for line, cells in chain(top, filled):
        if cells == header:  # Files joined end to end repeat it.
            continue
        if (len(cells) < needed and not ragged) or (len(cells) > len(names) and _width(cells) > len(names)):
            problem = f"has {len(cells)} cells where the table has {needed}: is a separator missing or unquoted?"
            yield line, Unreadable(problem, list(cells))
        else:
            record = dict(zip(names, cells, strict=False))
            for name in unnamed:  # Mostly a spreadsheet's empty margin.
                if not _is_filled(record.get(name)):
                    record.pop(name, None)
            yield line, record


def _names(cells: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in cells]


def _width(cells: Sequence[Any]) -> int:
    return max(number for number, cell in enumerate(cells, start=1) if _is_filled(cell))


def _is_filled(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def delimited_records(source: Source, is_header: HeaderTest) -> Records:
    grid = _grid(source, _dialect(source, is_header))
    unescaped = ((line, [c[1:] if c[:1] == "'" and FORMULA.match(c, 1) else c for c in cells]) for line, cells in grid)
    return grid_records(unescaped, is_header)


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


def excel_records(source: Source, is_header: HeaderTest, sheet: str | None) -> Records:
    import openpyxl

    with library_faults("an .xlsx workbook"), source.path.open("rb") as file:
        _refuse_huge_cells(ZipFile(file))
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which are not read.
            sheets = {found.title: found for found in openpyxl.load_workbook(file, True, data_only=True).worksheets}
        if sheet is not None and sheet not in sheets:
            raise SSLREError(f"has no sheet {brief(sheet)}, only {brief(list(sheets))}")
        tops = {name: islice(_cells(found), HEADER_SEARCH_ROWS) for name, found in sheets.items()}
        chosen = [sheet] if sheet else [name for name, top in tops.items() if find_header(top, is_header) is not None]
        if len(chosen) > 1:
            raise SSLREError(f"the sheets {brief(chosen)} all hold rows: choose one with --sheet")
        yield from grid_records(enumerate(_cells(sheets[[*chosen, *sheets][0]]), start=1), is_header, ragged=True)


def _refuse_huge_cells(workbook: ZipFile) -> None:
    """openpyxl holds a whole cell before its length can be checked, and a small file can unpack to a huge one."""
    for name in (name for name in workbook.namelist() if name.endswith(".xml")):
        with workbook.open(name) as part:
            while len(chunk := part.read(_MAX_CELL_BYTES)) == _MAX_CELL_BYTES:
                if not re.search(rb"</(\w+:)?(c|si)>", chunk) and (b"<" not in chunk or "shared" in name.lower()):
                    raise SSLREError(f"a cell in {name} is longer than the limit of {MAX_TEXT_CHARACTERS:,} characters")


def _cells(sheet: Any) -> Iterator[Sequence[Any]]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the rows short.
    for cells in sheet.iter_rows(values_only=True):
        yield [_CONTROL.sub(lambda x: chr(int(x[1], 16)), c) if type(c) is str and "_x" in c else c for c in cells]


def parquet_records(source: Source) -> Records:
    import pyarrow.parquet as pq
    from datasets import Features

    with library_faults("Parquet"), pq.ParquetFile(source.path) as file:
        # `datasets` stores labels as numbers, and their names in the schema.
        features = Features.from_arrow_schema(file.schema_arrow)
        rows = (features.decode_example(row) for batch in file.iter_batches(2_000) for row in batch.to_pylist())
        yield from ((None, row) for row in python_records(rows, features))


@contextmanager
def library_faults(kind: str) -> Iterator[None]:
    """Readers of binary files meet damage with whatever error the damaged part happens to cause."""
    try:
        yield
    except (SSLREError, ImportError):
        raise
    except Exception as error:
        raise SSLREError(f"cannot be read as {kind}: {brief(str(error))}") from None
