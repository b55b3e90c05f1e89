"""The `datasets` loading script. `load_dataset` no longer runs scripts, so the builder is run directly."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa

from hf_sslre.data.reading import ReadingOptions, file_rows
from hf_sslre.data.reading.catalog import MIRROR_VARIABLE, PUBLIC_BASE_URL, STANDARD_SETS, split_files
from hf_sslre.data.rows import Row
from hf_sslre.data.tables import split_tables
from hf_sslre.errors import SSLREError

# The cache is keyed on this and never on the code: raise it whenever the same file would give other rows.
_VERSION = datasets.Version("1.1.0")


@dataclass
class RelationsConfig(datasets.BuilderConfig):
    base_url: str = PUBLIC_BASE_URL
    options: ReadingOptions | None = None


class Relations(datasets.GeneratorBasedBuilder):
    """The standard sets by `config_name`, or your own files with `config_name="local"` and `data_files`."""

    BUILDER_CONFIG_CLASS = RelationsConfig
    BUILDER_CONFIGS = [RelationsConfig(name=name, version=_VERSION) for name in (*STANDARD_SETS, "local")]
    DEFAULT_CONFIG_NAME = "local"

    def __init__(self, **settings: Any) -> None:
        if mirror := os.environ.get(MIRROR_VARIABLE):
            settings.setdefault("base_url", mirror)
        super().__init__(**{"dataset_name": "hf_sslre"} | settings)

    def _info(self) -> datasets.DatasetInfo:
        if known := STANDARD_SETS.get(self.config.name):
            return datasets.DatasetInfo(description=known.description, citation=known.citation)
        return datasets.DatasetInfo()

    def _split_generators(self, dl_manager: datasets.DownloadManager) -> list[datasets.SplitGenerator]:
        options = self.config.options or ReadingOptions()
        files = self._files(dl_manager)
        tables = split_tables(
            {split: chain(*(file_rows(path, options) for path in paths)) for split, paths in files.items()}
        )
        # Known only now, since the last row may bring a column, an id or a second label.
        self.info.features = datasets.Features.from_arrow_schema(next(iter(tables.values())).schema)
        return [datasets.SplitGenerator(split, gen_kwargs={"table": table}) for split, table in tables.items()]

    def _generate_examples(self, table: pa.Table) -> Iterator[tuple[int, Row]]:
        yield from enumerate(row for batch in table.to_batches() for row in batch.to_pylist())

    def _files(self, dl_manager: datasets.DownloadManager) -> dict[str, list[str]]:
        if self.config.name not in STANDARD_SETS:
            if not self.config.data_files:
                raise SSLREError(f"give data_files, or a config_name from {', '.join(STANDARD_SETS)}")
            return {str(split): dl_manager.download(list(paths)) for split, paths in self.config.data_files.items()}
        base = self.config.base_url.rstrip("/")
        return {
            split: [_download(dl_manager, f"{base}/{file}")] for split, file in split_files(self.config.name).items()
        }


def load_standard_set(name: str, options: ReadingOptions) -> datasets.DatasetDict:
    builder = Relations(config_name=name, options=options)
    builder.download_and_prepare()
    return builder.as_dataset()


def load_hub_set(name: str, split: str | None, subset: str | None) -> dict[str, datasets.Dataset]:
    """The raw splits, or just the one named, of a data set on the Hub or in a folder."""
    try:
        if any(Path(name, file).is_file() for file in ("state.json", "dataset_dict.json")):
            loaded = datasets.load_from_disk(name)
        else:
            loaded = datasets.load_dataset(name, subset)
    except Exception as error:  # The Hub, the network and each file type have errors of their own.
        fault = "is no folder of a data set" if Path(name).is_dir() else "is no file here, and no data set on the Hub"
        reason = " ".join(str(error.__cause__ or error).split())[:300]
        advice = " (--subset names a config)" if "config" in reason.lower() else ""
        raise SSLREError(f"{name} {fault} that can be opened: {reason}{advice}") from error
    splits = {str(key): rows for key, rows in loaded.items()} if isinstance(loaded, dict) else {"train": loaded}
    if split is not None and split not in splits:
        raise SSLREError(
            f"{name} has no split {split!r}, only {', '.join(splits)}: name one, as in {name}:{min(splits)}"
        )
    return splits if split is None else {split: splits[split]}


def _download(dl_manager: datasets.DownloadManager, url: str) -> str:
    try:
        return dl_manager.download(url)
    except Exception as error:  # Each protocol that fsspec speaks has errors of its own.
        raise SSLREError(
            f"could not download {url} ({type(error).__name__}): try again, "
            f"or set {MIRROR_VARIABLE} to a URL or folder with the same layout"
        ) from error
