"""Sizes past which input is refused. Each lies well above what real data sets hold."""

MAX_TEXT_CHARACTERS = 100_000
MAX_PAIRS_IN_TEXT = 10_000
MAX_NESTING = 32
MAX_LINE_CHARACTERS = 10_000_000
