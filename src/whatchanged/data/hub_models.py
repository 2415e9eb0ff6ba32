"""Downloading a model ahead of time, into the cache where `transformers` looks for it."""

import json
import re
from fnmatch import fnmatchcase
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from whatchanged.data.download import NoAnswerError
from whatchanged.data.hub_client import hub_failures, look_up
from whatchanged.errors import UserError

# The download size of each model in conf/model, for display only.
MEGABYTES = {"bert": 441, "distilbert": 269, "distilgpt2": 356, "gpt2": 551, "roberta": 502, "smollm2": 272}
_ADAPTER_CONFIG = "adapter_config.json"
_CONFIGS = (_ADAPTER_CONFIG, "config.json")  # an adapter's repository may hold both
_SMALL_FILES = ("*.json", "*.txt", "*.model", "*.jinja")
_VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model")
# A repository often holds its weights in several formats. The first that it has is the one that is loaded.
_OWN_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_EDITS = "edits.safetensors"


def fetch_model(name: str, revision: str = "main") -> Path:
    """Download a model's config, tokenizer and weights, and return their folder. An adapter brings its base model."""
    try:
        repository = look_up(name, "model", revision)
    except NoAnswerError:
        if folder := cached_model(name, revision):
            return folder
        raise
    configs = [file for file in _CONFIGS if file in repository.files]
    # An adapter's format is chosen apart from that of any weights beside it.
    weights = [*_first_format(repository.files, _OWN_WEIGHTS), *_first_format(repository.files, _ADAPTER_WEIGHTS)]
    if not configs or not weights:
        raise UserError(f"'{name}' on the Hugging Face Hub has no config.json, or no weights for PyTorch.")
    folder = repository.download([*_matching(repository.files, (*_SMALL_FILES, _EDITS)), *weights])[0].parent
    with hub_failures(f"Could not download '{name}'"):
        # Asking for a file by branch makes the cache record that branch's commit, which offline loading needs.
        hf_hub_download(name, configs[0], revision=revision)
        base = _base_of(name, folder / _ADAPTER_CONFIG) if _ADAPTER_CONFIG in configs else None
    if base:
        fetch_model(*base)
    return folder


def cached_model(name: str, revision: str = "main") -> Path | None:
    """The model's folder in the cache, if its config, tokenizer and weights are there. An adapter needs its base."""
    configs = (try_to_load_from_cache(name, file, revision=revision) for file in _CONFIGS)
    config = next((Path(path) for path in configs if isinstance(path, str)), None)
    if config is None:
        return None
    folder = config.parent
    files = [file.name for file in folder.iterdir() if file.is_file()]
    is_adapter = config.name == _ADAPTER_CONFIG
    if is_adapter and (base := _base_of(name, config)):
        has_the_rest = cached_model(*base) is not None
    else:
        has_the_rest = bool(_matching(files, _VOCABULARIES)) and _has_whole(files, _OWN_WEIGHTS)
    return folder if has_the_rest and (not is_adapter or _has_whole(files, _ADAPTER_WEIGHTS)) else None


def _first_format(files: list[str], formats: tuple[str, ...]) -> list[str]:
    return next(filter(None, (_matching(files, (pattern,)) for pattern in formats)), [])


def _has_whole(files: list[str], formats: tuple[str, ...]) -> bool:
    return any(_is_whole(_matching(files, (pattern,))) for pattern in formats)


def _base_of(name: str, adapter_config: Path) -> tuple[str, str] | None:
    """The name and revision of the model that an adapter belongs to."""
    adapter = json.loads(adapter_config.read_bytes())
    base = adapter.get("base_model_name_or_path")
    return None if base in (None, name) else (base, adapter.get("revision") or "main")


def _is_whole(weights: list[str]) -> bool:
    """Whether there are weights, and no shard is missing. A shard's name says how many there are."""
    totals = (re.search(r"-of-(\d+)\.", file) for file in weights)
    return len(weights) >= max((int(total[1]) for total in totals if total), default=1)


def _matching(files: list[str], patterns: tuple[str, ...]) -> list[str]:
    """The matching files at the top level. Subfolders hold other formats, such as ONNX."""
    return [file for file in files if "/" not in file and any(fnmatchcase(file, pattern) for pattern in patterns)]
