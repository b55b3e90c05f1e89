"""The published files, against the counts that their sources give."""

import pytest

from hf_sslre.data.aligning.knowledge_base import KnowledgeBase, add_entities, add_triples
from hf_sslre.data.reading import read_rows
from hf_sslre.data.rows import checked_rows
from hf_sslre.data.summary import summarize

# Rows, labels, the negative label, and rows that are faulty in the source (their tags enclose nothing).
COUNTS = {
    "arnor_nyt/dev_part_ner.json": (2_363, 10, "NA", 0),
    "arnor_nyt/test_noise_ner.json": (520, 15, "NA", 0),
    "chemprot_weak/dev_data.json": (1_607, 10, None, 0),
    "chemprot_weak/train_data.json": (11_061, 11, None, 0),
    "chemprot_weak/unlabeled_data.json": (1_803, 9, None, 0),
    "conll04/dev_triples.json": (343, 5, None, 0),
    "deepke_example/example.csv": (2, 1, None, 0),
    "deepke_example/example.json": (2, 1, None, 0),
    "deepke_example/valid.csv": (1_000, 4, None, 0),
    "fewrel/val_wiki.json": (11_200, 16, None, 0),
    "gids/dev.tsv": (1_864, 5, "NA", 0),
    "kbp37/dev.txt": (1_724, 37, "no_relation", 10),
    "nyt10m/eng_Latn_final.jsonl": (538, 25, "NA", 0),
    "nyt10m/nyt10m_all.json": (7_984, 24, None, 0),
    "nyt24_ds/dev.json": (7_985, 22, None, 0),
    "nyt24_ds/test.json": (8_120, 22, None, 0),
    "nyt24_ds/entities/dev.jsonl": (8_489, 22, None, 0),
    "nyt24_ds/entities/test.jsonl": (8_616, 22, None, 0),
    "people_relation_zh/people-relation_val.txt": (1_000, 12, "unknown", 0),
    "relx/RELX_de.txt": (502, 37, "no_relation", 1),
    "relx/RELX_en.txt": (502, 37, "no_relation", 1),
    "semeval2010/TEST_FILE_FULL.TXT": (2_717, 19, "Other", 0),
    "semeval2010/TRAIN_FILE.TXT": (8_000, 19, "Other", 0),
    "semeval_opennre/dev.txt": (1_493, 19, "Other", 0),
    "semeval_opennre/test.txt": (2_717, 19, "Other", 0),
}


@pytest.mark.parametrize("name", COUNTS)
def test_counts(shared_data, tmp_path, name):
    summary = summarize(checked_rows(read_rows(shared_data / name, skip_invalid=True, invalid_folder=tmp_path)))
    invalid = sum(len(file.read_bytes().splitlines()) for file in tmp_path.iterdir())
    assert (summary.rows + invalid, len(summary.labels), summary.negative_label, invalid) == COUNTS[name]


# Relations other than the negative one, and how many of those name what is not in the text.
RELATIONS = {
    "redocred.json": (349, 0),
    "prodigy.jsonl": (54, 0),
    "cdr_pubtator.txt": (124, 1),
    "wrench_semeval.json": (100, 0),
    "blue_ddi.tsv": (61, 0),
    "pgr.tsv": (77, 0),
    "text2kg_webnlg.jsonl": (283, 45),
    "gad_train.tsv": (111, 0),
    "duie2.jsonl": (193, 0),
}


@pytest.mark.parametrize("name", RELATIONS)
def test_relations(shared_data, tmp_path, name):
    summary = summarize(read_rows(shared_data / "more_formats" / name, skip_invalid=True, invalid_folder=tmp_path))
    invalid = sum(len(file.read_bytes().splitlines()) for file in tmp_path.iterdir())
    assert (summary.rows - summary.labels.get(summary.negative_label, 0) + invalid, invalid) == RELATIONS[name]


@pytest.mark.parametrize(
    ("name", "entities", "facts"),
    # Of DBpedia's 103 statements, 50 are types, 3 are names, and one repeats another in a second language tag.
    [
        ("fb15k237_triples.tsv", "fb15k237_entity2text.txt", 200),
        ("umls_triples.tsv", None, 652),
        ("dbpedia.nt", None, 49),
    ],
)
def test_knowledge_bases(shared_data, name, entities, facts):
    folder, kb = shared_data / "more_formats", KnowledgeBase()
    add_triples(kb, folder / name, add_entities(kb, folder / entities, None) if entities else set(), {}, None, None)
    assert sum(map(len, kb.facts.values())) == facts
    assert not any(name.startswith(("/m/", "http")) or "_" in name for name in kb.entities_named)
