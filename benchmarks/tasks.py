"""The benchmark tasks, and what a system may know of one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hf_sslre.data.descriptions import Schema, load_schema
from hf_sslre.data.reading import read_rows
from hf_sslre.data.rows import Row, find_negative_label
from hf_sslre.selection.entries import UNLABELLED
from hf_sslre.training.arguments import SSLRETrainingArguments
from hf_sslre.training.setup import bare_rows, label_names

UNKNOWN = "?"
FEW_LABELS = {"semeval-400": 400}
SUITE = [
    *("semeval40", "nyt", "chemprot", "semeval-rules", "semeval-mixtral"),
    *("crowdtruth-distant", "crowdtruth-worker", "scier-kb", "conll04-kb"),
]


@dataclass(frozen=True)
class Task:
    """A folder of rows with one label each. The noisy SemEval tasks borrow the clean one's test rows.

    `semeval-400` has no folder. It is `semeval`, shuffled, with a label on its first 400 rows only.
    """

    folder: Path

    def rows(self, part: str) -> list[Row]:
        if part == "train" and self.folder.name in FEW_LABELS:
            rows, count = self._shuffled_semeval(), FEW_LABELS[self.folder.name]
            return rows[:count] + [row | {"relation": None} for row in rows[count:]]
        file = self.folder / f"{part}.jsonl"
        borrows = part == "test" and self._is_semeval and not file.exists()
        return list(read_rows(self.folder.with_name("semeval") / file.name if borrows else file))

    def gold(self) -> list[str]:
        """The true label of each training row, or UNKNOWN."""
        if self.folder.name in FEW_LABELS:
            return [row["relation"] for row in self._shuffled_semeval()]
        if self.folder.name == "semeval":
            return [row["relation"] for row in self.rows("train")]
        return (self.folder / "train.gold.txt").read_text().splitlines()

    def true_rows(self) -> list[Row]:
        rows = zip(self.rows("train"), self.gold(), strict=True)
        return [row | {"relation": true, "votes": []} for row, true in rows if true != UNKNOWN]

    def descriptions(self) -> Schema:
        own = self.folder / ("schema.json" if (self.folder / "schema.json").exists() else "descriptions.json")
        return load_schema("semeval" if self._is_semeval and not own.exists() else own)

    def audited(self) -> tuple[list[Row], np.ndarray, np.ndarray]:
        """The rows to audit, the places of those whose truth is known, and which of these have a wrong label."""
        rows = self.rows("train")
        if (self.folder / "noise.jsonl").exists():
            judged = self.rows("noise")
            negative = find_negative_label(label_names(rows))
            places = np.flatnonzero([row["relation"] != negative for row in judged])
            return rows + judged, len(rows) + places, np.array([judged[place]["is_noise"] for place in places])
        gold = np.array(self.gold())
        places = np.flatnonzero(gold != UNKNOWN)
        return rows, places, (gold != [row["relation"] for row in rows])[places]

    def _shuffled_semeval(self) -> list[Row]:
        rows = Task(self.folder.with_name("semeval")).rows("train")
        return [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]

    @property
    def _is_semeval(self) -> bool:
        return self.folder.name.startswith("semeval")


@dataclass
class Run:
    """All that a system is given. It holds no test row, and its rows lose every column that could tell the truth."""

    rows: list[Row]
    encoder: str
    settings: dict[str, Any]  # Training arguments, with the seed.
    scratch: Path

    def __post_init__(self) -> None:
        self.rows = bare_rows(self.rows)
        self.labels = label_names(self.rows)
        ids = {label: index for index, label in enumerate(self.labels)}
        self.given = np.array([ids.get(row["relation"], UNLABELLED) for row in self.rows])
        self.seed: int = self.settings["seed"]

    def arguments(self, **settings: Any) -> SSLRETrainingArguments:
        return SSLRETrainingArguments(
            output_dir=str(self.scratch), save_strategy="no", learn_entities=False, **self.settings | settings
        )
