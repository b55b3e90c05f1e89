from argparse import Namespace

import pytest

from hf_sslre.cli.options import refuse_output_as_input
from hf_sslre.errors import SSLREError


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").mkdir()
    for name in ("a.jsonl", "b.jsonl", "model/config.json", "model/scores.json"):
        (tmp_path / name).write_text("{}")
    (tmp_path / "soft").symlink_to("a.jsonl")
    (tmp_path / "hard").hardlink_to("a.jsonl")


@pytest.mark.parametrize("option", ["output", "curve", "validation_output"])
@pytest.mark.parametrize("path", ["a.jsonl", "model/../a.jsonl", "soft", "hard", "model/config.json"])
def test_an_input_is_never_an_output(option, path):
    with pytest.raises(SSLREError, match="is an input of this command"):
        refuse_output_as_input(Namespace(model="model", decisions=["a.jsonl"], **{option: path}))


def test_two_outputs_differ_and_earlier_output_may_be_replaced():
    for path in ("b.jsonl", "model/scores.json", "/dev/null", "-", None):
        refuse_output_as_input(Namespace(model="model", file="a.jsonl", output=path, curve="/dev/null"))
    with pytest.raises(SSLREError, match="--output and --curve both name"):
        refuse_output_as_input(Namespace(output="new", curve="./new"))
