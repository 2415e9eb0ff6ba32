"""The files and tensors of a checkpoint: whether they are whole, are one model, and are all used."""

from __future__ import annotations

import filecmp
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import SafetensorError, safe_open

from whatchanged.errors import UserError, first_few

if TYPE_CHECKING:  # PyTorch is imported only where a tensor is read, so that a folder can be checked at once
    import torch
    from torch import Tensor

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
# Each is a whole model, or an index of its shards. They are in the order in which transformers and peft look.
OWN_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
ADAPTER_FILES = ("adapter_model.safetensors", "adapter_model.bin")
SAME_TIME = 1.0  # seconds. Files that are copied together are written in any order.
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


def predate_the_adapter(folder: Path) -> bool:
    """Whether a folder's own weights were written before its adapter. Merged ones are saved after it."""
    own, adapter = ([file.stat().st_mtime for file in _files(folder, kind)] for kind in (_OWN_PATTERNS, ADAPTER_FILES))
    return bool(own and adapter) and max(own) <= min(adapter)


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
    """Refuses a folder in which the first of these files, which is loaded, has a rival with different weights.

    Saving in another form leaves the old files, and the libraries load the first that they find, however old it is.
    A rival is another of the `names`, or any file of weights that was written later.
    """
    # An index without its shards is what saving a single file leaves of them.
    present = [file for name in names if (file := folder / name).is_file() and any(map(Path.is_file, _shards(file)))]
    if not present:
        return
    first, written = present[0], max(shard.stat().st_mtime for shard in _shards(present[0]) if shard.is_file())
    others = (file for file in sorted(folder.glob("*")) if file.suffix in _WEIGHT_FILES and file not in _shards(first))
    later = [file for file in others if file.stat().st_mtime > written + SAME_TIME]
    for other in [*present[1:], *(file for file in later if not _TRAINER_STATE.fullmatch(file.name))]:
        if _differ(first, other):
            newer = max(first, other, key=lambda file: file.stat().st_mtime)
            raise UserError(
                f"{folder} holds two different models, in {first.name} and in {other.name}. "
                f"{newer.name} was written last. Move the one that you do not mean away."
            )


def _differ(one: Path, other: Path) -> bool:
    """Whether a tensor that both have differs, once rounded to the narrower type."""
    readers = {WRAPPERS.sub("", name): read for name, read in _tensors(one)}
    try:
        rivals = {WRAPPERS.sub("", name): read for name, read in _tensors(other)}
    except Exception:  # it is no set of weights, as a Git LFS pointer is not. Each reader has its own errors.
        return False
    for name in readers.keys() & rivals.keys():
        narrow, wide = sorted([readers[name](), rivals[name]()], key=lambda tensor: tensor.element_size())
        if not narrow.equal(wide.to(narrow.dtype)):
            return True
    return False


def _tensors(file: Path) -> Iterator[tuple[str, Callable[[], Tensor]]]:
    """Each tensor's name, with a function that reads it."""
    import torch

    for shard in _shards(file):
        if shard.suffix == ".safetensors":
            opened = safe_open(shard, "pt")
            yield from ((name, partial(opened.get_tensor, name)) for name in opened.keys())  # noqa: SIM118
        else:
            state = torch.load(shard, "cpu", weights_only=True, mmap=zipfile.is_zipfile(shard))
            yield from ((name, each.detach) for name, each in state.items() if isinstance(each, torch.Tensor))


def stored_types(folder: Path) -> set[torch.dtype]:
    """The floating-point types in the file of weights that loading takes, whatever the config says."""
    from transformers.modeling_utils import load_state_dict

    file = next((folder / name for name in OWN_FILES if (folder / name).is_file()), None)
    found = set()
    for shard in _shards(file) if file else ():
        found |= {each.dtype for name, each in load_state_dict(shard, "meta").items() if not _HARMLESS.search(name)}
    return {kind for kind in found if kind.is_floating_point}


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


