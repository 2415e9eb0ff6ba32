"""Reading a checkpoint's weights, adapter and tokenizer, so that all of them are used, and each once."""

import gc
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import torch
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    GgufConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import cached_file

from whatchanged.errors import UserError
from whatchanged.models.families import FAMILIES
from whatchanged.models.inference.devices import is_offloaded
from whatchanged.models.inference.tokenizers import TOKENIZER_FILES, open_tokenizer
from whatchanged.models.loading.adapters import (
    class_for_adapter,
    has_adapter_in_it,
    is_plain_lora,
    merge_adapter,
    require_repeatable,
    sample_of,
    tensor_shapes,
    text_model_of,
    with_unmerged_adapter,
)
from whatchanged.models.loading.checkpoints import Checkpoint
from whatchanged.models.loading.quantised import config_to_load, method_of, missing_library, unpacked
from whatchanged.models.loading.saving import APART, CONFIG_KEY, EDITS_FILE, VARIANT, restore_edits
from whatchanged.models.loading.series import is_numbered
from whatchanged.models.loading.weight_files import (
    ADAPTER_CONFIG,
    CONFIG,
    OWN_FILES,
    WRAPPERS,
    predate_the_adapter,
    require_all_tensors_used,
    require_one_model,
    require_right_shapes,
    stored_types,
    unread_files,
)
from whatchanged.results.history import require_intact_model

# Hub kernels are code. Transformers fetches them on a GPU by default, and wherever a config names one.
_NO_FETCHED_CODE = {"trust_remote_code": False, "use_kernels": False, "attn_implementation": None}
HALF_TYPES = (torch.bfloat16, torch.float16)

DeviceMap = torch.device | Literal["auto"] | None


@dataclass(frozen=True)
class Opened:
    """`missing` are the weights that the checkpoint lacks. `notes` name what was applied, guessed or left unread."""

    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    missing: list[str]
    notes: list[str]


def open_checkpoint(
    checkpoint: Checkpoint, auto_class: Any, dtype: str = "float32", device_map: DeviceMap = None
) -> Opened:
    """The model, with its adapter merged in. No code is fetched, and none of its own runs.

    Weights with no adapter are read straight to the devices of `device_map`. An adapter is merged on the CPU.
    """
    if checkpoint.is_gguf:
        return _open_gguf(checkpoint, auto_class, dtype, device_map)
    opened = (
        _open_adapted(checkpoint, auto_class, dtype)
        if checkpoint.adapter
        else _open_weights(checkpoint, auto_class, dtype, device_map)
    )
    unread = unread_files(Path(checkpoint.source), weights=not checkpoint.base, adapter=bool(checkpoint.adapter))
    return replace(opened, notes=[*opened.notes, *unread])


def _open_gguf(checkpoint: Checkpoint, auto_class: Any, dtype: str, device_map: DeviceMap) -> Opened:
    """With "auto" it is unpacked into float32, which rounds nothing."""
    from whatchanged.models.loading import gguf_files  # whose library is needed for nothing else

    file, other = checkpoint.gguf_file, checkpoint.fallback
    other = None if other is None or other.is_served or other.is_gguf else other
    with checkpoint.reading():
        owner = _fallback_tokenizer(checkpoint)
        tokenizer = gguf_files.tokenizer_for(file, owner and open_tokenizer(owner.source, owner.revision)[0])
        config = gguf_files.config_for(file, other and AutoConfig.for_model(**other.config))
        options = {"gguf_file": file.name, "config": config, "quantization_config": GgufConfig(dequantize=True)}
        dtype = "float32" if dtype == "auto" else dtype
        model, report = _from_pretrained(auto_class, str(file.parent), dtype=dtype, device_map=device_map, **options)
        require_right_shapes(checkpoint.source, report["mismatched_keys"])
        gguf_files.require_all_read(file, model)
        return Opened(model, tokenizer, sorted(report["missing_keys"]), [gguf_files.note_on(file)])


def _open_adapted(checkpoint: Checkpoint, auto_class: Any, dtype: str) -> Opened:
    assert checkpoint.adapter is not None
    require_intact_model(Path(checkpoint.source))
    require_repeatable(checkpoint.adapter, checkpoint.source)
    with checkpoint.reading():
        trained_in = class_for_adapter(
            auto_class, checkpoint.config, tensor_shapes(checkpoint.source, checkpoint.revision)
        )
    owner = _tokenizer_owner(checkpoint) if checkpoint.base else None
    if checkpoint.base:
        opened = open_checkpoint(
            replace(checkpoint.base, fallback=None if owner else checkpoint.fallback), trained_in, dtype
        )
    elif _is_merged_already(checkpoint, trained_in):
        opened = _open_weights(checkpoint, auto_class, dtype)
        note = f"The weights of {checkpoint.name} already have its adapter in them, so it is not applied again."
        return replace(opened, notes=[*opened.notes, note])
    else:
        opened = _open_weights(checkpoint, trained_in, dtype)
    tokenizer, notes = opened.tokenizer, opened.notes
    with checkpoint.reading():
        if owner:
            tokenizer, more = _open_tokenizer(checkpoint, owner)
            notes = [*notes, *more]
        extends = owner and opened.tokenizer.get_vocab().items() <= tokenizer.get_vocab().items()
        tokens = len(tokenizer) if extends else 0
        model, supplied, more = merge_adapter(opened.model, checkpoint.source, checkpoint.revision, tokens)
        if trained_in is not auto_class:
            model = text_model_of(model)
    below = checkpoint.base.name if checkpoint.base else "the weights beside it"
    notes = [
        *notes,
        f"The {checkpoint.adapter['peft_type']} adapter of {checkpoint.name} is merged into {below}.",
        *more,
    ]
    return Opened(model, tokenizer, [name for name in opened.missing if name not in supplied], notes)


