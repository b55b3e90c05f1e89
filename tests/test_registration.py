"""The order `transformers` first is tested with the pushes, in training/test_hub.py."""

import subprocess
import sys

PACKAGE_FIRST = """
import sys
import hf_sslre
assert not {"torch", "transformers", "numpy"} & set(sys.modules)

from transformers import AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
from transformers import AutoConfig, AutoModel, AutoProcessor, pipeline
assert type(AutoConfig.from_pretrained(sys.argv[1])) is hf_sslre.SSLREConfig
assert type(AutoModel.from_pretrained(sys.argv[1])) is hf_sslre.SSLREForRelationExtraction
assert type(AutoModel.from_config(AutoConfig.from_pretrained(sys.argv[1]))) is hf_sslre.SSLREForRelationExtraction
assert AutoProcessor.from_pretrained(sys.argv[1]).tokenizer.get_vocab() == tokenizer.get_vocab()
for trust in (None, True):
    extractor = pipeline("relation-extraction", model=sys.argv[1], trust_remote_code=trust)
    assert type(extractor) is hf_sslre.RelationExtractionPipeline
print(extractor("ada founded ben .", head="ada", tail="ben")[0]["label"])
"""


def test_a_plain_import_is_light_and_registers_everything(tiny_model):
    command = [sys.executable, "-c", PACKAGE_FIRST, tiny_model]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.stdout == "founded\n", done.stderr
