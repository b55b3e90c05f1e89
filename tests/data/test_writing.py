import datetime
import json
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from data.layouts import ROWS, row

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


@pytest.mark.parametrize("name", ["rows.csv", "rows.TSV", "rows.csv.gz", "rows.xlsx", "rows.parquet"])
def test_tables_round_trip(tmp_path, name):
    votes = [{"source": "kb", "label": "a", "score": 0.5}]
    rows = [
        row(
            ' =Ada, "😀"\r\n\x0bleft @Oslo or @Oslo ',
            "=Ada",
            "@Oslo",
            ["a", "b"],
            votes=votes,
            checked=True,
            note="'=x",
        ),
        row("=1+1 is 2", "1+1", "2", votes=[], checked=False, note="-1"),
        row("007 left", "007", "left", ["NA"], votes=[], checked=False, note="#N/A"),
    ]
    rows[0]["h"] |= {"id": "Q1", "type": "person"}
    assert write_rows(rows, tmp_path / name) == 3
    assert list(read_rows(tmp_path / name)) == rows


def test_formulas_stay_text(tmp_path):
    rows = [row("=A1 @B2", "=A1", "@B2", "+x", **{"=c": -3})]
    write_rows(rows, tmp_path / "rows.csv")
    write_rows(rows, tmp_path / "rows.xlsx")
    header, cells = (tmp_path / "rows.csv").read_text(encoding="utf-8-sig").splitlines()
    assert (header[-4:], cells) == (",'=c", "'=A1 @B2,'=A1,0,3,'@B2,4,7,'+x,-3")
    assert {cell.data_type for line in openpyxl.load_workbook(tmp_path / "rows.xlsx").active for cell in line} == {
        "s",
        "n",
    }


def test_what_a_workbook_cannot_hold_is_refused(tmp_path):
    with pytest.raises(SSLREError, match="row 2: field 'text': is too long for a cell"):
        write_rows([ROWS[0], row("a b".ljust(40_000, "."), "a", "b")], tmp_path / "rows.xlsx")
    with pytest.raises(SSLREError, match=r"name a \.jsonl"):
        write_rows(ROWS, tmp_path / "rows.xls")
    assert not list(tmp_path.iterdir())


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