def _is_merged_already(checkpoint: Checkpoint, auto_class: Any) -> bool:
    """For weights with an adapter beside them. They are set against the adapter's base, with it and without."""
    try:
        if (base := checkpoint.named_base()).source == checkpoint.source:
            if predate_the_adapter(Path(base.source)):
                return False
            raise UserError("It names these very weights, which may have been saved again after merging.")
        opened = _open_weights(replace(base, fallback=checkpoint), auto_class, "float32")
        before = sample_of(opened.model, opened.missing)
        with checkpoint.reading():
            after = sample_of(merge_adapter(opened.model, checkpoint.source, checkpoint.revision)[0])
        del opened
        gc.collect()  # an adapter leaves cycles
        own = _open_weights(checkpoint, auto_class, "float32")
        if (found := has_adapter_in_it(sample_of(own.model, own.missing), before, after)) is not None:
            return found
        reason = f"They are those of {base.name} neither with it nor without it."
    except UserError as error:
        reason = f"Its base model would tell, but cannot be used. {' '.join(str(error).split())}"
    raise UserError(
        f"{checkpoint.source} holds weights and an adapter, which may or may not be merged into them. {reason}\n"
        "If it is, move the adapter's files away. If not, move them to a folder of their own, and name this one as "
        f"base_model_name_or_path in their {ADAPTER_CONFIG}."
    )


def _open_weights(checkpoint: Checkpoint, auto_class: Any, dtype: str, device_map: DeviceMap = None) -> Opened:
    require_intact_model(Path(checkpoint.source))
    edits = checkpoint.config.get(CONFIG_KEY)
    variant = VARIANT if edits == APART else None
    options: dict[str, Any] = {"dtype": dtype, "device_map": device_map, "weights_only": True, "variant": variant}
    # Transformers would apply an adapter too, and then not report on the weights beneath it. It has no switch against
    # that, so it is told to look for the adapter where there is none.
    if checkpoint.adapter:
        options["adapter_kwargs"] = {"subfolder": "no adapter is here"}
    with checkpoint.reading():
        may_borrow = checkpoint.fallback or is_numbered(Path(checkpoint.source))
        owner = (_tokenizer_owner(checkpoint) or _fallback_tokenizer(checkpoint)) if may_borrow else None
        tokenizer, notes = _open_tokenizer(checkpoint, owner or checkpoint)
        require_one_model(Path(checkpoint.source), OWN_FILES)
        if checkpoint.is_quantised:
            model, report, of_unpacking = _unpack(checkpoint, auto_class, options)
            notes += of_unpacking
        else:
            model, report = _from_pretrained(auto_class, checkpoint.source, revision=checkpoint.revision, **options)
        if dtype == "auto" and not checkpoint.is_quantised and not _is_as_stored(model, checkpoint):
            del model
            return _open_weights(checkpoint, auto_class, "float32", device_map)
        vars(model.config).pop(CONFIG_KEY, None)
        if edits == APART or (edits and auto_class is not AutoModelForSequenceClassification):
            restore_edits(model, cached_file(checkpoint.source, EDITS_FILE, revision=checkpoint.revision))
    has_language_head = model.get_output_embeddings() is not None
    require_right_shapes(checkpoint.source, report["mismatched_keys"])
    require_all_tensors_used(checkpoint.source, report["unexpected_keys"], has_language_head=has_language_head)
    if dtype == "bfloat16" and checkpoint.config.get("dtype", checkpoint.config.get("torch_dtype")) != dtype:
        notes.append(f"The weights of {checkpoint.source} are rounded to bfloat16, which can hide a small change.")
    if checkpoint.config.get("auto_map"):
        notes.append(
            f"{checkpoint.source} has code of its own, which is not run. It is read as {type(model).__name__}."
        )
    return Opened(model, tokenizer, sorted(report["missing_keys"]), notes)