# What compiling, data parallelism, activation checkpointing and a value head's wrapper put into the names of weights.
WRAPPERS = re.compile(
    r"^(?:module\.|pretrained_model\.|_orig_mod\.)+|_(?:orig_mod|fsdp_wrapped_module|checkpoint_wrapped_module)\."
)
UNGATHERED = (
    "It was saved from one process of a sharded training. Gather the weights first: with zero_to_fp32.py for "
    "DeepSpeed ZeRO-3, or with a full state dict for FSDP."
)
# Tensors that take no part in the predictions that are read.
_HARMLESS = re.compile(
    r"""
      (^|\.)pooler\.
    # another task's head
    | ^(classifier|pre_classifier|score|qa_outputs|multiple_choice_head|v_head|sop_classifier|cls\.seq_relationship)\.
    # constants that older releases of transformers saved
    | (^|\.)(position_ids|token_type_ids|(attn|attention)\.(masked_bias|bias|causal_mask)|rotary_emb\.inv_freq)$
    """,
    re.VERBOSE,
)
_LANGUAGE_HEAD = re.compile(r"(cls\.predictions|lm_head|lm_predictions|mask_predictions|vocab_\w+)\.")
_WEIGHT_FILES = (".safetensors", ".bin", ".pt", ".pth", ".ckpt")
_TRAINER_STATE = re.compile(r"(training_args|optimizer|scheduler|scaler|rng_state)\w*\.\w+")
_SHOWN = 3


def require_all_tensors_used(source: str, unexpected: Iterable[str], *, has_language_head: bool) -> None:
    """`unexpected` are the tensors for which the model's class had no place."""
    dropped = [name for name in sorted(unexpected) if not _HARMLESS.search(name)]
    if not has_language_head:
        dropped = [name for name in dropped if not _LANGUAGE_HEAD.match(name)]
    if dropped:
        raise UserError(
            f"{source} holds {len(dropped)} weights that its architecture has no place for: "
            f"{first_few(dropped, _SHOWN)}. Without them it is another model. Merge them into the usual weights, or "
            "correct its config.json."
        )


def require_right_shapes(source: str, mismatched: Iterable[tuple[str, Sequence[int], Sequence[int]]]) -> None:
    """Each of `mismatched` is a weight's name, its shape in the file, and its shape in the model."""
    if not (found := sorted(mismatched)):
        return
    name, saved, wanted = found[0]
    if len(saved) == 1 and (len(wanted) > 1 or not saved[0]):
        raise UserError(
            f"{len(found)} weights of {source} are {'flattened' if saved[0] else 'empty'}, such as {name}. {UNGATHERED}"
        )
    raise UserError(
        f"The weight {name} of {source} has the shape {tuple(saved)}, and its config.json asks for {tuple(wanted)}. "
        "Put the config that was saved with these weights beside them."
    )


def unread_files(folder: Path, *, weights: bool, adapter: bool) -> list[str]:
    """Notes on a folder's other weight files and adapters. `weights` and `adapter` say which of the two were read."""
    files = sorted(file.name for file in folder.glob("*") if file.suffix in _WEIGHT_FILES)
    left = [name for name in files if not _TRAINER_STATE.fullmatch(name) and name != "edits.safetensors"]
    if not adapter and (orphans := [name for name in left if re.match(r"adapter_model|pytorch_adapter", name)]):
        raise UserError(
            f"{folder} holds the adapter {orphans[0]}, but not the {ADAPTER_CONFIG} that says how to apply it. "
            "Add that file, or move the adapter away to score the model without it."
        )
    if adapter:
        left = _without_first_match(left, r"adapter_model\.safetensors", r"adapter_model\.bin")
    if weights:  # in the order in which transformers looks for them
        shards = r"-\d+-of-\d+"
        kinds = (r"model(\.not-debiased)?{}\.safetensors", r"pytorch_model{}\.bin")
        left = _without_first_match(left, *(kind.format(ending) for kind in kinds for ending in ("", shards)))
    inner = (file.parent.name for file in sorted(folder.glob(f"*/{ADAPTER_CONFIG}")))
    left += [f"{name}/" for name in inner if not name.startswith("checkpoint-")]
    some = first_few(sorted(left), _SHOWN)
    return [f"{folder} also holds {some}, which the scored model does not use."] if left else []


def _without_first_match(names: list[str], *patterns: str) -> list[str]:
    """The names, less those that match the first pattern which any of them matches."""
    for pattern in patterns:
        if len(rest := [name for name in names if not re.fullmatch(pattern, name)]) < len(names):
            return rest
    return names
