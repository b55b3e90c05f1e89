import json

import pytest
from data.layouts import FACTS, LAYOUTS, ROWS, brat, characters, core, json_lines, regions, row, table, tagged

from hf_sslre.data.reading import FORMAT_NAMES, read_rows
from hf_sslre.errors import SSLREError


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_is_recognised_and_gives_the_same_rows(read, layout):
    assert core(read(LAYOUTS[layout])) == ROWS


@pytest.mark.parametrize("name", sorted(set(FORMAT_NAMES) - {"brat"}))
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


@pytest.mark.parametrize(
    "layout",
    [
        "spert",
        "cotype",
        "triple_list",
        "doccano",
        "label-studio",
        "prodigy",
        "docred",
        "dygie",
        "glirel",
        "rebel",
        "tplinker",
    ],
)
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


@pytest.mark.parametrize(
    ("tags", "kind"),
    [
        ("<S:PER> </S:PER> <O:LOC> </O:LOC>", "PER"),
        ("[SUBJ-BIG_CAT] [/SUBJ-BIG_CAT] [OBJ-A] [/OBJ-A]", "BIG_CAT"),
        ("<PER_h> </PER_h> <LOC_t> </LOC_t>", "PER"),
        ("<e1~type='PER'> </e1> <e2~type='LOC'> </e2>", "PER"),
        ("<SUBJ_START> <SUBJ_END> <OBJ_START> <OBJ_END>", None),
        ("<sub> </sub> <obj> </obj>", None),
        ("<entity_1> </entity_1> <entity_2> </entity_2>", None),
        ("<<~ ~>> [[~ ~]]", None),
    ],
)
def test_roles_in_any_usual_spelling(read, tags, kind):
    tags = [tag.replace("~", " ") for tag in tags.split()]
    rows = read(json_lines({"text": tagged(*fact[:3], tags), "label": fact[3]} for fact in FACTS))
    assert (core(rows), rows[0]["h"].get("type")) == (ROWS, kind)


def test_masks(read):
    texts = ["@DISEASE$ follows @GENE$", "@GENE$ binds @CHEMICAL$", "@DRUG$ or @DRUG$", "A @CHEM-GENE$ acts"]
    rows = read("".join(f"{text}\t1\n" for text in texts))
    assert [(given["h"]["pos"][0], given["t"]["pos"][0]) for given in rows] == [(18, 0), (13, 0), (0, 10), (2, 2)]
    with pytest.raises(SSLREError, match=r"row 2: .*expected two masks"):
        read("@A$ and @B$\t1\n@A$ and @B$ and @A$\t0\n")


@pytest.mark.parametrize(
    ("given", "labels"),
    [
        ([1, -1, 0], ["1", None, "0"]),
        ([-1, 1, -1], ["-1", "1", "-1"]),
        ([-1, 1] * 600 + [2], [None, "1"] * 600 + ["2"]),
        (["born_in", -1], ["born_in", None]),
        (["1.0", "", "0.0", "2.50"], ["1", None, "0", "2.50"]),
        (["1E+00", "−1", "007"], ["1", None, "007"]),
        ([[0, 1, 0], [1, 0, 1], [0, 0, 0]], ["1", ["0", "2"], None]),
        ([[0.1, 0.9], [0.5, 0.5], "[0.8 0.2]"], ["1", None, "0"]),
        ([[0, 1], [3], [1, 2]], [["0", "1"], ["3"], ["1", "2"]]),
    ],
    ids=range(9),
)
def test_labels_as_label_models_write_them(read, given, labels):
    rows = read(table([["text", "head", "tail", "label"], *([*FACTS[0][:3], label] for label in given)]))
    assert [each.get("relation") for each in rows] == labels


def test_minus_one_can_be_kept_as_a_class(read):
    content = table([["text", "head", "tail", "label"], *([*FACTS[0][:3], label] for label in (-1, 0, 1))])
    rows = read(content, negative_label="-1")
    assert [given["relation"] for given in read(json_lines(rows))] == ["-1", "0", "1"]


def test_weak_labels_become_votes(read):
    assert read(LAYOUTS["wrench"])[0]["votes"] == [{"source": "lf-1", "label": "3"}]


def test_columns_bring_their_own_offsets_and_the_reading_is_logged(read, caplog):
    caplog.set_level("INFO", "hf_sslre")
    header = ["text", "GENE", "SIGN", "GENE_START_POSITION", "GENE_END_POSITION", "SIGN_START", "SIGN_END", "Checked"]
    content = table([header, ["ZR1 gave cramps , ZR1", "ZR1", "cramps", 0, 3, 9, 15, "yes"]])
    assert read(content) == [row("ZR1 gave cramps , ZR1", "ZR1", "cramps", checked=True)]
    assert "head from 'GENE'" in caplog.text and "count characters, and the end is exclusive" in caplog.text
    assert read(content, columns={"head": "SIGN", "tail": "GENE"})[0]["t"]["pos"] == [0, 3]


