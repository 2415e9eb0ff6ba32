"""The `checkpoint-N` folders that the Hugging Face `Trainer` leaves in its output folder."""

import json
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from whatchanged.models.adapters import ADAPTER_CONFIG

FINAL = "final"
_NUMBERED = re.compile(r"checkpoint-(\d+)")
_OWN_WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*")  # with the shards' index
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")


@dataclass(frozen=True)
class Saved:
    """A model that training saved. `flaw` says why it cannot be whole, as when it is still being written."""

    folder: Path
    name: str
    step: int
    flaw: str | None = None


def is_numbered(folder: Path) -> bool:
    return folder.is_dir() and bool(_NUMBERED.fullmatch(folder.name))


def has_own_weights(folder: Path) -> bool:
    return (folder / "config.json").is_file() and bool(_files(folder, _OWN_WEIGHTS))


def numbered_in(folder: Path) -> list[Saved]:
    """In the order of training."""
    found = [
        Saved(inner, inner.name, int(inner.name.rpartition("-")[2]), _flaw(inner))
        for inner in folder.glob("checkpoint-*")
        if is_numbered(inner)
    ]
    return sorted(found, key=lambda saved: (saved.step, saved.name))


def final_in(folder: Path, newest: Saved) -> Saved | None:
    """The model in the folder itself, or in its `model/`. Unless its step is recorded, it is where training ends."""
    for place in (folder, folder / "model"):
        if _files(place, (*_OWN_WEIGHTS, *_ADAPTER_WEIGHTS)):
            step = _recorded(folder, "global_step") or max(_recorded(newest.folder, "max_steps"), newest.step)
            return Saved(place, FINAL, step, _flaw(place))
    return None


def others_in(folder: Path, known: Sequence[Saved]) -> list[Path]:
    """The inner folders that hold a model under some other name, such as `best/`."""
    inner = sorted({file.parent for name in (*_OWN_WEIGHTS, *_ADAPTER_WEIGHTS) for file in folder.glob(f"*/{name}")})
    return [place for place in inner if place not in {saved.folder for saved in known}]


def _recorded(folder: Path, key: str) -> int:
    try:
        return int(json.loads((folder / "trainer_state.json").read_bytes())[key])
    except (OSError, ValueError, KeyError, TypeError):
        return 0


def _flaw(folder: Path) -> str | None:
    if not any((folder / name).is_file() for name in ("config.json", ADAPTER_CONFIG)):
        return "it has no config"
    files = _files(folder, _ADAPTER_WEIGHTS if (folder / ADAPTER_CONFIG).is_file() else _OWN_WEIGHTS)
    if not files:
        return "it has no weights"
    if any("-of-" in file.name for file in files) and not any(file.suffix == ".json" for file in files):
        return "its shards have no index"  # which is written last
    return next((f"its {file.name} is incomplete" for file in files if not _is_whole(file)), None)


def _is_whole(file: Path) -> bool:
    """Only headers are read. That of a safetensors file gives its length, and a zip archive ends with its own."""
    try:
        if file.suffix == ".json":
            return all(file.with_name(name).is_file() for name in json.loads(file.read_bytes())["weight_map"].values())
        if file.suffix == ".safetensors":
            with safe_open(file, "pt"):
                return True
        return file.suffix != ".bin" or zipfile.is_zipfile(file)
    except (OSError, ValueError, KeyError, SafetensorError):
        return False


def _files(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted(file for pattern in patterns for file in folder.glob(pattern))
