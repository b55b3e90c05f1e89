"""From a task's test sentences to exact triples: F1 and sentences a second, for each way to find the entities.

python -m benchmarks.extraction --tasks TASKS --task conll04-kb --labels true
"""

import argparse
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from transformers import pipeline

from benchmarks.speed import seconds
from benchmarks.tasks import Task
from hf_sslre import Predictor, SSLRETrainer, SSLRETrainingArguments, evaluate_triples, export_onnx, extract_triples
from hf_sslre.cli.allocator import reuse_freed_memory
from hf_sslre.inference.entities import DEFAULT_NER_MODEL
from hf_sslre.training.setup import CPU_ENCODER

ROUTES = ["ner", "learned", "int8"]


def train(task: Task, options: argparse.Namespace, folder: Path) -> None:
    rows = task.true_rows() if options.labels == "true" else task.rows("train")
    settings = {"method": options.method, "num_train_epochs": options.epochs, "seed": options.seed}
    args = SSLRETrainingArguments(str(folder), save_strategy="no", **settings)
    trainer = SSLRETrainer(options.encoder, args, train_dataset=rows)
    trainer.train()
    trainer.save_model()


def routes(model: Path, options: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, Predictor, dict[str, Any]]]:
    """Each route's models are loaded here, so that loading is not timed."""
    predictor = Predictor(model)
    if "ner" in options.routes:
        tagger = pipeline("token-classification", model=options.ner, device=predictor.model.device)
        yield "NER model", predictor, {"ner": tagger}
    if not predictor.config.span_head:  # Extraction would fall back on the NER model.
        print(f"The model kept no span head: {predictor.config.entity_check}")
        return
    if "learned" in options.routes:
        yield "learned", predictor, {}
    if "int8" in options.routes:
        yield "learned, int8", Predictor(export_onnx(model, scratch / "int8", "int8")), {}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=Path, default=Path(os.environ.get("SSLRE_DATA", "."), "..", "tasks"))
    parser.add_argument("--task", default="conll04-kb")
    parser.add_argument("--labels", choices=["true", "noisy"], default="true")
    parser.add_argument("--encoder", default=CPU_ENCODER)
    parser.add_argument("--method", default="sslre")
    parser.add_argument("--epochs", type=float)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", type=Path, help="keep the model here; one that is already there is used as it is")
    parser.add_argument("--routes", nargs="+", default=ROUTES, choices=ROUTES)
    parser.add_argument("--ner", default=DEFAULT_NER_MODEL)
    options = parser.parse_args(argv)
    reuse_freed_memory()
    task = Task(options.tasks / options.task)
    with tempfile.TemporaryDirectory() as scratch:
        model = options.model or Path(scratch, "model")
        if not (model / "config.json").exists():
            train(task, options, model)
        print("| entities | triple precision | recall | F1 | entity F1 | sentences a second | to the first row |")
        rows, rates = task.rows("test"), []
        texts = list(dict.fromkeys(row["text"] for row in rows))
        for name, predictor, finding in routes(model, options, Path(scratch)):
            scores = evaluate_triples(predictor, rows, **finding)  # This also sets up the kernels.
            rates.append(len(texts) / seconds(list, extract_triples(predictor, texts, lines=True, **finding)))
            shares = *(scores[f"micro_{key}"] for key in ("precision", "recall", "f1")), scores["entities"]["f1"]
            cells = (
                name,
                *(f"{100 * share:.1f}" for share in shares),
                f"{rates[-1]:.0f}",
                f"{rates[-1] / rates[0]:.1f}x",
            )
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
