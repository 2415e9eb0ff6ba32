"""Downloading a model ahead of time, into the cache where `transformers` looks for it."""

import json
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
        adapter = json.loads((folder / _ADAPTER_CONFIG).read_bytes()) if _ADAPTER_CONFIG in repository.files else {}
    if config == _ADAPTER_CONFIG and adapter.get("base_model_name_or_path") not in (None, name):
        fetch_model(adapter["base_model_name_or_path"], adapter.get("revision") or "main")
    return folder


def cached_model(name: str, revision: str = "main") -> Path | None:
    """The model's folder in the cache, if its config, tokenizer and weights are all there."""
    wanted = ("config.json", "tokenizer.json", "model.safetensors")
    found = [try_to_load_from_cache(name, file, revision=revision) for file in wanted]
    return Path(str(found[0])).parent if all(isinstance(path, str) for path in found) else None


def _matching(files: list[str], patterns: tuple[str, ...]) -> list[str]:
    """The matching files at the top level. Subfolders hold other formats, such as ONNX."""
    return [file for file in files if "/" not in file and any(fnmatchcase(file, pattern) for pattern in patterns)]
