"""The names of representations and detectors. Nothing heavy is imported, so that `--help` can list them."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from hf_sslre.errors import SSLREError

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
EPOCHS = 10
FIT_ROWS = 20_000

TERMS = tuple(
    f"{weight}-{unit}-{lengths}"
    for weight in ("count", "tfidf")
    for unit in ("word", "char")
    for lengths in ("1", "2", "1+2")
)
ADVERSARIAL = ("aae-random", "aae-gaussian", "aae-kmeans", "aae-dbscan")
AUTOENCODERS = ("ae", "ae-per-relation", *ADVERSARIAL)
REPRESENTATIONS = (*TERMS, "sentence", "shared", *AUTOENCODERS)
INPUTS = {"original": ("sentence",), "improved": ("head", "tail", "span", "sentence")}

DETECTORS = ("lof", "knn", "sod", "pca", "vae", "iforest", "loda")
RANDOM_DETECTORS = ("vae", "iforest", "loda")


def shown_name(encoder: str) -> str:
    """Results are passed on, so they hold no absolute path."""
    return Path(encoder).name if Path(encoder).is_absolute() else encoder


def check_choice(what: str, value: str, known: Collection[str]) -> None:
    if value not in known:
        raise SSLREError(f"unknown {what} {value!r}: choose from {', '.join(known)}")


@dataclass(frozen=True)
class Representation:
    """A way to turn rows into vectors. Term counts ignore `encoder`; only autoencoders read `input` and `epochs`."""

    kind: str = "shared"
    encoder: str = DEFAULT_ENCODER
    input: str = "improved"
    epochs: int = EPOCHS

    def __post_init__(self) -> None:
        check_choice("representation", self.kind, REPRESENTATIONS)
        check_choice("input", self.input, INPUTS)
        if self.epochs < 1:
            raise SSLREError(f"epochs must be at least 1, not {self.epochs}")

    @property
    def is_learned(self) -> bool:
        """Whether it is an autoencoder's code, and so depends on the seed."""
        return self.kind in AUTOENCODERS

    def __str__(self) -> str:
        return self.kind if self.kind in TERMS else f"{self.kind} ({shown_name(self.encoder)})"


@dataclass(frozen=True)
class LabelFree:
    """Settings of a label-free audit. It ranks rows and cannot tell how many are wrong, so `flag_share` is a choice."""

    representation: str = "shared"
    input: str = "improved"
    detector: str = "knn"
    flag_share: float = 0.1
    cache_dir: str | None = None  # for the pretrained vectors

    def __post_init__(self) -> None:
        Representation(self.representation, input=self.input)  # Checks both names.
        check_choice("detector", self.detector, DETECTORS)
        if not 0 < self.flag_share < 1:
            raise SSLREError(f"the share to flag lies between 0 and 1, such as 0.1, not {self.flag_share}")
