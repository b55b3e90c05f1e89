import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys
import tracemalloc
import zipfile

import pytest
from data.layouts import FACTS, LAYOUTS, NAMED, ROWS, json_lines, row, table, workbook

from hf_sslre.data import rows as limits
from hf_sslre.data.reading import json_files, read_rows
from hf_sslre.errors import SSLREError

CSV = LAYOUTS["csv"]
SAVED_FORMS = {
    "byte-order mark": "\ufeff" + CSV,
    "semicolons": table(NAMED, delimiter=";"),
    "bars": table(NAMED, delimiter="|"),
    "quoted tabs": table(NAMED, delimiter="\t", quoting=1),
    "spaces after commas": "\n".join(", ".join(f'"{cell}"' for cell in cells) for cells in NAMED),
    "carriage returns": table(NAMED, lineterminator="\r"),
    "title and empty rows": table([["Sentences"], [], ["", "", "", ""], *NAMED[:2], [], NAMED[2], [""] * 4]),
    "empty margins": table([["", *cells, ""] for cells in NAMED]),
    "header in capitals": table([[f" {name.upper()} " for name in NAMED[0]], *FACTS]),
    "padded cells": table([NAMED[0], *([f" {cell} " for cell in fact] for fact in FACTS)]),
    "joined files": table([*NAMED[:2], NAMED[0], NAMED[2]]),
    "blank JSON lines": "\r\n" + json_lines(ROWS).replace("\n", "\r\n\r\n"),
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(json_lines(ROWS).encode(), 1),
    "xz": lzma.compress(json.dumps(ROWS).encode()),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_the_way_a_file_was_saved_makes_no_difference(read, form):
    assert read(SAVED_FORMS[form]) == ROWS


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CSV.encode()))))
    assert list(read_rows("-")) == ROWS


def test_quotes_in_a_raw_tsv_are_text(read):
    facts = [('"Ada left Tarford', "Ada", "Tarford", "left"), ('Bram met Ada"', "Bram", "Ada", "met")]
    assert read("".join("\t".join(cells) + "\n" for cells in [NAMED[0], *facts])) == [row(*fact) for fact in facts]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_must_be_named(read, encoding):
    with pytest.raises(SSLREError, match=r"not UTF-8 text.*--encoding"):
        read(CSV.encode(encoding))
    assert read(CSV.encode(encoding), encoding=encoding) == ROWS


def test_one_of_several_sheets_must_be_named(read):
    book = workbook(train=NAMED[:2], test=[NAMED[0], NAMED[2]])
    with pytest.raises(SSLREError, match=r"'train', 'test'.*--sheet"):
        read(book)
    assert read(book, sheet="test") == ROWS[1:]


def test_a_json_array_may_be_cut_anywhere_by_the_buffer(read, monkeypatch):
    rows = [given | {"note": "😀" * number, "weight": -1.5e-7} for number in range(30) for given in ROWS]
    monkeypatch.setattr(json_files, "_CHUNK", 7)
    assert read(json.dumps(rows, indent=1)) == rows


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ("", "holds no rows"),
        (table(NAMED[:1]), "holds no rows"),
        (json_lines(ROWS) + '{"text": ', "row 3: not valid JSON"),
        ("{'text': 'a'}\n" + json_lines(ROWS), "row 1: not valid JSON"),
        (json.dumps(ROWS, indent=1)[:-2], "line 37: not valid JSON: expected ',' at the end"),
        (json_lines([*ROWS, [1]]), "row 3: expected an object"),
        (json_lines([*ROWS, {"text": "a", "h": ROWS[0]["h"]}]), "row 3: field 'h.pos'"),
        (json_lines([*ROWS, ROWS[0] | {"t": None}]), "row 3: field 't': needs a name"),
        (json_lines([ROWS[0] | {"relation": {"a": 1}}]), "row 1: field 'relation'"),
        (json.dumps([ROWS[0] | {"note": "\ud83d"}]), "row 1: .*half of a character"),
        (CSV + "Ada, a poet, left Rome,Ada,Rome,left\n", r"row 3 \(line 4\): has 6 cells where the table has 4"),
        (CSV + "Ada left Rome,Ada,Oslo,left\n", r"row 3 \(line 4\): field 'Entity 2': 'Oslo' is not in the text"),
        (CSV + '"Ada left Rome,Ada,Rome,left\n', "line 4: a quote is unmatched"),
        ("text,head,head,tail\na,a,a,a\n", "two columns named 'head'"),
        (gzip.compress(CSV.encode())[:-12], "ended before"),
        (LAYOUTS["parquet"][:-20], "cannot be read as Parquet"),
        (LAYOUTS["excel"][:-200], "cannot be read as an .xlsx"),
    ],
    # A zip holds the time of its writing, and every worker must collect the same ids.
    ids=lambda value: "bytes" if isinstance(value, bytes) else str(value)[-25:],
)
def test_a_fault_is_one_line_that_says_where(read, content, fault):
    with pytest.raises(SSLREError, match=f"input: .*{fault}") as error:
        read(content)
    assert "\n" not in str(error.value)


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(SSLREError, match=path.name):
            list(read_rows(path))


