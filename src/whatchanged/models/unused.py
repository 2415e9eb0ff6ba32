"""What a checkpoint holds besides the weights that were loaded. Transformers drops it without a word."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from whatchanged.errors import UserError, first_few
from whatchanged.models.weight_files import ADAPTER_CONFIG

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
