"""Turn rows of cells into records, wherever the header is."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from hf_sslre.data.reading.containers.record import HeaderTest, Records, Unreadable
from hf_sslre.data.rows import brief
from hf_sslre.errors import SSLREError

Grid = Iterator[tuple[int, Sequence[Any]]]
HEADER_SEARCH_ROWS = 20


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
        names = _checked_names(header)
        needed = _width(header)
    unnamed = [str(number) for number, name in enumerate(names, start=1) if not name and header is not None]
    names = [name or str(number) for number, name in enumerate(names, start=1)]
    for line, cells in chain(top, filled):
        if cells == header:  # Files joined end to end repeat it.
            continue
        if (len(cells) < needed and not ragged) or (len(cells) > len(names) and _width(cells) > len(names)):
            problem = f"has {len(cells)} cells where the table has {needed}: is a separator missing or unquoted?"
            yield line, Unreadable(problem, list(cells))
        else:
            yield line, _record(names, cells, unnamed)


def _record(names: list[str], cells: Sequence[Any], unnamed: list[str]) -> dict[str, Any]:
    record = dict(zip(names, cells, strict=False))
    for name in unnamed:  # Mostly a spreadsheet's empty margin.
        if not _is_filled(record.get(name)):
            record.pop(name, None)
    return record


def _checked_names(header: Sequence[Any]) -> list[str]:
    names = _names(header)
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise SSLREError(f"the header has two columns named {brief(repeated[0])}")
    return names


def _names(cells: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in cells]


def _width(cells: Sequence[Any]) -> int:
    return max(number for number, cell in enumerate(cells, start=1) if _is_filled(cell))


def _is_filled(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None
