import datetime
import json
from pathlib import Path

import numpy as np
import pytest
from data.layouts import ROWS

from hf_sslre.data.reading import read_rows
from hf_sslre.data.writing import output_folder, write_rows
from hf_sslre.errors import SSLREError


@pytest.mark.parametrize("name", ["new/rows.jsonl", "rows.jsonl.gz"])
def test_rows_round_trip(tmp_path, name):
    assert write_rows(ROWS, tmp_path / name) == 2
    assert list(read_rows(tmp_path / name)) == ROWS


def test_arrays_and_dates_are_written_plainly(capsys):
    write_rows([{"score": np.float32(0.5), "day": datetime.date(2020, 1, 2)}], None)
    assert json.loads(capsys.readouterr().out) == {"score": 0.5, "day": "2020-01-02"}


def test_a_file_is_replaced_only_on_request_and_only_when_complete(save, tmp_path):
    def failing():
        yield ROWS[0]
        raise SSLREError("bad row")

    path = save("precious")
    with pytest.raises(SSLREError, match="--overwrite"):
        write_rows(ROWS, path)
    with pytest.raises(SSLREError, match="bad row"):
        write_rows(failing(), path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


def test_a_file_may_be_converted_onto_itself(save):
    path = save(json.dumps(ROWS))
    write_rows(read_rows(path), path, overwrite=True)
    assert [json.loads(line) for line in path.read_text().splitlines()] == ROWS


def test_json_lines_are_not_passed_off_as_a_table(tmp_path):
    with pytest.raises(SSLREError, match="JSON lines"):
        write_rows(ROWS, tmp_path / "rows.csv")


def test_a_used_folder_is_refused_and_never_emptied(save, tmp_path):
    file = save("precious")
    with pytest.raises(SSLREError, match="not empty"), output_folder(tmp_path, overwrite=False):
        pass
    with pytest.raises(SSLREError, match="is a file"), output_folder(file, overwrite=True):
        pass
    with output_folder(tmp_path, overwrite=True):
        pass
    assert file.read_text() == "precious"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's full device")
def test_a_full_disk_is_reported_under_the_files_name():
    with pytest.raises(SSLREError, match=r"cannot write /dev/full \(No space"):
        write_rows(ROWS, "/dev/full")
