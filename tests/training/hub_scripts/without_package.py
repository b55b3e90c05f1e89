"""Run the card's example, and more, where hf_sslre cannot be imported."""

import json
import sys

sys.modules["hf_sslre"] = None
example, folder = sys.argv[1:]
namespace = {}
exec(example, namespace)

from transformers import AutoModel, AutoProcessor, pipeline  # noqa: E402

pair = {"text": "ada was born in ben .", "head": "ada", "tail": "ben"}
row = {"text": pair["text"], "h": {"pos": [0, 3]}, "t": {"pos": [16, 19]}}
model = AutoModel.from_pretrained("tester/model", trust_remote_code=True)
processor = AutoProcessor.from_pretrained("tester/model", trust_remote_code=True)
model.save_pretrained(folder)
report = {
    "card": namespace["extractor"](pair, top_k=None),
    "saved_again": pipeline(model=folder, trust_remote_code=True)(pair, top_k=None),
    "logits": list(model(**processor(row)).logits.shape),
}
print(json.dumps(report))
