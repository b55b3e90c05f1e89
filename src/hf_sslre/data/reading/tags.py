"""Entities marked inside the text: by role (<e1>..</e1>, <S:PER>..</S:PER>), by type, or by masks such as @GENE$."""

import re
from functools import lru_cache
from typing import NamedTuple

from hf_sslre.data.reading.fields import SIDE_NAMES
from hf_sslre.data.reading.placing import Mention
from hf_sslre.data.rows import FieldError, plain_name

_TAG = re.compile(r"""[<\[]([/\\]?)([A-Za-z][\w:=|/ "'-]{0,60})[>\]]""")
_MASK = re.compile(r"@([A-Za-z][\w-]*)\$")
_DOUBLE_BRACKETS = re.compile(r"<< (.+?) >>"), re.compile(r"\[\[ (.+?) \]\]")
_ROLE_PAIRS = [*SIDE_NAMES, ("s", "o"), ("sbj", "obj"), ("arg0", "arg1"), ("e0", "e1"), ("subj", "object")]
_ROLES = {role for pair in _ROLE_PAIRS for role in pair}
_ALSO_MARKUP = {"s", "o", "sub", "source", "target"}  # These are roles only beside their partner.
# Of two masks, the head is the first of these; other types follow.
_HEAD_TYPES = ("chem", "drug", "gene", "prot")


class _Tag(NamedTuple):
    start: int
    end: int
    closes: bool
    name: str
    role: str | None
    type: str | None


def has_role_tags(text: str) -> bool:
    return _role_pair(_tags(text)) is not None


def has_tags(text: str) -> bool:
    return any(tag.closes for tag in _tags(_without_double_brackets(text))) or _MASK.search(text) is not None


def untag(text: str, column: str) -> tuple[str, Mention, Mention]:
    """The text without its tags, the head and the tail. Of two types, the first in the alphabet is the head."""
    text = _without_double_brackets(text)
    tags = _tags(text)
    roles = _role_pair(tags)
    if roles is None and (masks := list(_MASK.finditer(text))):
        return text, *_masked(text, masks, column)
    # Other markup, and brackets that nothing closes, stay text.
    closed = {tag.name.lower() for tag in tags if tag.closes}
    tags = [tag for tag in tags if (tag.role in roles if roles else tag.name.lower() in closed)]
    keys = [str(tag.role) if roles else tag.name.lower() for tag in tags]
    names, ends = (sorted(key for key, tag in zip(keys, tags, strict=True) if tag.closes is x) for x in (False, True))
    if len(names) != 2 or names != ends:
        found = " ".join(text[tag.start : tag.end] for tag in tags[:6]) or "no tags"
        raise FieldError(column, f"expected two tagged entities, as in <e1>..</e1> and <e2>..</e2>, but found {found}")
    if names != sorted(roles) if roles else all(tag.role for tag in tags):
        raise FieldError(column, f"the tags {names[0]} and {names[1]} do not make a head and a tail")
    plain, places = _without(text, tags)
    mentions = []
    for opening in sorted((i for i in range(4) if not tags[i].closes), key=lambda i: (roles or names).index(keys[i])):
        tag = tags[opening]
        closing = next((i for i in range(opening, 4) if tags[i].closes and keys[i] == keys[opening]), opening)
        if not (name := plain[places[opening] : places[closing]]).strip():
            raise FieldError(column, f"{text[tag.start : tag.end]} encloses no name")
        kind = tag.type if roles else tag.name
        mentions.append(Mention(column, name, places[opening], places[closing], {"type": kind} if kind else {}))
    return plain, mentions[0], mentions[1]


def _masked(text: str, masks: list[re.Match[str]], column: str) -> tuple[Mention, Mention]:
    if len(masks) == 1 and "-" in masks[0][1]:  # As in @CHEM-GENE$, where the two entities overlap.
        masks *= 2
    if len(masks) != 2 or "@/" in text:
        raise FieldError(column, f"expected two masks, as in @GENE$ and @DISEASE$, but found {len(masks)}")

    def rank(mask: re.Match[str]) -> tuple[int, str]:
        kind = mask[1].lower()
        return next((i for i, start in enumerate(_HEAD_TYPES) if kind.startswith(start)), len(_HEAD_TYPES)), kind

    head, tail = (Mention(column, mask[0], *mask.span(), {"type": mask[1]}) for mask in sorted(masks, key=rank))
    return head, tail


def _without_double_brackets(text: str) -> str:
    if "<< " in text and "[[ " in text and text.count("<< ") == text.count("[[ ") == 1:
        return _DOUBLE_BRACKETS[1].sub(r"<e2>\1</e2>", _DOUBLE_BRACKETS[0].sub(r"<e1>\1</e1>", text))
    return text


def _tags(text: str) -> list[_Tag]:
    return [_Tag(found.start(), found.end(), *_meaning(found[1], found[2])) for found in _TAG.finditer(text)]


@lru_cache(maxsize=1_024)
def _meaning(slash: str, body: str) -> tuple[bool, str, str | None, str | None]:
    """Whether a tag closes, and its name, role and type. The role may stand before or after the type."""
    edge = re.search(r"[:_-](start|begin|(end))$", body, re.IGNORECASE)
    name = re.sub(r"""\s+(\w+=)|["']""", lambda found: ":" * bool(found[1]), body[: edge.start()] if edge else body)
    closes = bool(slash or (edge and edge[2]))
    cuts = [(name[: cut.start()], name[cut.end() :]) for cut in re.finditer(r"[:=|/ _-]", name)]
    for role, kind in ((name, ""), *reversed(cuts), *(cut[::-1] for cut in cuts)):
        if plain_name(role) in _ROLES:
            return closes, name, plain_name(role), kind or None
    return closes, name, None, None


def _role_pair(tags: list[_Tag]) -> tuple[str, ...] | None:
    """The pair of roles that the text uses. Half of one counts, so that the missing half is reported."""
    closed = {tag.role for tag in tags if tag.closes and tag.role}
    if not closed:
        return None
    sure = {tag.role for tag in tags if tag.closes and not tag.type} - _ALSO_MARKUP
    whole = (pair for pair in _ROLE_PAIRS if closed.issuperset(pair))
    return next(whole, None) or next((pair for pair in _ROLE_PAIRS if sure.intersection(pair)), None)


def _without(text: str, tags: list[_Tag]) -> tuple[str, list[int]]:
    """The text with the tags and their inner padding taken out, and where each tag was."""
    plain, places = text[: tags[0].start], []
    for tag, end in zip(tags, [*(tag.start for tag in tags[1:]), len(text)], strict=True):
        after = text[tag.end : end]
        if not tag.closes and not plain[-1:].isalnum():
            after = after.lstrip(" ")
        elif tag.closes and not after[:1].isalnum():
            plain = plain.rstrip(" ")
        places.append(len(plain))
        plain += after
    return plain, places
