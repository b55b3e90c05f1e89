"""Damaged files either give sound rows or raise SSLREError. Set SSLRE_FUZZ_ROUNDS for a longer run."""

import gzip
import json
import os
import random
import re
from contextlib import suppress

import pytest
from data.layouts import FACTS, LAYOUTS, as_bytes, brat, json_lines, table

from hf_sslre.data.aligning.labelling import align_corpus
from hf_sslre.data.reading import FORMAT_NAMES, OFFSETS, read_rows
from hf_sslre.data.rows import checked_rows
from hf_sslre.data.tables import split_tables
from hf_sslre.data.writing import json_line
from hf_sslre.errors import SSLREError

ROUNDS = int(os.environ.get("SSLRE_FUZZ_ROUNDS", 25))
VALUES = [None, True, -1, 0, 3, 1.5, 10**30, float("inf"), "", " ", "_", "[]", "{'a': {1}}", "\u0301", "\ud800", "İß"]
VALUES += [[], [[]], [None], [1, 2], ["a", "b", "c"], [[1], {}], {}, {"name": []}, {"pos": {}}, "9" * 5_000]
SCRAPS = [*'\t\n\r\0,;"[]{}:<>\\ -0', "<e1>", "</e2>", "\ufeff", "\u0308", "\x85", "null", "9" * 5_000, "[" * 2_000]
TRIPLES = [(head, label, tail) for _, head, tail, label in FACTS]
TEXT = " ".join(fact[0] for fact in FACTS)


def with_odd_value(value, rng):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.15:
        return rng.choice(VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = with_odd_value(value[key], rng)
    return value


def damaged(content, rng):
    if isinstance(content, str) and rng.random() < 0.6:
        with suppress(ValueError):
            return json.dumps(with_odd_value(json.loads(content), rng)).encode()
        with suppress(ValueError):
            records = [json.loads(line) for line in content.splitlines()]
            return "\n".join(json.dumps(with_odd_value(r, rng) if rng.random() < 0.6 else r) for r in records).encode()
    pieces = re.split(rb"\b", as_bytes(content))
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(pieces))
        pieces[at] = rng.choice(
            [b"", rng.choice(pieces), rng.choice(SCRAPS).encode(), pieces[at] * 2, rng.randbytes(1)]
        )
    data = gzip.compress(b"".join(pieces), mtime=0) if rng.random() < 0.05 else b"".join(pieces)
    return data[: rng.randint(0, len(data))] if rng.random() < 0.1 else data


def assert_sound_or_refused(rows):
    try:
        rows = list(rows)
    except SSLREError as error:
        assert "\n" not in str(error) and len(str(error)) < 3_000
    else:
        assert len([json_line(row) for row in checked_rows(rows)]) == len(split_tables({"all": rows})["all"])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows(save, tmp_path, layout):
    rng = random.Random(layout)
    choices = {"format": FORMAT_NAMES, "offsets": OFFSETS, "add_negatives": [True], "skip_invalid": [True]}
    for _ in range(ROUNDS):
        options = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.25}
        assert_sound_or_refused(read_rows(save(damaged(LAYOUTS[layout], rng)), invalid_folder=tmp_path, **options))


@pytest.mark.parametrize(
    ("role", "name", "content"),
    [
        ("kb", "kb", table(TRIPLES)),
        ("kb", "kb", json_lines(TRIPLES)),
        (
            "kb",
            "kb",
            json_lines({"h": {"name": h, "aliases": ["Z"]}, "label": r, "t": t, "t_id": t} for h, r, t in TRIPLES),
        ),
        ("kb", "kb.ttl", '@prefix : <a:/> .\n:Bram a :Person ; :works_for :Q1 .\n:Q1 :label "Velora Labs"@en .\n'),
        ("entities", "names", "/m/1\tBram\tB\n/m/2\tpoet\tP\n"),
        ("corpus", "corpus", TEXT),
        ("corpus", "corpus", json_lines([{"text": TEXT, "page": 1}] * 2)),
        ("entities", "names.csv", "id,name,type,aliases\n1,Bram,person,B|Br\n"),
        ("entities", "names", json_lines([{"id": 1, "name": "Bram", "aliases": ["B"]}, {"name": "poet"}])),
    ],
    ids=range(9),
)
def test_alignment_inputs(save, role, name, content):
    rng = random.Random(content)
    for _ in range(ROUNDS):
        inputs = {"corpus": [TEXT], "kb": TRIPLES, role: save(damaged(content, rng), name)}
        assert_sound_or_refused(align_corpus(**inputs, ignore_case=rng.random() < 0.5))


def test_brat(save):
    rng = random.Random(0)
    for _ in range(ROUNDS):
        save(damaged(FACTS[0][0], rng) if rng.random() < 0.2 else FACTS[0][0], "a.txt")
        assert_sound_or_refused(read_rows(save(damaged(brat(*FACTS[0]), rng), "a.ann")))
