"""What becomes of a row that cannot be read."""

import hashlib
import logging
import shutil
import tempfile
from pathlib import Path
from typing import IO, Any

from hf_sslre.data.reading.containers.record import Keyed, Unreadable
from hf_sslre.data.writing import json_line
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath, atomic_path

logger = logging.getLogger(__name__)


class InvalidRows:
    """Stops at the first bad row or, with `skip`, writes each aside with its fault."""

    def __init__(self, name: str, skip: bool, folder: StrPath) -> None:
        self._name = "input" if name == "-" else name
        self._skip = skip
        self._folder = Path(folder)
        self._held: IO[bytes] | None = None
        self.count = 0
        self.first = ""

    def add(self, place: str, error: SSLREError, record: Any) -> None:
        if not self._skip:
            raise SSLREError(f"{place}: {error} (--skip-invalid sets such rows aside)")
        if isinstance(record, Unreadable | Keyed):
            record = record.content if isinstance(record, Unreadable) else {record.key: record.value}
        self._held = self._held or tempfile.TemporaryFile()  # noqa: SIM115
        self._held.write(json_line({"where": place, "error": str(error), "record": record}))
        self.count += 1
        self.first = self.first or f"{place}: {error}"

    def publish(self) -> None:
        if self._held is None:
            return
        # Named after its content: reading again writes the same file, and no other is ever replaced.
        self._held.seek(0)
        digest = hashlib.file_digest(self._held, "sha256").hexdigest()[:8]  # type: ignore[call-overload]
        path = self._folder / f"{Path(self._name).stem}.invalid-{digest}.jsonl"
        self._held.seek(0)
        with atomic_path(path) as draft, draft.open("wb") as file:
            shutil.copyfileobj(self._held, file)
        logger.warning("Invalid rows skipped: %s, written to %s. The first is %s", f"{self.count:,}", path, self.first)

    def close(self) -> None:
        if self._held is not None:
            self._held.close()
