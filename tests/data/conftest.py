import pytest
from data.layouts import as_bytes

from hf_sslre.data.reading import read_rows


@pytest.fixture
def save(tmp_path):
    def save(content, name="input"):
        (tmp_path / name).write_bytes(as_bytes(content))
        return tmp_path / name

    return save


@pytest.fixture
def read(save):
    """Read content from a file whose name tells nothing about its format."""
    return lambda content, **options: list(read_rows(save(content), **options))
