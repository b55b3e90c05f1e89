import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import datasets
import pytest
from data.layouts import LAYOUTS, ROWS, json_lines

from hf_sslre import load_relations
from hf_sslre.data.reading import read_rows
from hf_sslre.data.reading.builder import Relations
from hf_sslre.data.reading.catalog import MIRROR_VARIABLE, STANDARD_SETS, split_files
from hf_sslre.errors import SSLREError

SIZES = {"train": 6, "validation": 2, "test": 4}
FILES = {
    f"/{file}": json_lines(ROWS * (SIZES[split] // 2)).encode()
    for name in STANDARD_SETS
    for split, file in split_files(name).items()
}


class Mirror(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        self.send_response(200 if self.path in FILES else 404)
        self.send_header("Content-Length", len(FILES.get(self.path, b"")))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        body = FILES.get(self.path, b"")
        # Cut after a whole line, so that only the length shows the loss.
        self.wfile.write(body[: body.find(b"\n") + 1] if self.server.cuts_off else body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.requests, server.cuts_off = [], False
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv(MIRROR_VARIABLE, f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
        monkeypatch.setattr(datasets.config, "DOWNLOADED_DATASETS_PATH", tmp_path / "downloads")
        monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", ["nyt10m", "wiki20m", "semeval"])
def test_a_standard_set_is_downloaded_once(mirror, name):
    splits = load_relations(name)
    assert splits.num_rows == SIZES
    assert splits["validation"].to_list() == ROWS
    assert splits["train"].features["h"]["pos"] == datasets.List(datasets.Value("int64"))
    assert splits["train"].info.citation.startswith("@inproceedings")
    mirror.requests.clear()
    assert list(read_rows(name)) == ROWS * 3
    assert list(read_rows(f"{name}:test")) == ROWS * 2
    assert len(load_relations(name, split="test")) == 4
    assert mirror.requests == []


def test_test_rows_never_stand_in_for_validation():
    assert load_relations("nyt10").num_rows == {"train": 6, "test": 4}
    with pytest.raises(SSLREError, match="nyt10 has no split 'validation'"):
        load_relations("nyt10:validation")


def test_a_cut_off_transfer_is_reported_and_not_cached(mirror):
    mirror.cuts_off = True
    with pytest.raises(SSLREError, match=r"could not download http://127.0.0.1.*nyt10m_train.txt"):
        load_relations("nyt10m")
    mirror.cuts_off = False
    assert load_relations("nyt10m").num_rows == SIZES


def test_a_missing_download_names_the_mirror_setting(monkeypatch):
    monkeypatch.setenv(MIRROR_VARIABLE, os.environ[MIRROR_VARIABLE] + "elsewhere")
    with pytest.raises(SSLREError, match=MIRROR_VARIABLE):
        load_relations("semeval")


def test_the_mirror_may_be_a_folder(tmp_path, monkeypatch, save):
    (tmp_path / "nyt10").mkdir()
    for file in split_files("nyt10").values():
        save(FILES[f"/{file}"], file)
    monkeypatch.setenv(MIRROR_VARIABLE, str(tmp_path))
    assert load_relations("nyt10:test").to_list() == ROWS * 2


def test_a_file_wins_over_a_standard_set_of_its_name(save, tmp_path, monkeypatch):
    save(json_lines(ROWS[:1]), "semeval")
    monkeypatch.chdir(tmp_path)
    assert load_relations("semeval").to_list() == ROWS[:1]


def test_the_builder_reads_local_files_and_notices_edits(save):
    def build(path):
        builder = Relations(config_name="local", data_files={"train": str(path)})
        builder.download_and_prepare()
        return builder.as_dataset("train").to_list()

    assert build(save(LAYOUTS["csv"])) == ROWS
    edited = save(json_lines([ROWS[0] | {"page": 3}]))
    os.utime(edited, (1, 1))
    assert build(edited) == [ROWS[0] | {"page": 3}]
