"""The standard data sets that can be read by name."""

from dataclasses import dataclass
from pathlib import Path

from hf_sslre.errors import SSLREError

PUBLIC_BASE_URL = "https://thunlp.oss-cn-qingdao.aliyuncs.com/opennre/benchmark"
MIRROR_VARIABLE = "HF_SSLRE_MIRROR"
_FILE_SUFFIXES = {"train": "train", "validation": "val", "test": "test"}

_RIEDEL = """@inproceedings{riedel2010modeling,
  title = {Modeling Relations and Their Mentions without Labeled Text},
  author = {Riedel, Sebastian and Yao, Limin and McCallum, Andrew},
  booktitle = {ECML PKDD},
  year = {2010}
}"""
_GAO = """@inproceedings{gao2021manual,
  title = {Manual Evaluation Matters: Reviewing Test Protocols of Distantly Supervised Relation Extraction},
  author = {Gao, Tianyu and others},
  booktitle = {Findings of ACL},
  year = {2021}
}"""
_HENDRICKX = """@inproceedings{hendrickx2010semeval,
  title = {SemEval-2010 Task 8: Multi-Way Classification of Semantic Relations between Pairs of Nominals},
  author = {Hendrickx, Iris and others},
  booktitle = {SemEval},
  year = {2010}
}"""


@dataclass(frozen=True)
class StandardSet:
    description: str
    citation: str
    splits: tuple[str, ...] = ("train", "validation", "test")


STANDARD_SETS = {
    # It has no validation file, and the test rows must never stand in for one.
    "nyt10": StandardSet("New York Times sentences labelled from Freebase.", _RIEDEL, ("train", "test")),
    "nyt10m": StandardSet("NYT10 with merged relations and a manually annotated test set.", f"{_GAO}\n{_RIEDEL}"),
    "wiki20m": StandardSet("Wikipedia sentences labelled from Wikidata, with a manually annotated test set.", _GAO),
    "semeval": StandardSet("SemEval-2010 Task 8. The validation rows come from the official training set.", _HENDRICKX),
}


def split_files(name: str) -> dict[str, str]:
    """Each split's file, relative to the base URL."""
    return {split: f"{name}/{name}_{_FILE_SUFFIXES[split]}.txt" for split in STANDARD_SETS[name].splits}


def standard_set(source: object, split: str | None = None) -> tuple[str, str | None] | None:
    """The name and split in "nyt10m" or "nyt10m:test". None for anything else, and for a file of that name."""
    name, _, suffix = source.lower().partition(":") if isinstance(source, str) else ("", "", "")
    if name not in STANDARD_SETS or Path(str(source)).is_file():
        return None
    split = suffix or split
    if split is not None and split not in STANDARD_SETS[name].splits:
        raise SSLREError(f"{name} has no split {split!r}, only {', '.join(STANDARD_SETS[name].splits)}")
    return name, split