def test_invalid_rows_are_written_aside_and_counted(read, tmp_path, caplog):
    bad = ROWS[0] | {"h": {"name": "Nobody"}}
    content = "{broken\n" + json_lines([ROWS[0], bad, ROWS[1]])
    for _ in range(2):
        assert read(content, skip_invalid=True, invalid_folder=tmp_path / "aside") == ROWS
    (file,) = (tmp_path / "aside").iterdir()
    aside = [json.loads(line) for line in file.read_text().splitlines()]
    assert [(entry["where"], entry["record"]) for entry in aside] == [("row 1", "{broken\n"), ("row 3", bad)]
    assert f"skipped: 2, written to {file}" in caplog.text


def test_a_bad_triple_does_not_cost_the_good_ones(read, tmp_path):
    record = {"text": "Ada met Bram.", "triples": [["Ada", "met", "Cora"], ["Ada", "met", "Bram"]]}
    rows = read(json_lines([record]), skip_invalid=True, invalid_folder=tmp_path)
    assert rows == [row("Ada met Bram.", "Ada", "Bram", "met")]


def test_skipping_every_row_is_an_error(read):
    with pytest.raises(SSLREError, match="no row could be read"):
        read("text,head,tail\nAda,Bram,Cora\n", skip_invalid=True)


def test_limit_on_text_length(read):
    longest = "a b".ljust(limits.MAX_TEXT_CHARACTERS, ".")
    assert len(read(table([["text", "head", "tail"], [longest, "a", "b"]]))) == 1
    with pytest.raises(SSLREError, match="field 'text': has 100,001 characters and the limit is 100,000"):
        read(json_lines([row(longest + ".", "a", "b")]))


def test_limit_on_pairs_in_a_text(read):
    entities = [{"start": number, "end": number + 1} for number in range(5_000)]
    with pytest.raises(SSLREError, match="24,995,000 entity pairs and the limit is 10,000"):
        read(json_lines([{"tokens": ["a"] * 5_000, "entities": entities, "relations": []}]), add_negatives=True)


@pytest.mark.parametrize("depth", [40, 100_000])
@pytest.mark.parametrize("frame", ["{0}\n{0}\n", "[{0}]"])
def test_limit_on_nesting(read, depth, frame):
    with pytest.raises(SSLREError, match="nested deeper than the limit of 32"):
        read(frame.format(json.dumps(ROWS[0])[:-1] + ', "x": ' + "[" * depth + "]" * depth + "}"))


@pytest.mark.parametrize("start", ["text,head,tail\n", '[{"text": "', json_lines(ROWS)])
def test_limit_on_line_length(read, start):
    with pytest.raises(SSLREError, match="longer than the limit of 10,000,000"):
        read(start + "a" * 2 * limits.MAX_LINE_CHARACTERS)


def test_a_huge_cell_is_refused_before_it_is_held(save, tmp_path):
    with zipfile.ZipFile(save(workbook(rows=NAMED))) as small, zipfile.ZipFile(tmp_path / "big", "w", 8) as big:
        for name in small.namelist():
            big.writestr(name, small.read(name).replace(b"a poet", b"a" * 30_000_000))
    tracemalloc.start()
    with pytest.raises(SSLREError, match=r"a cell in .* is longer than the limit"):
        list(read_rows(tmp_path / "big"))
    assert tracemalloc.get_traced_memory()[1] < 10_000_000
    tracemalloc.stop()


def test_rows_can_carry_their_number_in_the_file(read, tmp_path):
    rows = read("{broken\n" + json_lines(ROWS), row_number_column="n", skip_invalid=True, invalid_folder=tmp_path)
    assert [given["n"] for given in rows] == [2, 3]


@pytest.mark.parametrize("write", [json_lines, json.dumps, lambda rows: json.dumps({"data": rows})])
def test_memory_does_not_grow_with_the_file(save, write, monkeypatch):
    monkeypatch.setattr(json_files, "MAX_LINE_CHARACTERS", 100_000)
    monkeypatch.setattr("hf_sslre.data.reading._SAMPLE_RECORDS", 10)
    path = save(write([ROWS[0] | {"note": "x" * 20_000}] * 500))
    tracemalloc.start()
    count = sum(1 for _ in read_rows(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 500
    assert peak < path.stat().st_size / 3


def test_reading_an_ordinary_file_imports_no_heavy_library(save):
    program = (
        "import sys; from hf_sslre.data.reading import read_rows; list(read_rows(sys.argv[1]));"
        "print([name for name in ('datasets', 'torch', 'numpy', 'pyarrow') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program, save(CSV)], text=True).strip() == "[]"
