from types import SimpleNamespace

import pytest
import tiny
import torch
from transformers import AutoModelForTokenClassification

from hf_sslre import SSLREForRelationExtraction
from hf_sslre.training.entities import fit_entities


@pytest.fixture(scope="session")
def tiny_tagger(tmp_path_factory):
    """A token-classification model whose weights are set so that it tags exactly the sample's names."""
    labels = {"id2label": {0: "O", 1: "B-PER", 2: "B-LOC"}, "num_hidden_layers": 0}
    folder = tiny.save_encoder(tmp_path_factory.mktemp("tagger"), auto_class=AutoModelForTokenClassification, **labels)
    model = AutoModelForTokenClassification.from_pretrained(folder)
    embeddings, ids = model.bert.embeddings, tiny.make_tokenizer().convert_tokens_to_ids
    with torch.no_grad():
        embeddings.word_embeddings.weight[:, 0] = 50
        for label, names in ((1, tiny.NAMES[:-1]), (2, tiny.NAMES[-1:])):
            embeddings.word_embeddings.weight[ids(names), label] = 200
        model.classifier.weight.copy_(torch.eye(3, 32))
    model.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def finding_model(tiny_model, sample_rows, tmp_path_factory):
    """The folder of the tiny model with a span head, for which one name is a place and the others are people."""
    model, folder = SSLREForRelationExtraction.from_pretrained(tiny_model), tmp_path_factory.mktemp("finding")
    rows = [
        row | {side: row[side] | {"type": "place" if row[side]["name"] == "pia" else "person"} for side in "ht"}
        for row in sample_rows
    ]
    fit_entities(model, rows, SimpleNamespace(seed=0, bf16=False))
    model.save_pretrained(folder)
    return str(folder)
