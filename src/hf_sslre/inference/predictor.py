"""`Predictor`: a trained model, for many rows at a time.

PyTorch and Transformers are imported only where they are used, since an export runs without them.
"""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hf_sslre.data.rows import Row, checked_rows, labels_of
from hf_sslre.distributed import all_reduce, broadcast_items, rank_and_size
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath
from hf_sslre.inference.onnx_runtime import Export
from hf_sslre.lookup import stored_config, without_transformers_bars
from hf_sslre.metrics.scoring import score_logits
from hf_sslre.model.batching_sslre import chunks
from hf_sslre.model.decisions_sslre import check_threshold, decide, found_relations, probabilities
from hf_sslre.model.packing_sslre import report_windows, tokenise
from hf_sslre.model.settings_sslre import check_format_version, check_model_type

if TYPE_CHECKING:
    import torch

logger = logging.getLogger(__name__)

_PRECISIONS: dict[str, dict[str, bool]] = {
    "auto": {},
    "fp32": {"bf16": False},
    "bf16": {"bf16": True},
    "fp16": {"fp16": True},
}
_ADDED_COLUMNS = ("prediction", "score", "relations")


class Predictor:
    """Predicts and evaluates in batches. Rows with the same text share one pass through the encoder.

    Args:
        model: A folder or a name on the Hub, for PyTorch or ONNX Runtime; or a loaded model.
        device: By default an accelerator, if there is one. A loaded model stays where it is.
        precision: `"fp32"`, `"bf16"`, `"fp16"`, or `"auto"`: for a large job, bf16 where that is fast, or else fp16
            on CUDA.
        batch_tokens: The number of tokens in a batch. The default suits the device.
        progress: Show progress bars.
        shared: Share the work among the processes of the current process group. All must make the same calls; the
            first one's rows are read, and all get the results.
        token, revision, subfolder: As for `from_pretrained`.
    """

    def __init__(
        self,
        model: Any,
        *,
        device: "str | int | torch.device | None" = None,
        precision: str = "auto",
        batch_tokens: int | None = None,
        progress: bool = False,
        shared: bool = False,
        token: str | bool | None = None,
        revision: str | None = None,
        subfolder: str = "",
    ) -> None:
        if precision not in _PRECISIONS:
            raise SSLREError(f"the precision is one of {', '.join(_PRECISIONS)}, not {precision!r}")
        if batch_tokens is not None and batch_tokens < 1:
            raise SSLREError(f"a batch holds at least 1 token, not {batch_tokens}")
        if isinstance(model, str | os.PathLike):
            model = load_model(model, token=token, revision=revision, subfolder=subfolder)
            device = "auto" if device is None else device
        self.export: Export | None = model if isinstance(model, Export) else getattr(model, "export", None)
        self.config, self._tokenizer = model.config, model.tokenizer
        if self.export:
            exported = self.export.config.onnx_precision
            if precision not in ("auto", exported) or str(device) not in ("None", "auto", "cpu"):
                raise SSLREError(f"this is an export, which runs on the CPU and in {exported} only")
            precision = "fp32"  # That is, no autocast around it.
        else:
            self.model = model if device is None else model.to(_checked_device(device))
            self._tokenizer = self.processor.tokenizer
        self.progress, self.shared = progress, shared
        self.running: dict[str, Any] = {**_PRECISIONS[precision], "max_tokens": batch_tokens}

    @cached_property
    def model(self) -> Any:
        """The PyTorch model, or an export behind its interface."""
        from hf_sslre.inference.onnx_model import OnnxModel

        return OnnxModel(self.export)  # type: ignore[arg-type]

    @cached_property
    def processor(self) -> Any:
        from hf_sslre.model.processing_sslre import SSLREProcessor

        return SSLREProcessor.for_model(self.model)

    def predict(self, rows: Iterable[Row], threshold: float | None = None) -> Iterator[Row]:
        """Stream each row, in order, plus `prediction`, its `score`, and all `relations` that hold, best first.

        Args:
            threshold: The score that a relation needs, in place of the model's own.
        """
        self._check_threshold(threshold)
        return self._predictions(rows, threshold)

    def evaluate(
        self, rows: Iterable[Row], threshold: float | None = None, bag_pooling: str = "one", curve: bool = False
    ) -> dict[str, Any]:
        """Sentence and bag scores on labelled rows. `curve` adds the bags' precision-recall curve."""
        self._check_threshold(threshold)
        kept: list[Row] = []
        logits = [np.zeros((0, self.config.num_labels), np.float32)]
        for chunk, chunk_logits in self._scored(labelled(checked_rows(rows))):
            kept += chunk
            logits.append(chunk_logits)
        return score_logits(kept, np.concatenate(logits), self.config, threshold, bag_pooling=bag_pooling, curve=curve)

    def probabilities(self, rows: Iterable[Row]) -> np.ndarray:
        """A line for each row, and a column for each of `config.labels`."""
        return probabilities(self.logits(list(checked_rows(rows))), self.config)

    def logits(self, rows: Sequence[Row], title: str | None = None) -> np.ndarray:
        """The raw outputs for rows that are already checked. `title` is for the progress bar."""
        share = rank_and_size() if self.shared else (0, 1)
        logits = self.own_logits(rows, share, progress=title if self.progress else None)
        return all_reduce(logits) if self.shared else logits

    def own_logits(
        self, rows: Sequence[Row], share: tuple[int, int] = (0, 1), cache: Any = None, **options: Any
    ) -> np.ndarray:
        """What this process computes of `logits`. The options are those of `run_model`."""
        passages = tokenise(rows, self._tokenizer, self.config.max_text_length, self.config.entity_types)
        if share[0] == 0:
            report_windows(rows, passages, self._tokenizer, self.config.max_text_length)
        if self.export:
            return self.export.run(passages, self.running["max_tokens"], share, **options).logits
        from hf_sslre.model.running_sslre import run_model

        return run_model(self.model, passages, share=share, cache=cache, **self.running, **options).logits

    def _predictions(self, rows: Iterable[Row], threshold: float | None) -> Iterator[Row]:
        labels, replaced = self.config.labels, set[str]()
        for chunk, logits in self._scored(checked_rows(rows)):
            if found := {name for row in chunk for name in _ADDED_COLUMNS if name in row} - replaced:
                logger.warning("The rows' own %s is replaced in the output.", " and ".join(map(repr, sorted(found))))
                replaced |= found
            scores = probabilities(logits, self.config)
            decided = decide(scores, self.config, threshold)
            holding = found_relations(scores, self.config, threshold)
            best = scores[np.arange(len(chunk)), decided].tolist()
            for place, (row, label_id) in enumerate(zip(chunk, decided.tolist(), strict=True)):
                added = labels[label_id], round(best[place], 6), [labels[i] for i in holding.get(place, ())]
                yield row | dict(zip(_ADDED_COLUMNS, added, strict=True))

    def _scored(self, rows: Iterable[Row]) -> Iterator[tuple[list[Row], np.ndarray]]:
        remaining = chunks(rows, lambda row: (1, len(row["text"])))
        done = 0
        for chunk in broadcast_items(remaining) if self.shared else remaining:
            yield chunk, self.logits(chunk, f"Rows {done + 1:,} to {done + len(chunk):,}")
            done += len(chunk)

    def _check_threshold(self, threshold: float | None) -> None:
        check_threshold(threshold)
        if threshold is not None and self.config.negative_label is None:
            raise SSLREError("this model has no negative label to give a row below the threshold: filter on score")


