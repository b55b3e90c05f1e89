import json

import pytest
from data.layouts import FACTS, LAYOUTS, ROWS, core, json_lines, row, table

from hf_sslre.data.reading import FORMAT_NAMES
from hf_sslre.errors import SSLREError


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_is_recognised_and_gives_the_same_rows(read, layout):
    assert core(read(LAYOUTS[layout])) == ROWS


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_every_format_can_be_named(read, name):
    layout = {"triples": "triple_list", "table": "csv"}.get(name, name)
    assert core(read(LAYOUTS[layout], format=name)) == ROWS


def test_a_named_format_overrules_the_content(read):
    with pytest.raises(SSLREError, match=r"row 1: field 'h': expected .name, id"):
        read(LAYOUTS["opennre tokens"], format="fewrel")


def test_own_rows_come_back_unchanged(read):
    given = row(*FACTS[0][:3], ["born_in", "lives_in"], label=3, source={"page": [1]}, sentence="other")
    given["h"] |= {"id": "Q1", "type": "person", "score": 0.5}
    unlabelled = row("Use <e1>x</e1> and <e2>y</e2>.", "Use", "and", label=3)
    assert read(json_lines([given, unlabelled])) == [given, unlabelled]


def test_ids_and_types_are_kept(read):
    assert read(LAYOUTS["tacred"])[0]["h"] == {"name": "Zoë Quill", "pos": [0, 9], "type": "PERSON"}
    assert read(LAYOUTS["gids"])[0]["t"]["id"] == "/m/2"
    assert read(LAYOUTS["cotype"])[0]["t"]["type"] == "MISC"


def test_annotated_labels_replace_the_distant_one(read):
    first, second = read(json_lines([ROWS[0] | {"anno_relation_list": ["lives_in", "died_in"]}, ROWS[1]]))
    assert (first["relation"], first["original_relation"]) == (["lives_in", "died_in"], "born_in")
    assert second["relation"] == "works_for"


def test_chinese_characters_as_tokens_are_joined_without_spaces(read):
    record = {"token": list("王明住在北京"), "h": {"name": "王明", "pos": [0, 1]}, "t": {"name": "北京", "pos": [4, 5]}}
    assert read(json_lines([record])) == [row("王明住在北京", "王明", "北京")]


def test_of_two_type_tags_the_same_type_is_always_the_head(read):
    texts = ["[GENE]Abc1[\\GENE] binds [DRUG]zinc[\\DRUG] [3H].", "[DRUG]zinc[\\DRUG] binds [GENE]Abc1[\\GENE]"]
    rows = read(json.dumps([{"text": text, "label": 4} for text in texts]))
    assert [(given["h"]["name"], given["h"]["type"], given["relation"]) for given in rows] == [
        ("zinc", "DRUG", "4")
    ] * 2
    assert rows[0]["text"] == "Abc1 binds zinc [3H]."


def test_nested_tags(read):
    rows = read(table([["text"], ["The <e1>Bank of <e2>Tarford</e2></e1> <b>shut</b>."]]))
    assert rows == [row("The Bank of Tarford <b>shut</b>.", "Bank of Tarford", "Tarford")]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("<e1>a</e1> and b", "expected two tagged entities"),
        ("<e1>a</e1> <e1>b</e1>", "do not make a head and a tail"),
        ("<e1> </e1> and <e2>b</e2>", "<e1> encloses no name"),
        ("</e1>a<e1> and <e2>b</e2>", "<e1> encloses no name"),
    ],
)
def test_faulty_tags_are_refused(read, text, fault):
    with pytest.raises(SSLREError, match=f"row 2 .line 3.: field 'text': .*{fault}"):
        read(f'1\t"<e1>a</e1> <e2>b</e2>"\nOther\n2\t"{text}"\nOther\n')


def test_semeval_test_file_has_no_labels(read):
    assert read('8001\t"<e1>Ada</e1> met <e2>Bram</e2>."\n') == [row("Ada met Bram.", "Ada", "Bram", id="8001")]


def test_columns_can_be_mapped_by_name_or_number(read):
    columns = {"text": "Satz", "head": "wer", "tail": "Wo", "relation": "Art"}
    assert read(table([["Satz", "Wer", "Wo", "Art"], *FACTS]), columns=columns) == ROWS
    assert read(table(FACTS), columns=dict(zip(columns, "1234", strict=True))) == ROWS


def test_a_column_displaced_by_the_mapping_is_kept(read):
    (given,) = read(json_lines([ROWS[0] | {"weak": 2}]), columns={"relation": "weak"})
    assert (given["relation"], given["original_relation"]) == ("2", "born_in")


@pytest.mark.parametrize(
    ("content", "columns", "fault"),
    [
        (table([["Satz", "Wer", "Wo"], FACTS[0][:3]]), {}, "starts with 'Satz', 'Wer', 'Wo'.*--column"),
        (table([["text", "Wer", "Wo"], FACTS[0][:3]]), {}, "no head and tail among the columns 'text', 'Wer', 'Wo'"),
        (LAYOUTS["csv"], {"relation": "Art"}, "has no column 'Art', only 'Sentence'"),
        (LAYOUTS["csv"], {"lable": "Label"}, "'lable' is not a column's role"),
        (json.dumps({"train": ROWS, "test": ROWS}), {}, "holds lists under 'train', 'test'"),
    ],
)
def test_unknown_columns_are_named(read, content, columns, fault):
    with pytest.raises(SSLREError, match=fault):
        read(content, columns=columns)


def test_a_stray_source_column_is_not_the_head(read):
    (given,) = read(table([["source", "text", "e1", "e2"], ["web", *FACTS[0][:3]]]))
    assert given == row(*FACTS[0][:3], source="web")


@pytest.mark.parametrize("layout", ["spert", "cotype", "triple_list"])
def test_unrelated_pairs_become_negatives_on_request(read, layout):
    rows = read(LAYOUTS[layout], add_negatives=True, negative_label="none")
    reverse = [row(text, tail, head, "none") for text, head, tail, _ in FACTS]
    assert core(rows) == [ROWS[0], reverse[0], ROWS[1], reverse[1]]


def test_negatives_take_the_spelling_that_the_file_uses(read):
    record = {"text": "Ada met Bram.", "triples": [["Ada", "no_relation", "Bram"]]}
    assert [given["relation"] for given in read(json_lines([record]), add_negatives=True)] == ["no_relation"] * 2


def test_texts_without_triples_are_counted(read, caplog):
    caplog.set_level("INFO", "hf_sslre")
    read(json_lines([{"text": "Ada met Bram.", "triples": [["Ada", "met", "Bram"]]}, {"text": "Rain.", "triples": []}]))
    assert "texts that gave no row" in caplog.text


def test_relations_may_point_at_entity_ids(read):
    entities = [{"id": 1, "start": 0, "end": 1}, {"id": 0, "start": 2, "end": 3}]
    record = {
        "tokens": ["Ada", "met", "Bram"],
        "entities": entities,
        "relations": [{"type": "x", "head": 1, "tail": 0}],
    }
    assert read(json_lines([record])) == [row("Ada met Bram", "Ada", "Bram", "x")]


def test_a_column_of_canonical_names_can_be_left_out(read):
    content = table([["text", "head", "head_pos", "tail"], [FACTS[0][0], "Quill, Z.", "0-9", "Tarford"]])
    assert read(content, columns={"head": ""}, offsets="characters") == [row(*FACTS[0][:3], head="Quill, Z.")]
