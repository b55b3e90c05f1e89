"""Read the rows of a file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hf_sslre.data.rows import Row, checked_rows
from hf_sslre.data.writing import StrPath
from hf_sslre.errors import SSLREError


def read_rows(source: StrPath, **options: Any) -> Iterator[Row]:
    """Stream the checked rows of a file of JSON lines."""
    with Path(source).open(encoding="utf-8-sig") as lines:
        try:
            yield from checked_rows(json.loads(line) for line in lines if line.strip())
        except ValueError as error:
            raise SSLREError(f"{source}: {error}") from None
