import unicodedata

import pytest

from hf_sslre.data.names import NameFinder

NAMES = ["New York", "New York Times", "York", "Ann", "C++", "北京", "北京大学", "서울", "राम", "O'Hara", "Zoë", " "]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The New York Times left York", ["New York Times", "York"]),
        ("New York Timeshare", ["New York"]),
        ("Annual planning, Ann's job, in C++.", ["Ann", "C++"]),
        ("😀他在北京大学和北京见Ann了", ["北京大学", "北京", "Ann"]),
        ("서울에서", ["서울"]),
        ("रामायण राम", ["राम"]),
        ("New\nYork and O’Hara", ["New\nYork", "O’Hara"]),
        ("Cafe\u0301 Zoe\u0308 met Ann", ["Zoe\u0308", "Ann"]),
        ("new york", []),
    ],
)
def test_longest_matches_on_word_boundaries(text, expected):
    assert [text[start:end] for start, end, _ in NameFinder(NAMES).find(text)] == expected


def test_ignoring_case_keeps_offsets():
    assert NameFinder(["x", unicodedata.normalize("NFD", "Zoë")], ignore_case=True).find("İİ ZOË") == [(3, 6, 1)]
