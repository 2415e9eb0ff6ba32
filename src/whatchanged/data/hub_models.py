"""Downloading a model ahead of time, into the cache where `transformers` looks for it."""

import json
import re
from fnmatch import fnmatchcase
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from whatchanged.data.hub_client import hub_failures, look_up
from whatchanged.data.network import NoAnswerError
from whatchanged.errors import UserError

# The download size of each model in conf/model, for display only.
MEGABYTES = {"bert": 441, "distilbert": 269, "distilgpt2": 356, "gpt2": 551, "roberta": 502, "smollm2": 272}
_ADAPTER_CONFIG = "adapter_config.json"
_CONFIGS = ("config.json", _ADAPTER_CONFIG)
_SMALL_FILES = ("*.json", "*.txt", "*.model", "*.jinja")
_VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model")
# A repository often holds its weights in several formats. The first that it has is the one that is loaded.
_WEIGHTS = (("model*.safetensors", "adapter_model.safetensors"), ("pytorch_model*.bin", "adapter_model.bin"))
_EDITS = "edits.safetensors"


def fetch_model(name: str, revision: str = "main") -> Path:
    """Download a model's config, tokenizer and weights, and return their folder. An adapter brings its base model."""
    try:
        repository = look_up(name, "model", revision)
    except NoAnswerError:
        if folder := cached_model(name, revision):
            return folder
        raise
    config = next((file for file in _CONFIGS if file in repository.files), None)
    weights = next(filter(None, (_matching(repository.files, patterns) for patterns in _WEIGHTS)), None)
    if not config or not weights:
        raise UserError(f"'{name}' on the Hugging Face Hub has no config.json, or no weights for PyTorch.")
    folder = repository.download([*_matching(repository.files, (*_SMALL_FILES, _EDITS)), *weights])[0].parent
    with hub_failures(f"Could not download '{name}'"):
        # Asking for a file by branch makes the cache record that branch's commit, which offline loading needs.
        hf_hub_download(name, config, revision=revision)
        base = _base_of(name, folder / config) if config == _ADAPTER_CONFIG else None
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
    if config.name == _ADAPTER_CONFIG:
        base = _base_of(name, config)
        has_the_rest = base is not None and cached_model(*base) is not None
    else:
        has_the_rest = bool(_matching(files, _VOCABULARIES))
    return folder if has_the_rest and any(_is_whole(_matching(files, kind)) for kind in _WEIGHTS) else None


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
