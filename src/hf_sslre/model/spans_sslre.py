"""Where a name stands in a text. The file readers and the pipeline share these rules."""

import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, lru_cache

import regex  # Unlike `re`, it knows scripts, and counts combining marks as part of a word.

Span = tuple[int, int]

# Scripts that put no space after a word (or, in Korean, attach particles to it).
UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]")
_WORD = regex.compile(r"\w")
_IGNORED = regex.compile(r"[\s_\u0300-\u036f]+")
_ACCENTS = regex.compile(r"[\u0300-\u036f]*")
_AFTER_LETTER = regex.compile(r"(?<=[\p{Cased}\d])")


def find_name(name: str, text: str) -> list[Span]:
    """The name's occurrences, in order, by the first rule that finds any.

    1. As whole words.
    2. As whole words, ignoring case, accents, spaces and underscores.
    3. With an affix: "India" in "Indians", or after an Arabic or Hebrew prefix. Never "ada" in "Canada".
    """
    exact = list(_find_all(text, name.strip()))
    return (
        [span for span in exact if is_whole_words(text, *span)]
        or [span for span in _find_folded(text, name) if is_whole_words(text, *span)]
        or [span for span in exact if not _AFTER_LETTER.match(text, span[0])]
    )


def closest_pair(heads: list[Span], tails: list[Span]) -> tuple[Span, Span]:
    """The two occurrences nearest each other, the earliest on a tie. They overlap only if there is no other way."""
    if len(heads) == len(tails) == 1:
        return heads[0], tails[0]
    starts, ends = [start for start, _ in tails], [end for _, end in tails]
    apart = []
    for head in heads:
        if (after := bisect_left(starts, head[1])) < len(tails):
            apart.append((starts[after] - head[1], head, tails[after]))
        if (before := bisect_left(ends, head[0] + 1) - 1) >= 0:
            apart.append((head[0] - ends[before], head, tails[before]))
    return min(apart)[1:] if apart else (heads[0], tails[0])


def is_whole_words(text: str, start: int, end: int) -> bool:
    """Whether the span cuts no word. In Chinese, Japanese and Thai a word may end at any character."""
    return not (cuts_word(text, start) or cuts_word(text, end))


def cuts_word(text: str, offset: int) -> bool:
    return 0 < offset < len(text) and _continues_word(text[offset - 1]) and _continues_word(text[offset])


def whole_words(text: str, start: int, end: int) -> Span:
    """The span, widened to the ends of the words that it cuts."""
    while cuts_word(text, start):
        start -= 1
    while cuts_word(text, end):
        end += 1
    return start, end


def stripped(text: str, start: int, end: int) -> Span:
    """The span, without the white space at its ends."""
    words = text[start:end]
    start = end - len(words.lstrip())
    return start, start + len(words.strip())


def folded(text: str) -> str:
    """Without case, accents, spaces and underscores, in which names and their mentions often differ."""
    return _IGNORED.sub("", unicodedata.normalize("NFKD", text.casefold())).replace("’", "'")


@cache
def _continues_word(character: str) -> bool:
    return bool(_WORD.match(character)) and not UNSPACED.match(character)


def _find_all(text: str, name: str) -> Iterator[Span]:
    start = text.find(name) if name else -1
    while start >= 0:
        yield start, start + len(name)
        start = text.find(name, start + len(name))


def _find_folded(text: str, name: str) -> Iterator[Span]:
    searchable, origins = _folded_with_origins(text)
    for start, end in _find_all(searchable, folded(name)):
        yield origins[start], _ACCENTS.match(text, origins[end - 1] + 1).end()


@lru_cache(maxsize=1)
def _folded_with_origins(text: str) -> tuple[str, list[int]]:
    spelling = {character: folded(character) for character in set(text)}
    origins = [index for index, character in enumerate(text) for _ in spelling[character]]
    return "".join(map(spelling.__getitem__, text)), origins
