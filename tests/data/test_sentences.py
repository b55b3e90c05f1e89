import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_sslre.data.aligning.corpus import split_sentences


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Dr. Quill joined Velora Inc. in May. She left.", ["Dr. Quill joined Velora Inc. in May.", "She left."]),
        ("Ada met Dr.\nQuill in\nTarford. Rain fell.", ["Ada met Dr.\nQuill in\nTarford.", "Rain fell."]),
        ("A title\n\nAda left.", ["A title", "Ada left."]),
        ("Ada leaves Rome\nBram joins Velora\n", ["Ada leaves Rome", "Bram joins Velora"]),
        ("ada moved to the u.s.\nbram stayed.\n", ["ada moved to the u.s.", "bram stayed."]),
        ("王明是导演。他住在北京！", ["王明是导演。", "他住在北京！"]),
    ],
)
def test_splitting(text, expected):
    assert [sentence.text for sentence in split_sentences(text)] == expected


@given(
    st.lists(st.sampled_from(["Ab", "é", "😀", ".", "。", "!", " ", "\n", "\r\n", "\n\n", '"', "(", ")", "Dr."])),
    st.booleans(),
)
def test_sentences_keep_their_place_and_lose_nothing(pieces, lines):
    text = "".join(pieces)
    sentences = list(split_sentences(text, lines=lines))
    assert all(text[sentence.start : sentence.end] == sentence.text for sentence in sentences)
    assert "".join("".join(sentence.text for sentence in sentences).split()) == "".join(text.split())


def test_lines_are_streamed():
    lines = iter(["Ada left.\n"] * 100)
    assert next(split_sentences(lines)).text == "Ada left."
    assert len(list(lines)) == 99


def test_a_line_of_many_windows():
    expected = ["Zoë met Dr. Quill in Tarford.", "Rain " + "fell and " * 1_500 + "fell.", "It stopped."] * 3
    expected += ["Ada left Tarford."] * 1_000
    text = " ".join(expected)
    assert [text[start:end] for _, start, end in split_sentences(text)] == expected
