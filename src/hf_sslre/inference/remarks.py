"""Keep a library's needless remark off the user's screen."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def hiding(logger_name: str, is_needless: Callable[[str], bool]) -> Iterator[None]:
    def passes(record: logging.LogRecord) -> bool:
        return not is_needless(record.getMessage())

    logger = logging.getLogger(logger_name)
    logger.addFilter(passes)
    try:
        yield
    finally:
        logger.removeFilter(passes)
