import pytest

from hf_sslre.data.aligning.labelling import align_corpus
from hf_sslre.data.descriptions import load_schema
from hf_sslre.data.reading import read_rows
from hf_sslre.data.sample import write_sample
from hf_sslre.errors import SSLREError


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return write_sample(tmp_path_factory.mktemp("sample"))


def names(rows):
    return {row[side]["name"] for row in rows for side in "ht"}


def test_training_rows_are_the_aligned_corpus_and_noisy(sample):
    rows = list(read_rows(sample / "train.jsonl"))
    assert rows == list(align_corpus(sample / "corpus.txt", sample / "kb.tsv"))
    truth = (sample / "train.gold.txt").read_text().split()
    wrong = [row["relation"] != label for row, label in zip(rows, truth, strict=True) if row["relation"] != "NA"]
    assert 1_100 < len(rows) < 1_300
    assert 0.25 < sum(wrong) / len(wrong) < 0.31


def test_test_rows_are_about_other_entities(sample):
    train, test = (list(read_rows(sample / f"{split}.jsonl")) for split in ("train", "test"))
    assert not names(train) & names(test)
    assert names(train + test) <= set((sample / "names.txt").read_text().splitlines())
    assert {row["relation"] for row in test} == {"NA", *load_schema(sample / "descriptions.json")}


def test_the_seed_fixes_every_file(sample, tmp_path):
    def contents(folder):
        return {file.name: file.read_bytes() for file in folder.iterdir()}

    assert contents(write_sample(tmp_path)) == contents(sample) != contents(write_sample(tmp_path, seed=1))


def test_a_users_file_of_the_same_name_is_never_replaced(tmp_path):
    write_sample(tmp_path, seed=1)
    write_sample(tmp_path)
    (tmp_path / "train.jsonl").write_text("mine")
    with pytest.raises(SSLREError, match=r"train.jsonl would be replaced"):
        write_sample(tmp_path)
    assert (tmp_path / "train.jsonl").read_text() == "mine"
