"""Recognise a file's format from its first records."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hf_sslre.data.reading.formats.base import Format
from hf_sslre.data.reading.formats.columns import find_columns, locates
from hf_sslre.data.reading.formats.cotype import CoType
from hf_sslre.data.reading.formats.deepke import DeepKE
from hf_sslre.data.reading.formats.fewrel import FewRel
from hf_sslre.data.reading.formats.gids import Gids
from hf_sslre.data.reading.formats.opennre import OpenNRE
from hf_sslre.data.reading.formats.semeval import SemEval
from hf_sslre.data.reading.formats.sent import Sent
from hf_sslre.data.reading.formats.spert import Spert
from hf_sslre.data.reading.formats.table import Table
from hf_sslre.data.reading.formats.tacred import Tacred
from hf_sslre.data.reading.formats.triples import Triples

# Tried in this order; the last fits anything.
FORMATS: dict[str, type[Format]] = {
    "semeval": SemEval,
    "fewrel": FewRel,
    "gids": Gids,
    "cotype": CoType,
    "spert": Spert,
    "triples": Triples,
    "tacred": Tacred,
    "sent": Sent,
    "opennre": OpenNRE,
    "deepke": DeepKE,
    "table": Table,
}


def choose_format(sample: Sequence[Any], name: str | None, chosen: Mapping[str, str]) -> Format:
    candidates = (kind(sample, chosen) for kind in FORMATS.values())
    found = FORMATS[name](sample, chosen) if name else next(candidate for candidate in candidates if candidate.fits())
    found.prepare()
    return found


def is_header(names: Iterable[str], chosen: Mapping[str, str]) -> bool:
    """Whether a row of a table, or an object's keys, name the columns of relation data."""
    if any(name.isdigit() for name in chosen.values()):
        return False
    columns = find_columns(names, chosen)
    return "text" in columns or "tokens" in columns or (locates(columns, "head") and locates(columns, "tail"))
