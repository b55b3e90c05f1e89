"""Within a document, resolve a person's short name to the full one: "Oswald" to "Lee Harvey Oswald"."""

from hf_sslre.inference.entities import Mention

_PERSON_TYPES = ("per", "person", "persons", "peop", "people", "human")
# After one of these, the rest is another entity's name: New Mexico, Bank of America, Mrs. Oswald.
_QUALIFIERS = frozenset(
    [
        *("mrs", "ms", "miss", "lady", "and", "of", "new", "old", "great", "little", "upper", "lower", "central"),
        *("latin", "st", "saint", "university", "college", "bank", "radio", "air", "lake", "mount", "fort", "port"),
        *(point + ending for point in ("north", "south", "east", "west") for ending in ("", "ern")),
    ]
)


class Aliases:
    """Only people and untyped entities are resolved: "Virginia" and "West Virginia" are two places."""

    def __init__(self) -> None:
        self._longer: dict[tuple[str | None, str], dict[str, Mention]] = {}

    def add(self, mention: Mention) -> None:
        words, is_person = mention.entity["name"].split(), mention.type in _PERSON_TYPES
        if len(words) > 1 and (is_person or mention.type is None):
            shorter = [words[start:] for start in range(1, len(words))] + ([words[:1]] if is_person else [])
            for short in shorter:
                self._longer.setdefault((mention.type, " ".join(short)), {})[mention.key] = mention

    def resolve(self, mention: Mention) -> Mention:
        """The mention under its full name, if the longer names that end in it, or start with it, are one entity's."""
        longer = list(self._longer.get((mention.type, mention.entity["name"]), {}).values())
        if not longer or "id" in mention.entity:
            return mention
        full = max(longer, key=lambda other: len(other.entity["name"]))
        words = _words(full)
        added = words - _words(mention)
        if added & _QUALIFIERS or any(not _words(other) <= words for other in longer):
            return mention
        return mention._replace(entity=full.entity)


def _words(mention: Mention) -> set[str]:
    return {word.casefold().rstrip(".") for word in mention.entity["name"].split()}
