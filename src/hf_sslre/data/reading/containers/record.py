"""What every container yields."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from hf_sslre.data.rows import MAX_NESTING, brief
from hf_sslre.errors import SSLREError

# Each record with the line it starts on, where the file has lines.
Records = Iterator[tuple[int | None, Any]]

# Whether these column names are the ones the reader is looking for.
HeaderTest = Callable[[Iterable[str]], bool]

TOO_DEEP = f"lists and objects are nested deeper than the limit of {MAX_NESTING}"


@dataclass
class Unreadable:
    """Stands for a broken record, after which reading can go on."""

    problem: str
    content: Any


@dataclass
class Keyed:
    """A record that a JSON object files under a key, such as its label or its sentence."""

    key: str
    value: Any


def usable(record: Any) -> Any:
    if isinstance(record, Unreadable):
        raise SSLREError(record.problem)
    return record


def place(number: int, line: int | None) -> str:
    return f"row {number}" if line in (None, number) else f"row {number} (line {line})"


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [item for item in level if isinstance(item, list | dict)]
        if not level:
            return False
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return True


@contextmanager
def library_faults(kind: str) -> Iterator[None]:
    """Readers of binary files meet damage with whatever error the damaged part happens to cause."""
    try:
        yield
    except (SSLREError, ImportError):
        raise
    except Exception as error:
        raise SSLREError(f"cannot be read as {kind}: {brief(str(error))}") from None
