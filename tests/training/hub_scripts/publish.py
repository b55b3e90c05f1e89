"""Push in each of the ways that users do, load the results back, and print what they predict."""

import json
import os
import sys
from pathlib import Path

from huggingface_hub import HfApi
from transformers import AutoConfig, AutoModel, AutoProcessor, AutoTokenizer, pipeline

# isort: split
import tiny

import hf_sslre

assert os.environ["HF_ENDPOINT"].startswith("http://127.0.0.1:")
encoder, folder = sys.argv[1:]
pair = {"text": "ada was born in ben .", "head": "ada", "tail": "ben"}

args = tiny.quick_arguments(
    f"{folder}/run", method="supervised", num_train_epochs=1, save_strategy="epoch", push_to_hub=True,
    hub_model_id="tester/trainer", hub_token="hf_secret_token", hub_strategy="checkpoint",
)  # fmt: skip
trainer = hf_sslre.SSLRETrainer(
    encoder, args, train_dataset=tiny.make_rows(48), eval_dataset=tiny.make_rows(60, seed=1)
)
Path(folder, "run/audit").mkdir()
for name in ("train.jsonl", "audit/report.html"):
    Path(folder, "run", name).write_text("ada is a native of ben")
trainer.train()
trainer.model.push_to_hub("tester/model", tags=["mine"])
trainer.push_to_hub(language="en", license="mit")
reloaded = AutoModel.from_pretrained("tester/trainer")
reloaded.push_to_hub("tester/edited")
reloaded.save_pretrained(f"{folder}/copy", push_to_hub=True, repo_id="tester/saved")
pipeline("relation-extraction", model=reloaded).push_to_hub("tester/pipeline")

report = {"trained": pipeline("relation-extraction", model=trainer.model)(pair, top_k=None)}
for repo in ("trainer", "model", "saved", "pipeline"):
    report[repo] = pipeline("relation-extraction", model=f"tester/{repo}")(pair, top_k=None)
classes = (AutoConfig, AutoModel, AutoProcessor, AutoTokenizer)
report["modules"] = [type(auto.from_pretrained("tester/model")).__module__ for auto in classes]
report["predicted"] = next(hf_sslre.Predictor("tester/model").predict([tiny.make_row(*pair.values())]))["prediction"]
HfApi().create_repo("tester/onnx")
HfApi().upload_folder(repo_id="tester/onnx", folder_path=hf_sslre.export_onnx("tester/model", f"{folder}/onnx"))
report["onnx"] = pipeline("relation-extraction", model=hf_sslre.Predictor("tester/onnx").model)(pair, top_k=None)
try:
    hf_sslre.Predictor("tester/absent")
except hf_sslre.SSLREError as error:
    report["absent"] = str(error)
print(json.dumps(report))
