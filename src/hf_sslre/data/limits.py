"""Sizes past which input is refused. Each lies well above what real data sets hold."""

from hf_sslre.errors import SSLREError

MAX_TEXT_CHARACTERS = 100_000
MAX_PAIRS_IN_TEXT = 10_000
MAX_NESTING = 32
MAX_LINE_CHARACTERS = 10_000_000


def check_pair_count(count: int) -> None:
    if count > MAX_PAIRS_IN_TEXT:
        raise SSLREError(f"one text has {count:,} entity pairs and the limit is {MAX_PAIRS_IN_TEXT:,}: split it")
