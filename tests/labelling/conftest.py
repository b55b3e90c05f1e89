import json

import pytest


@pytest.fixture
def schema():
    return {
        "born_in": "{head} was born in {tail}.",
        "works_for": "{head} works for {tail}.",
        "founded": "{head} founded {tail}.",
    }


@pytest.fixture
def schema_file(tmp_path, schema):
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    return str(tmp_path / "schema.json")
