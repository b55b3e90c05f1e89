"""Remove repeated rows, when the user asks for that."""

import hashlib
import logging
from collections.abc import Iterable, Iterator

from hf_sslre.data.rows import Row, labels_of, mention_key

logger = logging.getLogger(__name__)


def without_duplicates(rows: Iterable[Row]) -> Iterator[Row]:
    """The first of the rows with the same text, spans and labels. Holds a digest for each, and no text."""
    seen: set[bytes] = set()
    dropped = 0
    for row in rows:
        digest = hashlib.blake2b(ascii((mention_key(row), sorted(labels_of(row)))).encode(), digest_size=16).digest()
        if digest in seen:
            dropped += 1
        else:
            seen.add(digest)
            yield row
    logger.info("Duplicates dropped: %s", f"{dropped:,}")
