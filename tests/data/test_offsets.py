import unicodedata

import pytest
from data.layouts import FACTS, ROWS, characters, json_lines, row, table, tokens
from hypothesis import given
from hypothesis import strategies as st

from hf_sslre.data.reading import read_rows
from hf_sslre.data.rows import checked_rows
from hf_sslre.errors import SSLREError

OFFSETS = ("characters", "characters-inclusive", "tokens", "tokens-inclusive")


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


@pytest.mark.parametrize("pos", [[0, 13], [1, 9], [9, 0], [-42, 9], [0, 99], [0], [0, 9, 1], "x", [0.5, 9], [True, 9]])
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


UNITS = {
    "characters": len,
    "UTF-16": lambda text: len(text.encode("utf-16-le")) // 2,
    "a browser's": lambda text: len(text.replace("\r\n", "\n").encode("utf-16-le")) // 2,
    "bytes": lambda text: len(text.encode()),
    "two for a line end": lambda text: len(text.replace("\r\n", "\n").replace("\n", "\r\n")),
}


def counted(fact, length, named):
    text, head, tail, label = fact
    spans = {side: [length(text[:at]) for at in characters(text, name)] for side, name in (("h", head), ("t", tail))}
    names = {"h": head, "t": tail} if named else {}
    return {"text": text, "hpos": spans["h"], "tpos": spans["t"], "label": label} | names


@given(st.lists(st.sampled_from(["😀 ", "so\r\n", "so\n", "née ", "🎉🎉 "]), max_size=5), st.sampled_from(list(UNITS)))
def test_named_spans_are_read_in_any_unit(before, unit):
    fact = ("".join(before) + FACTS[0][0], *FACTS[0][1:])
    assert list(read_rows([counted(fact, UNITS[unit], named=True)])) == [row(*fact)]


@pytest.mark.parametrize("unit", ["characters", "UTF-16", "a browser's"])
def test_the_unit_of_nameless_spans_is_checked_in_every_row(unit):
    late = [
        ("😀 " + FACTS[0][0], *FACTS[0][1:]),
        ("So\r\n" + FACTS[1][0], *FACTS[1][1:]),
        ("😀王明住北京了", "王明", "北京", "住"),
    ]
    facts = FACTS * 501 + late
    assert list(read_rows(counted(fact, UNITS[unit], named=False) for fact in facts))[-3:] == [row(*f) for f in late]


def test_a_unit_that_nothing_shows_is_refused_until_told():
    fact = ("😀王明住北京了", "王明", "北京", "住")
    records = [counted(each, UNITS["UTF-16"], named=False) for each in (*FACTS, fact)]
    with pytest.raises(SSLREError, match=r"row 3: .*UTF-16 units.*--offsets characters or utf-16"):
        list(read_rows(records))
    assert list(read_rows(records, offsets="utf-16"))[-1] == row(*fact)


def test_a_late_nameless_row_that_counts_another_way_is_refused():
    with pytest.raises(SSLREError, match=r"row 1003: .*cuts a word"):
        list(read_rows(nameless(FACTS * 501, "characters") + nameless(FACTS[:1], "characters-inclusive")))


@pytest.mark.parametrize("offsets", ["tokens", "tokens-inclusive"])
@pytest.mark.parametrize("copies", [1, 20])
def test_tacreds_columns_with_either_end(offsets, copies):
    facts = [("Ada Quill left Tarford quite early .", "Ada Quill", "Tarford", "left")] * copies
    columns = ("subj_start", "subj_end", "obj_start", "obj_end")
    records = [
        dict(zip(columns, span(s, h, offsets) + span(s, t, offsets), strict=True), token=s.split(), relation=r)
        for s, h, t, r in facts
    ]
    assert list(read_rows(records)) == [row(*fact) for fact in facts]


def test_tacreds_columns_that_fit_either_end_are_refused():
    record = {"token": list("abcdefg"), "subj_start": 0, "subj_end": 1, "obj_start": 3, "obj_end": 5}
    with pytest.raises(SSLREError, match="--offsets tokens-inclusive or tokens"):
        list(read_rows([record] * 5))


@pytest.mark.parametrize(
    "head", [{"name": "Zoë Quill ", "pos": [0, 10]}, {"name": "Zoë Quill", "pos": [0, 10]}, {"pos": [0, 10]}]
)
@pytest.mark.parametrize("read", [read_rows, checked_rows])
def test_a_space_at_the_end_of_a_span_is_left_out(read, head):
    assert list(read([*ROWS * 3, ROWS[0] | {"h": head}]))[-1] == ROWS[0]


@pytest.mark.parametrize("pieces", ["0-3,14-19", "0 3;14 19", [[0, 3], [14, 19]]])
def test_an_entity_in_pieces_is_covered(pieces):
    record = {"text": "red and white cells die", "head": "red cells", "head_span": pieces, "tail": "die"}
    assert next(read_rows([record]))["h"] == {"name": "red and white cells", "pos": [0, 19]}
