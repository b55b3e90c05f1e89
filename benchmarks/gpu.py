"""Everything that needs a GPU, in one command: the CUDA tests, a default run with a resume, and the speed benchmark.

The weights are random and the rows synthetic, so nothing is downloaded. `--rehearse` runs it small, without a GPU.

python -m benchmarks.gpu
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import BertConfig, BertModel, BertTokenizer, TrainerCallback

from benchmarks import speed
from benchmarks.stock import MARKERS
from hf_sslre import Predictor, SSLRETrainer, SSLRETrainingArguments
from hf_sslre.data.rows import Row
from hf_sslre.data.writing import write_rows

WORDS = [f"w{number}" for number in range(2000)]
RELATIONS = [f"r{number}" for number in range(8)]
_TINY = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}


def save_encoder(folder: Path, **sizes: int) -> None:
    """Of BERT-base's size by default."""
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *MARKERS, *WORDS, *RELATIONS]
    BertTokenizer({token: index for index, token in enumerate(tokens)}).save_pretrained(folder)
    torch.manual_seed(0)
    BertModel(BertConfig(**sizes)).save_pretrained(folder)


def synthetic_rows(count: int, mean_pairs: float, mean_tokens: int, noise: float = 0.2) -> list[Row]:
    """A relation's name is a word. A pair has the relation if that word is its tail."""
    draw, rows = random.Random(0), list[Row]()
    while len(rows) < count:
        words = draw.choices(WORDS, k=max(round(draw.gammavariate(7, mean_tokens / 7)), 6))
        places = draw.sample(range(len(words)), 6)
        for place in places[:3]:
            words[place] = draw.choice(RELATIONS)
        starts = np.cumsum([0, *(len(word) + 1 for word in words)]).tolist()
        pairs = min(1 + round(draw.expovariate(1) * (mean_pairs - 1)), 30)
        for pair in draw.sample(list(permutations(places, 2)), pairs):
            head, tail = ({"name": words[place], "pos": [starts[place], starts[place + 1] - 1]} for place in pair)
            true = tail["name"] if tail["name"] in RELATIONS else "NA"
            given = draw.choice(RELATIONS) if draw.random() < noise else true
            rows.append({"text": " ".join(words), "h": head, "t": tail, "relation": given, "gold": true})
    return rows


class _StopAtFirstCheckpoint(TrainerCallback):
    def on_save(self, *_: Any, **__: Any) -> None:
        raise InterruptedError


def stopped_and_resumed_run(encoder: Path, folder: Path, rows: list[Row], save_steps: int) -> None:
    held_out, rows = rows[: len(rows) // 10], rows[len(rows) // 10 :]
    args = SSLRETrainingArguments(str(folder), disable_tqdm=True, save_strategy="steps", save_steps=save_steps)
    try:
        SSLRETrainer(encoder, args, train_dataset=rows, callbacks=[_StopAtFirstCheckpoint()]).train()
    except InterruptedError:
        trainer = SSLRETrainer(encoder, args, train_dataset=rows)
    else:
        sys.exit("The run saved no checkpoint to resume from.")
    trainer.train(resume_from_checkpoint=True)
    trainer.save_model()
    right = np.mean([row["prediction"] == row["gold"] for row in Predictor(folder).predict(held_out)])
    print(f"Resumed on {args.device} and finished at step {trainer.state.global_step}; held-out accuracy {right:.2f}.")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="a tiny encoder and few rows; needs no GPU")
    small = parser.parse_args(argv).rehearse
    if not small and speed.DEVICE.type != "cuda":
        parser.error("there is no CUDA device: add --rehearse")
    start, root = time.perf_counter(), Path(__file__).parents[1]
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "tests/test_cuda.py"],
        cwd=root,
        env=os.environ | {"SSLRE_TEST_DEVICE": speed.DEVICE.type},
    )
    with tempfile.TemporaryDirectory() as scratch:
        encoder, size = Path(scratch, "encoder"), 300 if small else 16_000
        save_encoder(encoder, **_TINY if small else {})
        # Pairs and tokens in a sentence, as in the tasks of these names.
        tasks = {"nyt": synthetic_rows(size, 3.7, 50), "semeval": synthetic_rows(size // 2, 1, 24)}
        for name, rows in tasks.items():
            write_rows(rows, Path(scratch, name, "train.jsonl"))
        options = ["--works", "train", "later", "predict", *(["--batch-size", "8", "--rows", "32"] if small else [])]
        speed.main(["--tasks", scratch, "--encoder", str(encoder), *options])
        stopped_and_resumed_run(encoder, Path(scratch, "model"), tasks["nyt"][:4000], save_steps=20 if small else 100)
    print(f"The tests {'failed' if tests.returncode else 'passed'}. In all, {time.perf_counter() - start:.0f} s.")
    return tests.returncode


if __name__ == "__main__":
    sys.exit(main())
