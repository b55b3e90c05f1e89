"""Rows as a `datasets.Dataset`."""

from typing import Any

from datasets import Dataset
from datasets.fingerprint import generate_random_fingerprint

from hf_sslre.data.reading import read_rows
from hf_sslre.data.tables import rows_to_table
from hf_sslre.data.writing import StrPath


def load_relations(source: StrPath, **options: Any) -> Dataset:
    """Load a file as a `Dataset` of checked rows."""
    # The default fingerprint would pickle a second copy of the table.
    return Dataset(rows_to_table(read_rows(source, **options)), fingerprint=generate_random_fingerprint())
