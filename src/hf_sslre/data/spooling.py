"""Go through a stream of rows twice without holding it in memory."""

import json
import tempfile
from collections.abc import Iterable, Iterator

from hf_sslre.data.rows import Row
from hf_sslre.data.writing import json_line


class Spool:
    """Rows in a temporary file. `record` passes rows through, and `replay` gives them again."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def record(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            self._file.write(json_line(row))
            yield row

    def replay(self) -> Iterator[Row]:
        self._file.seek(0)
        return map(json.loads, self._file)

    def close(self) -> None:
        self._file.close()