def _unpack(
    checkpoint: Checkpoint, auto_class: Any, options: dict[str, Any]
) -> tuple[PreTrainedModel, dict[str, Any], list[str]]:
    """It is read onto a GPU if there is one, as most libraries have kernels for nothing else."""
    source, place = checkpoint.source, options["device_map"]
    own = {"config": config_to_load(source, checkpoint.config), "dtype": "auto"}
    own["device_map"] = place or ("auto" if torch.cuda.is_available() else None)
    try:
        packed, report = _from_pretrained(auto_class, source, revision=checkpoint.revision, **options | own)
    except ImportError as error:
        raise missing_library(source, str(method_of(checkpoint.config))) from error
    model, notes = unpacked(packed, source, options["dtype"])
    if place == "auto":
        spread(model)
    return model.to(place) if isinstance(place, torch.device) else model, report, notes


def spread(model: PreTrainedModel) -> None:
    """Moves its parts to all the GPUs."""
    from accelerate import dispatch_model, infer_auto_device_map  # which is slow to import
    from accelerate.utils import get_balanced_memory

    whole = {"no_split_module_classes": list(model._no_split_modules or ())}  # which has no public reader
    dispatch_model(model, infer_auto_device_map(model, get_balanced_memory(model, **whole), **whole))


def _is_as_stored(model: PreTrainedModel, checkpoint: Checkpoint) -> bool:
    """False if the type that its config names has rounded a weight, or is one that is not computed with."""
    if model.dtype not in HALF_TYPES:
        return model.dtype == torch.float32
    folder = Path(cached_file(checkpoint.source, CONFIG, revision=checkpoint.revision)).parent
    return stored_types(folder) <= {model.dtype}


def can_stay_unmerged(checkpoint: Checkpoint) -> bool:
    """Whether its files show a plain LoRA, for a whole model of a known family."""
    if not (checkpoint.adapter and (base := checkpoint.base)) or base.adapter or not _tokenizer_owner(base):
        return False
    if (family := FAMILIES.get(base.config.get("model_type", ""))) is None:
        return False
    with checkpoint.reading():
        return is_plain_lora(checkpoint.adapter, tensor_shapes(checkpoint.source, checkpoint.revision), family.blocks)


def open_unmerged(checkpoint: Checkpoint, base: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> Opened | None:
    """An adapter on its base model, which is in memory. None if it has to be merged after all."""
    assert checkpoint.base is not None
    require_intact_model(Path(checkpoint.source))
    with checkpoint.reading():
        tokenizer, notes = (
            _open_tokenizer(checkpoint, owner) if (owner := _tokenizer_owner(checkpoint)) else (tokenizer, [])
        )
        if is_offloaded(base) or len(tokenizer) > len(base.get_input_embeddings().weight):
            return None
        if (model := with_unmerged_adapter(base, checkpoint.source, checkpoint.revision)) is None:
            return None
    notes.append(f"The LORA adapter of {checkpoint.name} is applied to {checkpoint.base.name}.")
    return Opened(model, tokenizer, [], [*notes, *unread_files(Path(checkpoint.source), weights=False, adapter=True)])


def _tokenizer_owner(checkpoint: Checkpoint) -> Checkpoint | None:
    """The checkpoint, if it has tokenizer files. The `Trainer` often saves them only beside its checkpoints."""
    folder = Path(checkpoint.source)
    places = [checkpoint, Checkpoint(str(folder.parent), None)] if is_numbered(folder) else [checkpoint]
    return next((place for place in places if any(map(place.has, TOKENIZER_FILES))), None)


def _fallback_tokenizer(checkpoint: Checkpoint) -> Checkpoint | None:
    fallbacks = filter(None, [checkpoint.fallback, checkpoint.fallback.base] if checkpoint.fallback else [])
    return next(filter(None, (_tokenizer_owner(fallback) for fallback in fallbacks)), None)


def _open_tokenizer(checkpoint: Checkpoint, owner: Checkpoint) -> tuple[PreTrainedTokenizerBase, list[str]]:
    tokenizer, notes = open_tokenizer(owner.source, owner.revision)
    if owner is not checkpoint:
        notes.append(f"{checkpoint.source} has no tokenizer files, so it is read with the tokenizer of {owner.name}.")
    return tokenizer, notes


def _from_pretrained(auto_class: Any, source: str, **options: Any) -> tuple[PreTrainedModel, dict[str, Any]]:
    """The model and the report on its loading. Weights that were saved from a wrapper get their plain names."""
    options |= {"output_loading_info": True, "ignore_mismatched_sizes": True, **_NO_FETCHED_CODE}
    model, report = auto_class.from_pretrained(source, **options)
    starts = {name[: found[-1].end()] for name in report["unexpected_keys"] if (found := list(WRAPPERS.finditer(name)))}
    if starts:
        del model
        renaming = {f"^{re.escape(start)}": WRAPPERS.sub("", start) for start in sorted(starts, key=len, reverse=True)}
        model, report = auto_class.from_pretrained(source, key_mapping=renaming, **options)
        model._weight_conversions = None  # or saving would put the wrapper's names back, and no public call stops it
    return model, report