def load_model(name: StrPath, **hub: Any) -> Any:
    """The model or the export in a folder or on the Hub, with its `tokenizer`."""
    advice = "name the folder that `hf-sslre train` or `hf-sslre export` wrote, or such a model on the Hub"
    stored = stored_config(name, advice, **hub)
    try:
        check_model_type(stored.get("model_type"))
        check_format_version(stored.get("format_version", 1), "model")
    except SSLREError as error:
        raise SSLREError(f"{name}: {error}") from None
    if stored.get("onnx_precision"):
        return Export(name, stored, **hub)
    from hf_sslre.model.modeling_sslre import SSLREForRelationExtraction

    with without_transformers_bars():
        return SSLREForRelationExtraction.from_pretrained(str(name), **hub)


def _checked_device(name: "str | int | torch.device") -> "torch.device":
    """Not Accelerate's choice, which would fix the device of every later Trainer in this process."""
    import torch

    accelerator = torch.accelerator.current_accelerator(check_available=True)
    try:
        device = torch.device((accelerator or "cpu") if name == "auto" else name)
    except RuntimeError:
        raise SSLREError(f"{name!r} is no device here: use cpu, or one such as cuda or cuda:1") from None
    if device.type == "cpu":
        return device
    index = int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index
    if accelerator is None or accelerator.type != device.type or index >= torch.accelerator.device_count():
        raise SSLREError(f"this machine has no device {device.type}:{index}: use --device cpu")
    return torch.device(device.type, index)


def labelled(rows: Iterable[Row]) -> Iterator[Row]:
    for number, row in enumerate(rows, start=1):
        if not labels_of(row):
            raise UnlabelledRowError(f"row {number}: field 'relation': is missing, and evaluation needs every label")
        yield row


class UnlabelledRowError(SSLREError):
    """Whoever knows the file adds its name."""
