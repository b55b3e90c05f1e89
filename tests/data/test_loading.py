import json

import datasets
import pandas as pd
import pytest
from data.layouts import FACTS, LAYOUTS, NAMED, ROWS, core, json_lines, table, tagged

from hf_sslre import load_relations
from hf_sslre.data import tables
from hf_sslre.data.exporting import export_dataset
from hf_sslre.data.reading import read_rows
from hf_sslre.data.rows import checked_rows, declared_labels
from hf_sslre.errors import SSLREError


def test_a_file_becomes_a_dataset_and_is_never_stale(save):
    path = save(json_lines(ROWS))
    assert load_relations(path).to_list() == ROWS
    save(json_lines(ROWS[::-1]))
    assert load_relations(path).to_list() == ROWS[::-1]


def test_relation_is_a_list_only_if_some_row_has_several_labels():
    def column(*relations):
        return list(load_relations([ROWS[0] | {"relation": relation} for relation in relations])["relation"])

    assert column("a", ["b"], None) == ["a", "b", None]
    assert column("a", ["b", "c"], None) == [["a"], ["b", "c"], None]


def test_late_rows_may_bring_columns_ids_and_other_types(monkeypatch):
    monkeypatch.setattr(tables, "_BATCH_ROWS", 2)
    early = ROWS[0] | {"mixed": 1, "huge": 2**70}
    late = ROWS[1] | {"h": ROWS[1]["h"] | {"id": "Q1"}, "mixed": "one", "late": [1.5], "huge": 1}
    dataset = load_relations([early, early, late])
    assert dataset[2] == late
    assert next(checked_rows(dataset)) == early | {"late": None, "huge": str(2**70)}


def test_class_numbers_become_names_from_a_dataset_or_its_parquet(tmp_path):
    given = datasets.Dataset.from_dict({"sentence": [tagged(*fact[:3]) for fact in FACTS], "label": [1, 0]})
    given = given.cast_column("label", datasets.ClassLabel(names=["works_for", "born_in"]))
    given.to_parquet(tmp_path / "rows.parquet")
    assert load_relations(given).to_list() == ROWS
    assert load_relations(tmp_path / "rows.parquet").to_list() == ROWS
    load_relations(given).filter(bool).to_parquet(tmp_path / "again.parquet")
    for rows in (given, *map(load_relations, (given, tmp_path / "rows.parquet", tmp_path / "again.parquet"))):
        assert declared_labels(rows) == ["works_for", "born_in"]
    assert declared_labels(load_relations(ROWS)) is declared_labels(ROWS) is None
    assert len(datasets.concatenate_datasets([load_relations(ROWS), load_relations(given).map(dict)])) == 4


def test_a_data_frame():
    assert load_relations(pd.DataFrame(FACTS, columns=NAMED[0])).to_list() == ROWS


def test_several_splits_share_their_column_types(save):
    files = {"train": save(json_lines(ROWS), "a"), "test": save(json_lines([ROWS[0] | {"relation": ["x", "y"]}]), "b")}
    splits = load_relations(files)
    assert splits.num_rows == {"train": 2, "test": 1}
    assert splits["train"].features == splits["test"].features
    assert load_relations(files, split="test")[0]["relation"] == ["x", "y"]
    with pytest.raises(SSLREError, match="no split 'validation'"):
        load_relations(files, split="validation")
    with pytest.raises(SSLREError, match="pick one split"):
        list(read_rows(splits))


def test_an_export_opens_with_plain_load_dataset(tmp_path):
    hostile = ROWS[0] | {"relation": "```\n---\n<script>"}
    export_dataset(load_relations({"train": ROWS, "test": [hostile]}), tmp_path / "export")
    loaded = datasets.load_dataset(str(tmp_path / "export"), cache_dir=tmp_path / "cache")
    assert {split: rows.to_list() for split, rows in loaded.items()} == {"train": ROWS, "test": [hostile]}
    card = (tmp_path / "export" / "README.md").read_text()
    assert [line[:4] for line in card.splitlines() if "<script>" in line] == ["    "]


def test_negatives_that_pandas_read_as_missing_are_not_lost(save, tmp_path):
    path = save(table([*NAMED, [*FACTS[0][:3], "NA"]]), "rows.csv")
    for lossy in (pd.read_csv(path), datasets.Dataset.from_csv(str(path), cache_dir=tmp_path)):
        with pytest.raises(SSLREError, match="keep_default_na=False"):
            load_relations(lossy)
    assert load_relations(pd.read_csv(path, keep_default_na=False))[2]["relation"] == "NA"
    assert load_relations(pd.read_csv(path).fillna(""))[2]["relation"] is None


def test_class_numbers_inside_relations_become_names():
    text, head, tail, _ = FACTS[0]
    relation = {"head": datasets.Value("string"), "tail": datasets.Value("string")}
    relations = datasets.List(relation | {"type": datasets.ClassLabel(names=["x", "born_in"])})
    features = datasets.Features(text=datasets.Value("string"), relations=relations)
    given = datasets.Dataset.from_list(
        [{"text": text, "relations": [{"head": head, "tail": tail, "type": 1}]}], features
    )
    assert list(read_rows(given)) == ROWS[:1]


def test_a_data_set_in_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    splits = load_relations({"train": ROWS, "test": ROWS[:1]})
    export_dataset(splits, tmp_path / "export")
    splits.save_to_disk(tmp_path / "saved")
    for folder in (tmp_path / "export", tmp_path / "saved"):
        assert load_relations(folder).num_rows == {"train": 2, "test": 1}
        assert list(read_rows(folder)) == ROWS
        assert load_relations(f"{folder}:test").to_list() == ROWS[:1]


def test_a_data_set_on_the_hub(monkeypatch, tmp_path):
    def load_dataset(name, subset):
        if name != "owner/name":
            raise FileNotFoundError("no such repository")
        raw = datasets.Dataset.from_dict({"sentence": [tagged(*fact[:3]) for fact in FACTS], "relation": [1, 0]})
        return {subset or "train": raw.cast_column("relation", datasets.ClassLabel(names=["works_for", "born_in"]))}

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    monkeypatch.chdir(tmp_path)
    assert load_relations("owner/name")["train"].to_list() == list(read_rows("owner/name:dev", subset="dev")) == ROWS
    assert declared_labels(load_relations("owner/name", split="train")) == ["works_for", "born_in"]
    with pytest.raises(SSLREError, match="has no split 'test', only train"):
        load_relations("owner/name:test")
    with pytest.raises(SSLREError, match=r"owner/other is no file here, and no data set on the Hub.*no such repo"):
        load_relations("owner/other")
    (tmp_path / "data").mkdir()
    for mistyped in ("data/train", "owner/train.jsonl"):
        with pytest.raises(SSLREError, match="No such file"):
            load_relations(mistyped)


@pytest.mark.parametrize("layout", ["spert", "docred", "label-studio", "tacred"])
def test_raw_layouts_in_a_dataset_or_its_data_frame(layout):
    raw = datasets.Dataset.from_list(json.loads(LAYOUTS[layout]))
    assert core(read_rows(raw)) == core(read_rows(raw.to_pandas())) == ROWS
