import unicodedata

import pytest
from data.layouts import FACTS, ROWS, characters, json_lines, row, table, tokens
from hypothesis import given
from hypothesis import strategies as st

from hf_sslre.data.reading import OFFSETS, read_rows
from hf_sslre.errors import SSLREError


def span(text, name, offsets):
    start, end = (tokens if offsets.startswith("tokens") else characters)(text, name)
    return [start, end - offsets.endswith("inclusive")]


def nameless(facts, offsets):
    return [
        {"text": s, "hpos": span(s, h, offsets), "tpos": span(s, t, offsets), "relation": r} for s, h, t, r in facts
    ]


@given(st.lists(st.text("abé北😀", max_size=4), min_size=2, max_size=8), st.sampled_from(OFFSETS), st.data())
def test_named_spans_are_read_in_any_way_of_counting(stems, offsets, data):
    words = [f"w{number}{stem}." for number, stem in enumerate(stems)]
    text = " ".join(words)
    ranges = (sorted(data.draw(st.sets(st.integers(0, len(words)), min_size=2, max_size=2))) for _ in "ht")
    head, tail = (" ".join(words[start:end]) for start, end in ranges)
    record = {"text": text} | {s: {"name": n, "pos": span(text, n, offsets)} for s, n in (("h", head), ("t", tail))}
    assert list(read_rows([record])) == [row(text, head, tail)]


@pytest.mark.parametrize("offsets", OFFSETS)
def test_spans_without_names_are_settled_by_word_boundaries(offsets):
    assert list(read_rows(nameless(FACTS, offsets))) == ROWS


def test_an_ambiguous_file_is_refused_until_told():
    fact = ("Ada Quill left New Tarford quite early", "Ada Quill", "New Tarford", "left")
    records = nameless([fact], "tokens-inclusive")
    with pytest.raises(SSLREError, match="--offsets tokens or tokens-inclusive"):
        list(read_rows(records))
    assert list(read_rows(records, offsets="tokens-inclusive")) == [row(*fact)]


def test_a_row_that_counts_another_way_is_refused(read):
    odd = ROWS[1] | {"t": {"name": "Velora Labs", "pos": [2, 4]}}
    with pytest.raises(SSLREError, match=r"input: row 3: field 't.pos': \[2, 4\], counted in characters, is 'nc', not"):
        read(json_lines([*ROWS, odd]))


@pytest.mark.parametrize("pos", [[0, 10], [1, 9], [9, 0], [-42, 9], [0, 99], [0], [0, 9, 1], "x", [0.5, 9], [True, 9]])
def test_bad_spans_are_refused(read, pos):
    with pytest.raises(SSLREError, match=r"row 3: field 'h.pos'"):
        read(json_lines([*ROWS, ROWS[0] | {"h": {"name": "Zoë Quill", "pos": pos}}]))


@pytest.mark.parametrize("saved", [lambda text: f"  {text} ", lambda text: unicodedata.normalize("NFD", text)])
def test_offsets_survive_padding_and_split_accents(read, saved):
    text, head, tail, _ = FACTS[0]
    cells = [saved(text), saved(head), *characters(text, head), tail, *characters(text, tail)]
    (found,) = read(table([["text", "head", "head_start", "head_end", "tail", "tail_start", "tail_end"], cells]))
    assert found == row(saved(text), saved(head).strip(), tail)


def test_offsets_may_be_spelled_as_spreadsheets_do(read):
    content = f"text;head_start;head_end;tail_pos\n{FACTS[0][0]};0E+00;9,00;33-40\n"
    assert read(content) == [row(*FACTS[0][:3])]


def test_a_repeated_name_is_placed_nearest_the_other_entity():
    (found,) = read_rows([{"text": "Ann saw Annex Co and then Ann left Rome.", "head": "Ann", "tail": "Rome"}])
    assert found["h"]["pos"] == [26, 29]


def test_a_name_inside_the_other_is_placed_outside_it():
    (found,) = read_rows([{"text": "York City lies far from York", "head": "York", "tail": "York City"}])
    assert found["h"]["pos"] == [24, 28]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("Bogotá", "Bogota"), ("st. louis", "St . Louis"), ("St_._Louis", "St . Louis"), ("India", "India")],
)
def test_names_may_differ_in_accents_case_and_spacing(name, expected):
    (found,) = read_rows([{"text": "Indians flew from Bogota to St . Louis", "head": name, "tail": "flew"}])
    assert found["h"]["name"] == expected
