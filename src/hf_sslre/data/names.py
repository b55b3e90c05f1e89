"""Find known names in text."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from unicodedata import is_normalized, normalize

import regex
from ahocorasick_rs import AhoCorasick, Implementation

from hf_sslre.model.spans_sslre import is_whole_words, stripped

_LETTER = regex.compile(r"\s+|\X")
_ODD_SPACE = re.compile(r"\s\s|[^\S \n\t\xa0]")


class NameMatch(NamedTuple):
    """`text[start:end]` spells the name at place `number` of the list that the finder was given."""

    start: int
    end: int
    number: int


class NameFinder:
    """Finds names on word boundaries, from left to right. Of two names that start together, the longer wins."""

    def __init__(self, names: Iterable[str], ignore_case: bool = False) -> None:
        self._ignore_case = ignore_case
        self._automaton = AhoCorasick(
            # No text holds the stand-in for a blank name, and the others keep their numbers.
            (name_form(name, ignore_case) or "\n" for name in names),
            store_patterns=False,
            implementation=Implementation.NoncontiguousNFA,  # The smallest to build, for millions of names.
        )

    def find(self, text: str) -> list[NameMatch]:
        if is_normalized("NFC", text) and not _ODD_SPACE.search(text):
            return self._find(text)
        # For the search, accents join their letters and a run of spaces becomes one. The offsets are mapped back.
        letters = [
            (each.start(), normalize("NFC", each[0]) if each[0].strip() else " ") for each in _LETTER.finditer(text)
        ]
        origins = [*(start for start, joined in letters for _ in joined), len(text)]
        found = self._find("".join(joined for _, joined in letters))
        mapped = (NameMatch(origins[start], origins[end], number) for start, end, number in found)
        return [match for match in mapped if match.start < match.end]

    def _find(self, text: str) -> list[NameMatch]:
        found = self._automaton.find_matches_as_indexes(_search_form(text, self._ignore_case), overlapping=True)
        matches, reached = [], 0
        for start, minus_end, number in sorted((start, -end, number) for number, start, end in found):
            if start >= reached and is_whole_words(text, start, -minus_end) and text[start:-minus_end].strip():
                reached = -minus_end
                matches.append(NameMatch(*stripped(text, start, reached), number))
        return matches


def name_form(name: str, ignore_case: bool) -> str:
    """Names with the same form match the same text."""
    return _search_form(" ".join(normalize("NFC", name).split()), ignore_case)


def _search_form(text: str, ignore_case: bool) -> str:
    """The text as it is compared. Every character keeps its place, so that offsets hold for the original."""
    text = text.replace("\n", " ").replace("\t", " ").replace("\xa0", " ").replace("_", " ").replace("’", "'")
    return text.replace("İ", "i").lower() if ignore_case else text
