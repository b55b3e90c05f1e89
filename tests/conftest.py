import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real files in many formats. The benchmark tasks lie beside it, in `tasks`."""
    if "SSLRE_DATA" not in os.environ:
        pytest.skip("SSLRE_DATA is not set")
    return Path(os.environ["SSLRE_DATA"])
