"""A saved or pushed model is whole: its tokenizer, its card and its code go with the weights."""

import json
import logging
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import CardData, RepoCard, hf_hub_download
from huggingface_hub.errors import RemoteEntryNotFoundError, RevisionNotFoundError
from transformers import PreTrainedModel
from transformers.dynamic_module_utils import get_relative_import_files
from transformers.utils import CONFIG_NAME, SAFE_WEIGHTS_NAME, cached_file
from transformers.utils import logging as transformers_logging

from .errors_sslre import SSLREError, naming_damaged_files
from .processing_sslre import ABSENT_IS_FINE, HUB_OPTIONS, SSLREProcessor, load_tokenizer

logger = logging.getLogger(__name__)

CARD_FILE = "README.md"
START = "<!-- Written by hf_sslre: from here to the matching comment, each save replaces the text. -->"
END = "<!-- End of the text written by hf_sslre. -->"
_OURS = re.compile(f"{re.escape(START)}.*{re.escape(END)}", re.DOTALL)
_MODEL_ID = re.compile(r"^model_id = .*$", re.MULTILINE)
_STALE_METADATA = ("model-index", "base_model")  # These describe the weights that are being replaced.


class SelfContainedModel(PreTrainedModel):
    """Loads and saves everything that `from_pretrained` and `pipeline` need.

    Attributes:
        tokenizer: The one that came with the weights; None if there was none.
        card: `str(card)` is the model card; None if there is none.
    """

    tokenizer: Any = None
    card: Any = None

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | Path | None, *args: Any, **kwargs: Any) -> Any:
        name = pretrained_model_name_or_path
        folder = Path(name or "", kwargs.get("subfolder", ""))
        if name and (folder / "model.onnx").is_file() and not any(folder.glob("*.safetensors")):
            raise SSLREError(f"{name} is an export for ONNX Runtime: load it with hf_sslre.Predictor")
        advice = "this is no trained relation extractor; to start from an encoder, use from_encoder"
        loaded = load_weights(super().from_pretrained, name, advice, *args, **kwargs)
        if name is not None:  # None goes with a `state_dict`.
            (loaded[0] if isinstance(loaded, tuple) else loaded).load_companions(name, kwargs)
        return loaded

    def load_companions(self, name: str | Path, options: Mapping[str, Any], card: bool = True) -> None:
        """Read now, since the folder may be gone or changed by the time the model is saved."""
        hub = {key: value for key, value in options.items() if key in HUB_OPTIONS}
        self.tokenizer = load_tokenizer(name, self.config.text_config, **hub)
        if card and (file := cached_file(name, CARD_FILE, **hub, **ABSENT_IS_FINE)):
            self.card = Path(file).read_text(encoding="utf-8-sig", errors="replace")

    def resize_token_embeddings(self, new_num_tokens: int | None = None, *args: Any, **kwargs: Any) -> Any:
        # The user's tokenizer has changed, and saving ours could overwrite it.
        if new_num_tokens is not None and self.tokenizer is not None and new_num_tokens != len(self.tokenizer):
            self.tokenizer = None
        return super().resize_token_embeddings(new_num_tokens, *args, **kwargs)

    def save_pretrained(
        self, save_directory: str | Path, is_main_process: bool = True, *, push_to_hub: bool = False, **kwargs: Any
    ) -> None:
        """The card's example loads `repo_id` if that is given, and otherwise the folder by its name."""
        folder, writes = Path(save_directory), self.should_save_on_this_rank(is_main_process)
        if folder.is_file():
            raise SSLREError(f"{folder} is a file: name a folder")
        for file in (folder / CONFIG_NAME, folder / SAFE_WEIGHTS_NAME):
            if writes and file.exists() and not holds_our_model(folder):
                raise SSLREError(f"{file} would be replaced, and is not hf_sslre's: move it, or choose another folder")
        kwargs.setdefault("repo_id", folder.resolve().name)
        state = kwargs.pop("state_dict", None)  # Saving empties it.
        super().save_pretrained(folder, is_main_process, state and dict(state), **kwargs)
        if writes:
            self._save_companions(folder, kwargs["repo_id"])
        if push_to_hub:
            # From a new folder: Transformers uploads any file that changes meanwhile, and replaces README.md.
            with tempfile.TemporaryDirectory() as empty:
                super().save_pretrained(empty, is_main_process, state, push_to_hub=True, **kwargs)

    def _save_companions(self, folder: Path, model_id: str) -> None:
        # Transformers fetches the files that relative imports name, so these keep remote code able to save itself.
        from .modeling_sslre import __file__ as modeling
        from .pipeline_sslre import __file__ as pipeline

        for file in {modeling, pipeline, *get_relative_import_files(modeling), *get_relative_import_files(pipeline)}:
            shutil.copyfile(file, folder / Path(file).name)
        if self.tokenizer is not None:
            SSLREProcessor.for_config(self.tokenizer, self.config).save_pretrained(folder)
        if self.card is not None:
            update_card(folder, str(self.card), model_id)

    def _upload_modified_files(self, working_dir: str | Path, repo_id: str, *args: Any, **kwargs: Any) -> Any:
        """The last step of `push_to_hub`, and of `save_pretrained(push_to_hub=True)`."""
        folder = Path(working_dir)
        if self.tokenizer is None:
            logger.warning("This model has no `tokenizer`: push yours to %s too, or it cannot be used.", repo_id)
        self._save_companions(folder, repo_id)
        if self.card is not None:
            # Transformers has just written the card that is on the Hub, or a blank one, with the tags asked for.
            tags = RepoCard.load(folder / CARD_FILE).data.get("tags")
            existing = card_on_hub(repo_id, kwargs.get("token"), kwargs.get("revision"))
            card = merged_card(existing, str(self.card), repo_id, tags)
            (folder / CARD_FILE).write_text(card, encoding="utf-8")
        return super()._upload_modified_files(working_dir, repo_id, *args, **kwargs)


def load_weights(from_pretrained: Callable, name: str | Path | None, advice: str, *args: Any, **options: Any) -> Any:
    """Load any model. Unused weights are dropped quietly, and missing ones are an error."""
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    try:
        with naming_damaged_files(name or "", options.get("subfolder", "")):
            # On a GPU, Transformers would download kernels from the Hub and run them.
            model, report = from_pretrained(
                name, *args, **options | {"output_loading_info": True, "use_kernels": False}
            )
    finally:
        transformers_logging.set_verbosity(verbosity)
    if missing := report["missing_keys"]:
        raise SSLREError(f"{name}: {len(missing)} weights are missing, such as {min(missing)}: {advice}")
    return (model, report) if options.get("output_loading_info") else model


def holds_our_model(folder: Path) -> bool:
    """Whether the folder's config.json is that of a model or an export of ours."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        return json.loads((folder / CONFIG_NAME).read_bytes())["model_type"] == "sslre"
    return False


def update_card(folder: str | Path, new: str, repo_id: str | None = None, insist: bool = False) -> None:
    """Merge `new` into the folder's card. Without a `repo_id`, the example loads the folder by its name."""
    file = Path(folder, CARD_FILE)
    existing = file.read_text(encoding="utf-8-sig") if file.exists() else None
    card = merged_card(existing, new, repo_id or Path(folder).resolve().name, insist=insist)
    file.write_text(card, encoding="utf-8")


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
        line = f"model_id = {json.dumps(repo_id, ensure_ascii=False)}"
        text = _OURS.sub(lambda part: _MODEL_ID.sub(lambda _: line, part[0]), text)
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
