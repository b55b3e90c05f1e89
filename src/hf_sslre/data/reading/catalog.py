"""Data sets that can be read by name: the standard ones, and those on the Hub."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from hf_sslre.errors import SSLREError

PUBLIC_BASE_URL = "https://thunlp.oss-cn-qingdao.aliyuncs.com/opennre/benchmark"
MIRROR_VARIABLE = "HF_SSLRE_MIRROR"
_FILE_SUFFIXES = {"train": "train", "validation": "val", "test": "test"}
_HUB_NAME = re.compile(r"(([\w-][\w.-]*)/[\w.-]+)(?::(\w+))?")
_FILE_NAME = re.compile(r"\.([a-z]{2,7}|bz2)$", re.IGNORECASE)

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


def hub_set(source: object) -> tuple[str, str | None] | None:
    """The name and split of a data set on the Hub, as in "owner/name:test", or in a folder that `datasets` opens.

    What looks like a mistyped path is not looked for on the Hub: a name with an extension, or inside a folder here.
    """
    if not isinstance(source, str | os.PathLike):
        return None
    given = os.fspath(source)
    for folder, split in ((given, None), given.rpartition(":")[::2]):
        if folder and os.path.isdir(folder):  # noqa: PTH112
            return None if any(Path(folder).rglob("*.ann")) else (folder, split)
    named = _HUB_NAME.fullmatch(source) if isinstance(source, str) else None
    return (named[1], named[3]) if named and not Path(named[2]).exists() and not _FILE_NAME.search(named[1]) else None
