import sys
from pathlib import Path

import pytest
import tiny
from transformers import AutoModel

# The benchmarks are not installed with the package.
sys.path.append(str(Path(__file__).parents[2]))


@pytest.fixture(scope="session")
def easy_encoder(tmp_path_factory):
    """Like a pretrained encoder, it starts with the sentence's words in every state. A few steps then suffice."""
    folder = tiny.save_encoder(tmp_path_factory.mktemp("easy"), num_hidden_layers=1)
    model = AutoModel.from_pretrained(folder)
    model.embeddings.position_embeddings.weight.data *= 0.2
    model.embeddings.token_type_embeddings.weight.data *= 0.2
    model.encoder.layer[0].attention.output.dense.weight.data *= 10
    model.save_pretrained(folder)
    return str(folder)
