"""An exported model, run by ONNX Runtime. It starts quickly, since it imports neither PyTorch nor Transformers."""

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from hf_sslre.errors import SSLREError, import_extra
from hf_sslre.files import StrPath
from hf_sslre.lookup import model_file
from hf_sslre.model.batching_sslre import CPU_BATCH_TOKENS, Outputs, own_batches, zero_outputs
from hf_sslre.model.decisions_sslre import rule_out
from hf_sslre.model.errors_sslre import naming_damaged_files
from hf_sslre.model.packing_sslre import Passages, pack_arrays
from hf_sslre.model.settings_sslre import Settings

ONNX_FILE = "model.onnx"
WEIGHTS_FILE = "model.onnx_data"
SPAN_HEAD_FILE = "span_head.onnx"


class ExportConfig(Settings):
    def __init__(self, stored: dict[str, Any]) -> None:
        super().__init__(**{field.name: stored[field.name] for field in fields(Settings) if field.name in stored})
        self.onnx_precision = stored["onnx_precision"]
        # Transformers does not store the two labels that it has by default.
        labels = stored.get("id2label", {0: "LABEL_0", 1: "LABEL_1"})
        self.id2label = {int(index): label for index, label in labels.items()}
        self.label2id, self.num_labels = {label: index for index, label in self.id2label.items()}, len(labels)


class Export:
    """Runs on the CPU. `stored` is its config.json, and `hub` is as for `from_pretrained`."""

    def __init__(self, name: StrPath, stored: dict[str, Any], **hub: Any) -> None:
        self.name, self.hub, self.config = name, hub, ExportConfig(stored)
        names = ONNX_FILE, SPAN_HEAD_FILE, WEIGHTS_FILE, "tokenizer.json", "tokenizer_config.json"
        graph, span_head, _, vocabulary, special = (model_file(name, file, **hub) for file in names)
        self._session = _session(graph or Path(name, ONNX_FILE))
        self.span_session: Any = _session(span_head or Path(name, SPAN_HEAD_FILE)) if self.config.span_head else None
        with naming_damaged_files(name, hub.get("subfolder", "")):
            self.tokenizer = _Tokenizer(vocabulary, special) if vocabulary and special else self.processor().tokenizer

    def processor(self) -> Any:
        """This imports Transformers, which alone can run a tokenizer that has no tokenizer.json."""
        from hf_sslre.model.processing_sslre import SSLREProcessor

        return SSLREProcessor.from_pretrained(str(self.name), **self.hub)

    def run(
        self,
        passages: Passages,
        max_tokens: int | None = None,
        share: tuple[int, int] = (0, 1),
        progress: str | None = None,
        type_limits: bool = True,
    ) -> Outputs:
        """As `run_model`."""
        pairs, markers = np.arange(len(passages)), str(self.config.markers)
        outputs = zero_outputs(len(pairs), self.config)
        for places in own_batches(passages, pairs, markers, max_tokens or CPU_BATCH_TOKENS, share, progress):
            logits, outputs.embeddings[places], _ = self.score(pack_arrays(passages, places, markers))
            if type_limits:
                rule_out(logits, passages.types[places], self.config)
            outputs.logits[places] = logits
        return outputs

    def score(self, inputs: dict[str, Any], with_states: bool = False) -> tuple[np.ndarray, np.ndarray, Any]:
        """For one packed batch: the logits, the embeddings, and if asked, the input of the span head."""
        logits, embeddings = zero_outputs(len(inputs["marker_slots"]), self.config)
        wanted = [given.name for given in self._session.get_inputs()]  # Exports of formats 1 and 2 lack `type_ids`.
        outputs, states = ["logits", "embeddings", *(["text_states"] if with_states else [])], []
        for chosen, block in padded_blocks(**inputs):
            logits[chosen], embeddings[chosen], *more = self._session.run(
                outputs, {name: block[name] for name in wanted}
            )
            states += more
        return logits, embeddings, np.concatenate(states)[inputs["token_slots"]] if with_states else None


class _Tokenizer:
    """As much of a fast tokenizer as `tokenise` uses."""

    is_fast = True

    def __init__(self, vocabulary: Path, settings: Path) -> None:
        self._backend = backend = Tokenizer.from_file(str(vocabulary))
        backend.no_truncation()
        backend.no_padding()
        stored = json.loads(settings.read_bytes())
        for role in ("bos", "cls", "eos", "sep", "unk"):
            token = stored.get(f"{role}_token")
            token = token["content"] if isinstance(token, dict) else token
            setattr(self, f"{role}_token_id", backend.token_to_id(token) if token else None)

    def __call__(self, texts: list[str], add_special_tokens: bool, split_special_tokens: bool, **_: Any) -> Any:
        self._backend.encode_special_tokens = split_special_tokens
        return SimpleNamespace(encodings=self._backend.encode_batch(texts, add_special_tokens=add_special_tokens))


def _threads() -> int:
    """As many as PyTorch would use. 0 is one for each physical core."""
    if torch := sys.modules.get("torch"):
        return torch.get_num_threads()
    given = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return int(given) if given.isdecimal() else 0


def _session(file: Path) -> Any:
    runtime = import_extra("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = _threads()
    options.enable_mem_pattern = False  # It is kept for each shape, and shapes do not repeat.
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Idle threads would slow the next session.
    slower = ["SkipLayerNormFusion"]  # On the CPU, than the two steps that it joins.
    try:
        return runtime.InferenceSession(str(file), options, ["CPUExecutionProvider"], disabled_optimizers=slower)
    except Exception as error:  # Its errors share no other base class.
        raise SSLREError(f"{file} is missing, damaged or cut off, so export it again ({error})") from None


def padded_blocks(
    input_ids: np.ndarray,
    position_ids: np.ndarray,
    entity_ids: np.ndarray,
    marker_slots: np.ndarray,
    token_slots: np.ndarray,
    block_owners: list[np.ndarray],
    type_ids: np.ndarray,
) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
    """For each block of a packed batch, which pairs it holds, and the graph's inputs."""
    padded = np.zeros((2, sum(owners.size for owners in block_owners)), np.int64)
    padded[:, token_slots] = input_ids, position_ids
    markers, start = token_slots[marker_slots], 0
    for owners in block_owners:
        end = start + owners.size
        chosen = (start <= markers[:, 0]) & (markers[:, 0] < end)
        if chosen.any():
            ids, positions = padded[:, start:end].reshape(2, *owners.shape)
            block = {"input_ids": ids, "position_ids": positions, "owners": owners}
            block |= {"entity_ids": entity_ids[chosen], "type_ids": type_ids[chosen]}
            yield chosen, block | {"marker_slots": markers[chosen] - start}
        start = end