def test_label_studio_tasks(read):
    text, head, tail, _ = FACTS[0]
    choice = {"type": "choices", "value": {"choices": ["NA"]}}
    both_ways = {"type": "relation", "from_id": "a", "to_id": "b", "direction": "bi", "labels": ["near"]}
    reviewed = {"result": [*regions(text, head, tail, ("head", "tail")), choice]}
    tasks = [
        {"data": {"text": text}, "annotations": [], "predictions": [reviewed]},
        {"data": {"text": text, "row": 5}, "annotations": [reviewed | {"was_cancelled": True}, reviewed]},
        {"data": {"text": text}, "annotations": [{"result": [*regions(text, head, tail), both_ways]}]},
    ]
    first, *others = read(json.dumps(tasks))
    assert first == row(text, head, tail, "NA", row=5)
    assert core(others) == [row(text, head, tail, "near"), row(text, tail, head, "near")]


def test_prodigy_keeps_only_accepted_records(read):
    assert core(read(LAYOUTS["prodigy"].replace("accept", "reject", 1))) == ROWS[1:]


def test_brat_files_and_folders(save, tmp_path):
    for name, fact in zip("ab", FACTS, strict=True):
        save(fact[0], f"{name}.txt")
        save(brat(*fact), f"{name}.ann")
    assert core(read_rows(tmp_path / "b.ann")) == ROWS[1:]
    assert core(read_rows(tmp_path)) == ROWS
    (tmp_path / "b.txt").unlink()
    with pytest.raises(SSLREError, match=r"b.ann: brat keeps the text in b.txt"):
        list(read_rows(tmp_path))


def test_a_fact_between_concepts_takes_their_nearest_mentions(read, tmp_path):
    mentions = "1\t0\t2\tAb\tX\tD1\n1\t13\t15\tAB\tX\tD1\n1\t21\t23\tCd\tY\tD2\n"
    content = f"1|t|Ab is old.\n1|a|A AB hits Cd.\n{mentions}1\tCID\tD1\tD9\n1\tCID\tD1\tD2\n"
    with pytest.raises(SSLREError, match="'D9' points at none of the 2 entities"):
        read(content)
    (found,) = read(content, skip_invalid=True, invalid_folder=tmp_path)
    assert found["h"] == {"name": "AB", "pos": [13, 15], "type": "X", "id": "D1"}


def test_listed_entities_add_no_negative_for_a_stated_pair(read):
    text, head, tail, label = FACTS[0]
    entities = [{"text": name, "span": characters(text, name)} for name in (head, tail)]
    rows = read(
        json_lines([{"text": text, "entities": entities, "triples": [[head, label, tail]]}]), add_negatives=True
    )
    assert rows == [ROWS[0], row(text, tail, head, "NA")]


@pytest.mark.parametrize(
    "content",
    [
        '<?xml version="1.0"?>\n<corpus id="a" n="b"/>',
        "Ada\tB-PER\tO\nleft\tO\tO\n\nBram\tB-PER\tO\n",
        "Ada left Tarford, and then Oslo.\nRain fell, as ever.\n",
        json_lines([{"text": "Ada left Tarford.", "label": [[0, 3, "PER"]]}] * 2),
        json_lines([{"text": "Ada left Tarford.", "relations": [{"left": 0, "right": 1}]}] * 2),
        json_lines([{"messages": [{"role": "user", "content": "Ada left Tarford."}]}] * 2),
    ],
    ids=range(6),
)
def test_an_unknown_layout_gets_no_advice_that_cannot_help(read, content):
    with pytest.raises(SSLREError, match="hf_sslre does not read") as error:
        read(content)
    assert "--" not in str(error.value)


def test_skipping_is_not_advised_if_no_row_would_be_left(read):
    with pytest.raises(SSLREError, match=r"'Cora' is not in the text$"):
        read("text,head,tail\nAda met Bram,Ada,Cora\n")


def test_a_text_that_changed_after_it_was_annotated(read):
    padded = read(LAYOUTS["doccano"].replace('"text": "', '"text": " '))
    assert [given["h"]["name"] for given in padded] == ["Zoë Quill", "Bram"]
    with pytest.raises(SSLREError, match=r"row 1: .*cuts a word"):
        read(LAYOUTS["doccano"].replace('"text": "', '"text": "Re'))
    assert core(read(LAYOUTS["pubtator"].replace("\n", " \n")))[0]["t"] == ROWS[0]["t"]
