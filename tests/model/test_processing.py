from types import SimpleNamespace

import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoConfig, BertweetTokenizer

from hf_sslre import SSLREProcessor
from hf_sslre.errors import SSLREError
from hf_sslre.model.processing_sslre import moved

TOKENIZER = tiny.make_tokenizer()


def entity_tokens(processor, row):
    ids = processor(row)["entity_ids"][0]
    return [processor.tokenizer.convert_ids_to_tokens(side[side >= 0].tolist()) for side in ids]


def spans(text, head, tail):
    return {"text": text, "h": {"pos": head}, "t": {"pos": tail}}


@pytest.mark.parametrize("markers", ["floating", "inline"])
@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (spans("ada ben cleo", [0, 12], [4, 7]), [["ada", "ben", "cleo"], ["ben"]]),
        (spans("ada ben cleo", [0, 7], [4, 12]), [["ada", "ben"], ["ben", "cleo"]]),
        (spans("ada founded", [4, 9], [9, 11]), [["founded"], ["founded"]]),
        (spans("北京是中国的首都", [3, 5], [0, 2]), [["中", "国"], ["北", "京"]]),
        (spans("ada \u200b ben", [4, 5], [0, 3]), [["ben"], ["ada"]]),
        (spans("\u200b\u200b", [0, 1], [1, 2]), [["[UNK]"], ["[UNK]"]]),
        (spans("[SEP] ada", [0, 1], [6, 9]), [["["], ["ada"]]),
    ],
    ids=["nested", "overlapping", "mid-word", "cjk", "dropped", "no tokens", "special token as text"],
)
def test_awkward_spans_keep_their_entities(row, expected, markers):
    assert entity_tokens(SSLREProcessor(TOKENIZER, markers=markers), row) == expected


@settings(max_examples=300)
@given(st.data(), st.integers(2, 90), st.integers(8, 40))
def test_a_window_never_loses_an_entity(data, length, room):
    words = [tiny.NAMES[index * 7 % 16] for index in range(length)]
    pair = [sorted(data.draw(st.sets(st.integers(0, length), min_size=2, max_size=2))) for _ in "ht"]
    offsets = [[len(" ".join([*words[:start], ""])), len(" ".join(words[:end]))] for start, end in pair]
    passages = SSLREProcessor(TOKENIZER, max_text_length=room).tokenise([spans(" ".join(words), *offsets)])
    tokens = TOKENIZER.convert_ids_to_tokens(passages.tokens.tolist())
    assert len(tokens) <= room + 2
    for (start, end), (first, last) in zip(pair, passages.spans[0], strict=True):
        assert 1 <= first < last < len(tokens)
        assert tokens[first:last] == words[start : start + last - first]
        if max(pair[0][1], pair[1][1]) - min(pair[0][0], pair[1][0]) <= room:
            assert last - first == end - start


def test_a_sentence_is_stored_once():
    text = "ada saw ben and cleo"
    rows = [
        tiny.make_row(text, "ada", "ben"),
        tiny.make_row("dan , eve", "dan", "eve"),
        tiny.make_row(text, "cleo", "ada"),
    ]
    assert SSLREProcessor(TOKENIZER).tokenise(rows).passage.tolist() == [0, 1, 0]


def test_a_span_outside_the_text_is_refused():
    with pytest.raises(SSLREError, match=r"row 1: field 't.pos'"):
        SSLREProcessor(TOKENIZER)(spans("ada ben", [0, 3], [4, 9]))


@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2", "FacebookAI/roberta-base"])
def test_real_tokenizers_find_entities_far_apart(name):
    processor = SSLREProcessor.from_pretrained(name)
    row = tiny.make_row("Yesterday Paris was " + "very " * 900 + "far from Rome.", "Rome", "Paris")
    found = [processor.tokenizer.convert_tokens_to_string(tokens) for tokens in entity_tokens(processor, row)]
    assert [name.strip().lower() for name in found] == ["rome", "paris"]
    assert len(processor(row)["input_ids"]) == 256 + 4


@pytest.mark.parametrize(("device", "asynchronous"), [("cuda:1", True), ("mps", False), ("cpu", False)])
def test_copies_are_asynchronous_only_where_that_is_safe(device, asynchronous):
    tensor = SimpleNamespace(to=lambda _, non_blocking: non_blocking)
    assert moved({"one": tensor, "list": [tensor]}, device) == {"one": asynchronous, "list": [asynchronous]}


def test_a_slow_tokenizer_finds_the_entities_tokens(tmp_path):
    pieces = ["ada", "b@@", "e@@", "n@@", "n", ",", "ben", "x"]
    (tmp_path / "vocab.txt").write_text("".join(f"{piece} 1\n" for piece in pieces))
    (tmp_path / "bpe.codes").write_text("a d 1\nad a</w> 1\n")
    processor = SSLREProcessor(BertweetTokenizer(str(tmp_path / "vocab.txt"), str(tmp_path / "bpe.codes")))
    row = tiny.make_row("x  ben, é ada", "ada", "ben")
    assert entity_tokens(processor, row) == [["ada"], ["b@@", "e@@", "n@@"]]


def test_a_sentencepiece_file_that_cannot_be_converted_gets_advice(tmp_path):
    AutoConfig.for_model("deberta-v2").save_pretrained(tmp_path)
    (tmp_path / "spm.model").write_bytes(b"cut off")
    with pytest.raises(SSLREError, match="pip install sentencepiece protobuf"):
        SSLREProcessor.from_pretrained(tmp_path)
