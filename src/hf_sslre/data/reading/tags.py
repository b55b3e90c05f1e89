"""Entities marked inside the text: <e1>..</e1>, [HEAD]..[/HEAD], or by type, as in [GENE]..[\\GENE]."""

import re

from hf_sslre.data.reading.fields import SIDE_NAMES
from hf_sslre.data.reading.placing import Mention
from hf_sslre.data.rows import FieldError

_TAG = re.compile(r"[<\[]([/\\]?)([A-Za-z][\w:-]{0,30})[>\]]")
_ROLES = [names for names in SIDE_NAMES if names[0] not in ("sub", "source")]  # Those are HTML.
_ROLE_NAMES = {name for names in _ROLES for name in names}


def has_role_tags(text: str) -> bool:
    return any(tag[1] and tag[2].lower() in _ROLE_NAMES for tag in _TAG.finditer(text))


def has_tags(text: str) -> bool:
    return any(tag[1] for tag in _TAG.finditer(text))


def untag(text: str, column: str) -> tuple[str, Mention, Mention]:
    """The text without its tags, the head and the tail. Of two types, the first in the alphabet is the head."""
    tags = _entity_tags(text)
    names = sorted(tag[2].lower() for tag in tags if not tag[1])
    if len(tags) != 4 or len(names) != 2 or names != sorted(tag[2].lower() for tag in tags if tag[1]):
        found = " ".join(tag[0] for tag in tags[:6]) or "no tags"
        raise FieldError(column, f"expected two tagged entities, as in <e1>..</e1> and <e2>..</e2>, but found {found}")
    roles = next((roles for roles in _ROLES if sorted(roles) == names), None)
    if roles is None and _ROLE_NAMES.issuperset(names):
        raise FieldError(column, f"the tags {names[0]} and {names[1]} do not make a head and a tail")
    plain, places = _without(text, tags)
    openings = [index for index, tag in enumerate(tags) if not tag[1]]
    openings.sort(key=lambda index: (roles or names).index(tags[index][2].lower()))
    mentions = []
    for opening in openings:
        name = tags[opening][2]
        closing = next((i for i in range(opening, 4) if tags[i][1] and tags[i][2].lower() == name.lower()), opening)
        found = plain[places[opening] : places[closing]]
        if not found.strip():
            raise FieldError(column, f"{tags[opening][0]} encloses no name")
        start = places[opening] + len(found) - len(found.lstrip())
        details = {} if roles else {"type": name}
        mentions.append(Mention(column, found.strip(), start, start + len(found.strip()), details))
    return plain, mentions[0], mentions[1]


def _entity_tags(text: str) -> list[re.Match[str]]:
    """Other markup, and brackets that nothing closes, stay text."""
    tags = list(_TAG.finditer(text))
    closed = {tag[2].lower() for tag in tags if tag[1]}
    roles = {name for names in _ROLES if closed.intersection(names) for name in names}
    return [tag for tag in tags if tag[2].lower() in (roles or closed)]


def _without(text: str, tags: list[re.Match[str]]) -> tuple[str, list[int]]:
    """The text with the tags and their inner padding taken out, and where each tag was."""
    plain, places = text[: tags[0].start()], []
    for tag, end in zip(tags, [*(tag.start() for tag in tags[1:]), len(text)], strict=True):
        after = text[tag.end() : end]
        if not tag[1] and not plain[-1:].isalnum():
            after = after.lstrip(" ")
        elif tag[1] and not after[:1].isalnum():
            plain = plain.rstrip(" ")
        places.append(len(plain))
        plain += after
    return plain, places
