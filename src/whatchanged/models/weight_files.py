"""The files of weights in one folder: whether they are whole, and whether they are one model."""

import filecmp
import json
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from whatchanged.errors import UserError

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
# Each is a whole model, or an index of its shards. They are in the order in which transformers and peft look.
OWN_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
ADAPTER_FILES = ("adapter_model.safetensors", "adapter_model.bin")
_OWN_PATTERNS = ("model*.safetensors*", "pytorch_model*.bin*")


def has_own_weights(folder: Path) -> bool:
    return (folder / CONFIG).is_file() and bool(_files(folder, _OWN_PATTERNS))


def weight_files(folder: Path) -> list[Path]:
    """Of a model and of an adapter, with any index of shards."""
    return _files(folder, (*_OWN_PATTERNS, *ADAPTER_FILES))


def have_same_weights(one: Path, other: Path) -> bool:
    """Whether two folders hold the same files of weights, byte for byte."""
    names, others = ([file.name for file in weight_files(folder)] for folder in (one, other))
    return names == others and all(filecmp.cmp(one / name, other / name, shallow=False) for name in names)


def flaw_of(folder: Path) -> str | None:
    """Why the model in a folder cannot be whole, as when it is still being written."""
    if not any((folder / name).is_file() for name in (CONFIG, ADAPTER_CONFIG)):
        return "it has no config"
    files = _files(folder, ADAPTER_FILES if (folder / ADAPTER_CONFIG).is_file() else _OWN_PATTERNS)
    if not files:
        return "it has no weights"
    if any("-of-" in file.name for file in files) and not any(file.suffix == ".json" for file in files):
        return "its shards have no index"  # which is written last
    return next((f"its {file.name} is incomplete" for file in files if not _is_whole(file)), None)


def require_one_model(folder: Path, names: tuple[str, ...]) -> None:
    """Refuses a folder in which two of these files hold different weights.

    Saving in another form leaves the old files, and the libraries load the first that they find, however old it is.
    """
    # An index without its shards is what saving a single file leaves of them.
    present = [file for name in names if (file := folder / name).is_file() and any(map(Path.is_file, _shards(file)))]
    for other in present[1:]:
        if not _agree(present[0], other):
            newer = max(present[0], other, key=lambda file: file.stat().st_mtime)
            raise UserError(
                f"{folder} holds two different models, in {present[0].name} and in {other.name}. "
                f"{newer.name} was written last. Move the other away."
            )


def _agree(one: Path, other: Path) -> bool:
    """Whether the tensors that both have are equal, once rounded to the narrower type."""
    readers, found = dict(_tensors(one)), False
    for name, read in _tensors(other):
        if name in readers:
            narrow, wide = sorted([readers[name](), read()], key=Tensor.element_size)
            if not torch.equal(narrow, wide.to(narrow.dtype)):
                return False
            found = True
    return found


def _tensors(file: Path) -> Iterator[tuple[str, Callable[[], Tensor]]]:
    """Each tensor's name, with a function that reads it."""
    for shard in _shards(file):
        if shard.suffix == ".safetensors":
            opened = safe_open(shard, "pt")
            yield from ((name, partial(opened.get_tensor, name)) for name in opened.keys())  # noqa: SIM118
        else:
            state = torch.load(shard, "cpu", weights_only=True, mmap=zipfile.is_zipfile(shard))
            yield from ((name, tensor.detach) for name, tensor in state.items())


def _shards(file: Path) -> list[Path]:
    if file.suffix != ".json":
        return [file]
    return [file.with_name(name) for name in sorted(set(json.loads(file.read_bytes())["weight_map"].values()))]


def _is_whole(file: Path) -> bool:
    """Only headers are read. That of a safetensors file gives its length, and a zip archive ends with its own."""
    try:
        if file.suffix == ".json":
            return all(map(Path.is_file, _shards(file)))
        if file.suffix == ".safetensors":
            with safe_open(file, "pt"):
                return True
        return file.suffix != ".bin" or zipfile.is_zipfile(file)
    except (OSError, ValueError, KeyError, SafetensorError):
        return False


def _files(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted(file for pattern in patterns for file in folder.glob(pattern))
