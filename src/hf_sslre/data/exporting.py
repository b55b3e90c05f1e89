"""Write a folder of Parquet files with a data set card, which plain `datasets.load_dataset` opens."""

import textwrap
from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
from datasets import Dataset
from huggingface_hub import DatasetCardData

from hf_sslre.data.rows import labels_of
from hf_sslre.data.writing import output_folder, to_json
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath

_CARD = """\
---
{metadata}
---
# Relation extraction rows

{description}

Each row has a `text`, a head `h` and a tail `t`, and a `relation`. An entity's `pos` counts characters, and its end is
exclusive.

| split | rows |
|---|---|
{sizes}

## Labels

{labels}
"""


def export_dataset(data: Dataset | Mapping[str, Dataset], folder: StrPath, overwrite: bool = False) -> None:
    """Export what `load_relations` returned. A lone `Dataset` that names no split becomes "train"."""
    splits = data if isinstance(data, Mapping) else {str(data.split or "train"): data}
    with output_folder(folder, overwrite) as draft:
        try:
            for split, dataset in splits.items():
                dataset.to_parquet(draft / _file_of(split))
        except pa.ArrowNotImplementedError as error:
            raise SSLREError(f"a column has no Parquet form: {error}") from None
        (draft / "README.md").write_text(_card(splits), encoding="utf-8")


def _file_of(split: str) -> str:
    if not split.isidentifier():
        raise SSLREError(f"{split!r} cannot name a split: use letters, digits and underscores")
    return f"data/{split}.parquet"


def _card(splits: Mapping[str, Dataset]) -> str:
    info = next(iter(splits.values())).info
    files = [{"split": str(split), "path": _file_of(split)} for split in splits]
    metadata = DatasetCardData(
        task_categories=["text-classification"],
        tags=["relation-extraction"],
        configs=[{"config_name": "default", "data_files": files}],
    )
    card = _CARD.format(
        metadata=metadata.to_yaml(),
        description=info.description or "Exported by hf_sslre.",
        sizes="\n".join(f"| {split} | {len(dataset):,} |" for split, dataset in splits.items()),
        labels=_code("\n".join(f"{count:>9,}  {to_json(label)}" for label, count in _labels(splits).most_common())),
    )
    return card + (f"\n## Citation\n\n{_code(info.citation)}\n" if info.citation else "")


def _labels(splits: Mapping[str, Dataset]) -> Counter[str]:
    rows = (row for dataset in splits.values() for row in dataset.select_columns("relation"))
    return Counter(label for row in rows for label in labels_of(row))


def _code(text: str) -> str:
    """An indented block, which no label can break out of."""
    return textwrap.indent(text, "    ")
