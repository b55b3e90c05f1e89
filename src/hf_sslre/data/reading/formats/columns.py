"""Recognise what a table's columns hold from their names."""

from collections.abc import Iterable, Mapping

from hf_sslre.data.rows import LABEL_COLUMNS, brief, plain_name
from hf_sslre.errors import SSLREError

# Names are compared without case and punctuation. Within each list, an earlier name beats a later one.
_ROW_COLUMNS = {
    "text": "text sentence senttext sent sentences context sentencetext passage content",
    "tokens": "token tokens words",
    "relation": LABEL_COLUMNS,
}
_SIDE_PREFIXES = (
    ("h", "t"),
    ("head", "tail"),
    ("headentity", "tailentity"),
    ("subj", "obj"),
    ("subject", "object"),
    ("subjectentity", "objectentity"),
    ("sub", "obj"),
    ("e1", "e2"),
    ("entity1", "entity2"),
    ("ent1", "ent2"),
    ("entitya", "entityb"),
    ("arg1", "arg2"),
    ("em1", "em2"),
    ("term1", "term2"),
    ("source", "target"),
)
ENTITY_PARTS = {
    "name": "name text word mention entity",
    "pos": "pos span position offsets charspan tokspan tokenspan",
    "start": "start begin offset startchar charstart startidx startindex startpos startoffset starttoken",
    "end": "end endchar charend endidx endindex endpos endoffset endtoken",
    "id": "id qid mid",
    "type": "type label ner",
    "aliases": "aliases alias",
}
ROLES = (
    *_ROW_COLUMNS,
    *(side + part for side in ("head", "tail") for part in ("", "_pos", "_start", "_end", "_id", "_type", "_aliases")),
)

# From a role, such as "text" or "head_start", to the column that holds it.
Columns = dict[str, str]


def find_column(names: Iterable[str], spellings: str) -> str | None:
    return _first(_by_plain_name(names), spellings)


def find_columns(names: Iterable[str], chosen: Mapping[str, str]) -> Columns:
    """The user's `chosen` columns that exist, and usual names for the other roles. Choosing "" leaves a role empty."""
    names = list(names)
    known = _by_plain_name(names)
    picked = {role: name if name in names else known.get(plain_name(name)) for role, name in chosen.items() if name}
    free = {plain: name for plain, name in known.items() if name not in picked.values()}
    found = {role: _first(free, spellings) for role, spellings in _ROW_COLUMNS.items()} | _entity_columns(free, chosen)
    return {role: name for role, name in (found | dict.fromkeys(chosen) | picked).items() if name is not None}


def check_chosen_columns(names: Iterable[str], chosen: Mapping[str, str]) -> None:
    names = list(names)
    found = find_columns(names, chosen)
    for role, name in chosen.items():
        if role not in ROLES:
            raise SSLREError(f"{brief(role)} is not a column's role; choose from {', '.join(ROLES)}")
        if name and role not in found:
            raise SSLREError(f"has no column {brief(name)}, only {listed(names)}")


def locates(columns: Columns, side: str) -> bool:
    return any(side + part in columns for part in ("", "_pos", "_start"))


def listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(map(brief, names[:20])) + ", ..." * (len(names) > 20)


def entity_parts(keys: Iterable[str]) -> dict[str, str]:
    """From part to key, for an entity that is an object of its own."""
    known = _by_plain_name(keys)
    return {part: key for part, spellings in ENTITY_PARTS.items() if (key := _first(known, spellings))}


def _entity_columns(known: dict[str, str], chosen: Mapping[str, str]) -> Columns:
    """Those of the first pair of prefixes that locates both entities, so that a stray "source" is not a head."""
    candidates = [
        _side_columns(known, "head", head) | _side_columns(known, "tail", tail) for head, tail in _SIDE_PREFIXES
    ]
    return max(candidates, key=lambda found: sum(locates(found | dict(chosen), side) for side in ("head", "tail")))


def _side_columns(known: dict[str, str], side: str, prefix: str) -> Columns:
    found = {f"{side}_{part}": _first(known, spellings, prefix) for part, spellings in ENTITY_PARTS.items()}
    found[side] = found.pop(f"{side}_name") or known.get(prefix)
    return {role: name for role, name in found.items() if name is not None}


def _by_plain_name(names: Iterable[str]) -> dict[str, str]:
    # Of "Text" and "text" the one already in plain form wins.
    return {plain_name(name): name for name in sorted(names, key=lambda name: name == plain_name(name))}


def _first(known: dict[str, str], spellings: str, prefix: str = "") -> str | None:
    return next((known[prefix + name] for name in spellings.split() if prefix + name in known), None)
