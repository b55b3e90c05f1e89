"""Write a model folder for ONNX Runtime."""

import logging
import re
import tempfile
from itertools import permutations
from pathlib import Path

import numpy as np

from hf_sslre.data.rows import Row
from hf_sslre.errors import SSLREError, import_extra
from hf_sslre.files import StrPath, claim_folder
from hf_sslre.inference.int8 import quantise, tame_outliers
from hf_sslre.inference.loading import load_model
from hf_sslre.inference.onnx_graph import trace
from hf_sslre.inference.onnx_model import ONNX_FILE, WEIGHTS_FILE, OnnxModel, padded_blocks
from hf_sslre.inference.predictor import Predictor

logger = logging.getLogger(__name__)

_FP32_TOLERANCE = 1e-4
_LARGEST_SINGLE_FILE = 2**31 - 2**24  # Protocol Buffers end at 2 GiB.
# Made up, to trace the model, to find its outlying channels, and to check the result.
_PROBES = (
    "[Ada Lovelace], who was born in [London] in 1815, worked with [Charles Babbage] on his engine.",
    "The [fire] in the old mill was caused by a faulty [lamp] (or so the report says).",
    '"We will open an office in [Osaka]," said [Maria Costa], the head of [Northwind Labs]; she gave no date.',
    "[Aspirin] inhibits the [enzyme], and the effect grows with the dose.",
)


def export_onnx(model: StrPath, output: StrPath, precision: str = "fp32", overwrite: bool = False) -> Path:
    """Export a model folder, or a model on the Hub, in `"fp32"` or `"int8"`. Returns the new folder."""
    if precision not in ("fp32", "int8"):
        raise SSLREError(f"the precision of an export is fp32 or int8, not {precision!r}")
    for module in ("onnx", "onnxruntime"):
        import_extra(module, "onnx")
    if any(Path(output).glob("model*.safetensors")):
        raise SSLREError(f"{output} holds a PyTorch model: export into a folder of its own")
    source = load_model(model)
    if isinstance(source, OnnxModel):
        raise SSLREError(f"{model} is already an export: name the folder that `hf-sslre train` wrote")
    with claim_folder(output, overwrite) as folder:
        predictor, rows = Predictor(source.float(), precision="fp32"), _probe_rows()
        expected = predictor.probabilities(rows)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as scratch:
            draft = Path(scratch, "model")
            _write_graph(predictor, rows, precision, draft)
            source.config.onnx_precision = precision
            exported = Predictor(OnnxModel(draft / ONNX_FILE, source.config, source.tokenizer))
            difference = float(np.abs(exported.probabilities(rows) - expected).max())
            if np.isnan(difference) or (precision == "fp32" and difference > _FP32_TOLERANCE):
                raise SSLREError(f"the exported model's scores differ by {difference:.2g}, so it was not saved")
            predictor.processor.save_pretrained(draft)
            source.config.save_pretrained(draft)
            (folder / WEIGHTS_FILE).unlink(missing_ok=True)
            for file in draft.iterdir():
                file.replace(folder / file.name)
        logger.info(
            "Wrote %s. On %d trial pairs its scores are within %.1g of PyTorch's.", folder, len(rows), difference
        )
        return folder


def _write_graph(predictor: Predictor, rows: list[Row], precision: str, folder: Path) -> None:
    onnx = import_extra("onnx", "onnx")
    folder.mkdir()
    file = folder.parent / "traced.onnx"
    if precision == "int8":
        tame_outliers(predictor.model, predictor.processor(rows))
    # Fewer rows than the check uses, so that it finds any size that the trace took for a constant.
    ((_, example),) = padded_blocks(**predictor.processor(rows[-3:], block_cost=None))
    trace(predictor.model, example, file)
    if precision == "int8":
        quantise(file, file.with_stem("int8"))
        file = file.with_stem("int8")
    graph = onnx.load(file)
    is_large = sum(tensor.ByteSize() for tensor in graph.graph.initializer) > _LARGEST_SINGLE_FILE
    onnx.save(graph, folder / ONNX_FILE, save_as_external_data=is_large, location=WEIGHTS_FILE)


def _probe_rows() -> list[Row]:
    rows = []
    for marked in _PROBES:
        text, names = re.sub(r"[][]", "", marked), re.findall(r"\[(.*?)]", marked)
        entities = [{"pos": [text.index(name), text.index(name) + len(name)]} for name in names]
        rows += [{"text": text, "h": head, "t": tail} for head, tail in permutations(entities, 2)]
    return rows
