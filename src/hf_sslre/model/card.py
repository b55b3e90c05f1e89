"""Bring a model card up to date, and keep whatever its owner has added to it."""

import re
from pathlib import Path

from huggingface_hub import CardData, RepoCard, hf_hub_download
from huggingface_hub.errors import RemoteEntryNotFoundError, RevisionNotFoundError

CARD_FILE = "README.md"
START = "<!-- Written by hf_sslre: from here to the matching comment, each save replaces the text. -->"
END = "<!-- End of the text written by hf_sslre. -->"

_OURS = re.compile(f"{re.escape(START)}.*{re.escape(END)}", re.DOTALL)
_MODEL_ID = re.compile(r"^model_id = .*$", re.MULTILINE)
# These describe the weights that are being replaced.
_STALE_METADATA = ("model-index", "base_model")


def update_card(folder: str | Path, new: str, repo_id: str | None = None, insist: bool = False) -> None:
    file = Path(folder, CARD_FILE)
    existing = file.read_text(encoding="utf-8-sig") if file.exists() else None
    file.write_text(merged_card(existing, new, repo_id, insist=insist), encoding="utf-8")


def card_on_hub(repo_id: str, token: str | bool | None, revision: str | None) -> str | None:
    try:
        return Path(hf_hub_download(repo_id, CARD_FILE, token=token, revision=revision)).read_text(encoding="utf-8-sig")
    except RevisionNotFoundError:  # A new branch starts from the main one.
        return card_on_hub(repo_id, token, None) if revision else None
    except RemoteEntryNotFoundError:
        return None


def merged_card(
    existing: str | None, new: str, repo_id: str | None = None, tags: list[str] | None = None, insist: bool = False
) -> str:
    """`new` in place of our part of `existing`.

    Args:
        repo_id: The model that the usage example loads.
        insist: Where both cards have a licence, a language or the like, take that of `new`.
    """
    metadata, text = _parts(new)
    tags = [*_listed(metadata.get("tags")), *_listed(tags)]
    if existing is not None:
        kept, kept_text = _parts(existing)
        tags += _listed(kept.get("tags"))
        kept = {key: value for key, value in kept.items() if key not in _STALE_METADATA}
        metadata = kept | metadata if insist else metadata | kept
        ours = found[0] if (found := _OURS.search(text)) else ""
        text, replaced = _OURS.subn(lambda _: ours, kept_text)
        if not replaced:
            text = f"{kept_text.rstrip()}\n\n{ours}"
    if repo_id is not None:
        text = _OURS.sub(lambda part: _MODEL_ID.sub(f'model_id = "{repo_id}"', part[0]), text)
    return card_text(metadata | {"tags": list(dict.fromkeys(tags))}, text)


def card_text(metadata: dict, text: str) -> str:
    return f"---\n{CardData(**metadata).to_yaml()}\n---\n{text.strip()}\n"


def _parts(card: str) -> tuple[dict, str]:
    if not card.lstrip().startswith("---"):
        return {}, card
    parsed = RepoCard(card)
    return parsed.data.to_dict(), parsed.text


def _listed(tags: str | list[str] | None) -> list[str]:
    return [tags] if isinstance(tags, str) else tags or []
