"""PEFT adapters. One is merged into its base model's weights, or if it is a plain LoRA, can stay apart from them."""

import re
import warnings
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import (
    CONFIG_MAPPING,
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    PreTrainedModel,
)
from transformers.utils import cached_file

from whatchanged.errors import UserError
from whatchanged.models.inference.modes import measuring
from whatchanged.models.loading.embeddings import (
    count_guessed_rows,
    is_tied,
    resize,
    rows_in_training,
    separate_shared_matrices,
    tie_if_still_equal,
)
from whatchanged.models.loading.weight_files import (
    ADAPTER_CONFIG,
    ADAPTER_FILES,
    UNGATHERED,
    WRAPPERS,
    require_one_model,
)
from whatchanged.models.low_rank import keep_apart, sharing_weights

# Where peft saves resized embeddings, it writes these a second time, under a name that it does not read.
_SAVED_TWICE = (".modules_to_save.", ".trainable_tokens_delta")
# These take a part out of the base model's weights, which loading cannot find again: it is random, or came from data.
_UNREPEATABLE = re.compile(r"pissa_niter_\d+|corda|astra|lora_ga|loftq", re.IGNORECASE)
_TAKE_A_PART = ("pissa", "olora")  # and loading takes the same part out again
_ROUNDING = 1e-3  # of the spread of the logits


def require_repeatable(config: dict[str, Any], source: str) -> None:
    if _UNREPEATABLE.fullmatch(start := str(config.get("init_lora_weights"))):
        raise UserError(
            f"The adapter {source} was begun with init_lora_weights='{start}', which changed its base model in a way "
            "that loading cannot repeat.\nSave the merged model, or convert the adapter to a plain LoRA with peft's "
            "save_pretrained(..., path_initial_model_for_weight_conversion=...). If it was trained on a saved residual "
            f"model, name that as its base, and set init_lora_weights to true in its {ADAPTER_CONFIG}."
        )


def tensor_shapes(source: str, revision: str | None) -> dict[str, torch.Size]:
    """Of an adapter's tensors, by their names in the model that it was trained in."""
    from peft import load_peft_weights  # which takes a second to import

    require_one_model(folder := Path(_local_folder(source, revision)), ADAPTER_FILES)
    tensors = load_peft_weights(str(folder), device="cpu")
    if empty := [name for name, tensor in tensors.items() if tensor.ndim == 1 and not len(tensor)]:
        raise UserError(f"{len(empty)} tensors of the adapter {source} are empty, such as {empty[0]}. {UNGATHERED}")
    if wrapped := next(filter(None, map(WRAPPERS.search, tensors)), None):
        raise UserError(
            f"The tensors of the adapter {source} have '{wrapped[0]}' in their names, as it was saved from a wrapped "
            "or compiled model. Strip that from each name, or save it again from the unwrapped model."
        )
    return {name.removeprefix("base_model.model."): tensor.shape for name, tensor in tensors.items()}


def merge_adapter(
    model: PreTrainedModel, source: str, revision: str | None, tokens: int = 0
) -> tuple[PreTrainedModel, set[str], list[str]]:
    """The model with the adapter in its weights, the names of the adapter's tensors, and notes.

    Every tensor of the adapter must find its place, and the merged model must predict what the adapted one does.
    `tokens` is the size of the adapter's own tokenizer, if that adds to the base model's.
    """
    from peft import PeftConfig

    config = PeftConfig.from_pretrained(source, revision=revision)
    if config.is_prompt_learning or config.is_adaption_prompt:
        raise ValueError(f"its adapter ({config.peft_type.value}) adds tokens, and cannot be merged into the weights.")
    folder, shapes = _local_folder(source, revision), tensor_shapes(source, revision)
    own_rows, rows = len(model.get_input_embeddings().weight), rows_in_training(model, shapes, config, tokens)
    if rows != own_rows:
        resize(model, rows)
    was_tied, ends = is_tied(model), (model.get_input_embeddings(), model.get_output_embeddings())
    takes_a_part = str(getattr(config, "init_lora_weights", "")).lower() in _TAKE_A_PART
    whole = sample_of(model) if takes_a_part else {}
    adapted = _attached(model, folder, config)
    rest = {name.replace(".base_layer", ""): values for name, values in sample_of(model).items()} if whole else {}
    expected = _sample_logits(adapted)
    # Untying copies the largest matrix that there is, so it is done only for an adapter on either end.
    on_an_end = ends != (model.get_input_embeddings(), model.get_output_embeddings())
    if on_an_end:
        separate_shared_matrices(adapted)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Input and output embeddings are no longer tied")  # they are tied again below
        model = adapted.merge_and_unload(safe_merge=True).requires_grad_(True)
    if was_tied and on_an_end:
        tie_if_still_equal(model)
    if not _predicts(model, expected):
        raise ValueError(f"its adapter ({config.peft_type.value}) predicts otherwise once merged into the weights.")
    if whole and not gives_back_what_it_took(whole, rest, sample_of(model)):
        raise ValueError(
            f"its adapter was begun with '{config.init_lora_weights}' on other weights than its base's. If the base is "
            f"the saved residual model, set init_lora_weights to true in {ADAPTER_CONFIG}."
        )
    notes = []
    if rows != own_rows:
        notes.append(f"The base model's embeddings are resized from {own_rows:,} to {rows:,} tokens for {source}.")
    if rows > own_rows and (guessed := count_guessed_rows(model, own_rows)):
        notes.append(f"The adapter lacks weights for {guessed} added tokens. They get the mean of the others' weights.")
    return model, set(shapes), notes


def is_plain_lora(config: Mapping[str, Any], tensors: Iterable[str], blocks: str) -> bool:
    """Whether it only adds products of two factors to layers inside the blocks, and loading it changes no weight."""
    factor = re.compile(rf"(.*\.)?{re.escape(blocks)}\.\d+\..*\.lora_[AB]\.weight")
    return (
        config["peft_type"] == "LORA"
        and config.get("init_lora_weights", True) in (True, False, "gaussian", "eva", "orthogonal")
        and not any(map(config.get, ("layer_replication", "target_parameters", "alora_invocation_tokens")))
        and all(factor.fullmatch(name) and "language_model." not in name for name in tensors)
    )


def with_unmerged_adapter(base: PreTrainedModel, source: str, revision: str | None) -> PreTrainedModel | None:
    """A model that shares the base's weights, which stay as they are. None unless it predicts what peft's does."""
    from peft import PeftConfig

    model, trainable = sharing_weights(base), [weight for weight in base.parameters() if weight.requires_grad]
    try:
        _attached(model, _local_folder(source, revision), PeftConfig.from_pretrained(source, revision=revision))
    finally:
        for weight in trainable:
            weight.requires_grad_(True)
    with measuring(model):
        expected = _sample_logits(model)
        keep_apart(model)
        return model if _predicts(model, expected) else None


def _predicts(model: PreTrainedModel, expected: Tensor) -> bool:
    return not (_sample_logits(model) - expected).abs().max() > _ROUNDING * expected.std() + 1e-5


def _local_folder(source: str, revision: str | None) -> str:
    """Peft asks the Hub about a file even when it is in the cache, and fails with no network."""
    if Path(source).is_dir():
        return source
    with suppress(OSError):
        return str(Path(cached_file(source, "adapter_model.safetensors", revision=revision)).parent)
    return str(Path(cached_file(source, "adapter_model.bin", revision=revision)).parent)


def _attached(model: PreTrainedModel, folder: str, config: Any) -> Any:
    """The model under its adapter. Only `load_adapter` tells which tensors were missing or had no place."""
    from peft import PeftModel, load_peft_weights

    options = {"torch_device": "cpu", "strict_adapter_check": "ignore"}
    adapted = PeftModel.from_pretrained(model, folder, config=config, **options).eval()
    report = adapted.load_adapter(folder, adapted.active_adapter, **options)
    if report.missing_keys:
        raise ValueError(f"its adapter lacks {len(report.missing_keys)} tensors, such as {report.missing_keys[0]}.")
    tensors = load_peft_weights(folder, device="cpu") if report.unexpected_keys else {}
    placed = [tensor for name, tensor in tensors.items() if name not in report.unexpected_keys]
    for name in report.unexpected_keys:
        may_repeat = name in tensors and any(part in name for part in _SAVED_TWICE)
        if not (may_repeat and any(torch.equal(tensors[name], other) for other in placed)):
            raise ValueError(f"its base model has no place for the adapter's tensor {name}.")
    return adapted


@torch.no_grad()
def _sample_logits(model: Any) -> Tensor:
    tokens = (
        torch.linspace(5, model.config.get_text_config().vocab_size - 1, 32, device=model.device).long().view(2, 16)
    )
    return torch.cat([model(input_ids=row[None]).logits for row in tokens])


def class_for_adapter(auto_class: Any, config: Mapping[str, Any], tensors: Iterable[str]) -> Any:
    """The class in which the adapter's `tensors` have their places."""
    if auto_class is not AutoModelForCausalLM or not any("language_model." in name for name in tensors):
        return auto_class
    kind = CONFIG_MAPPING[config["model_type"]]
    whole = MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING.get(kind, None)
    return auto_class if whole in (None, MODEL_FOR_CAUSAL_LM_MAPPING[kind]) else AutoModelForImageTextToText


def text_model_of(whole: PreTrainedModel) -> PreTrainedModel:
    """What `AutoModelForCausalLM` would load from a saved copy of the whole model."""
    text_class = MODEL_FOR_CAUSAL_LM_MAPPING[type(whole.config)]
    config = whole.config if isinstance(whole.config, text_class.config_class) else whole.config.get_text_config()
    config.tie_word_embeddings = whole.get_output_embeddings().weight is whole.get_input_embeddings().weight
    model, report = text_class.from_pretrained(
        None,
        config=config,
        state_dict=whole.state_dict(),
        dtype=whole.dtype,
        output_loading_info=True,
        use_kernels=False,
    )
    if report["missing_keys"]:
        raise ValueError(f"its text part lacks {sorted(report['missing_keys'])[0]}. Merge the adapter with peft first.")
    return model


Sample = dict[str, tuple[torch.Size, Tensor]]  # by a weight's name: its shape, and some of its values

_SAMPLED = 4_099  # values of each weight, so that only one model need be in memory at a time
_TYPES = (torch.bfloat16, torch.float16, torch.float32)
_MERGING_ERROR = 0.05  # of the adapter's change. A trainer may multiply its factors in half precision.


def sample_of(model: nn.Module, missing: Collection[str] = ()) -> Sample:
    """The same places in every weight of one shape. `missing` weights are random, and are left out."""
    sample = {}
    for name, weight in model.named_parameters(remove_duplicate=False):
        places = torch.randint(max(1, weight.numel()), (_SAMPLED,), generator=torch.Generator().manual_seed(0))
        if weight.numel() and name not in missing:
            sample[name] = weight.shape, weight.detach().flatten()[places].float()
    return sample


def has_adapter_in_it(own: Sample, base: Sample, merged: Sample) -> bool | None:
    """True if the weights that the adapter changes are the `merged` ones, and False if they are the `base`'s.

    None if they are neither. Either may have been rounded for saving.
    """
    alike = [
        name for name in own if name in base and name in merged and own[name][0] == base[name][0] == merged[name][0]
    ]
    if not alike:
        return None
    changed = [name for name in alike if not torch.equal(base[name][1], merged[name][1])]
    if not changed:
        return False
    saved, before, after = (torch.cat([sample[name][1] for name in changed]) for sample in (own, base, merged))
    error, allowed = (saved - after).norm(), _MERGING_ERROR * (after - before).norm()
    if error <= allowed:
        return True
    if any(torch.equal(saved.to(kind), before.to(kind)) and _fits(kind, saved, before) for kind in _TYPES):
        return False
    kind = next(kind for kind in _TYPES if _fits(kind, saved))
    return True if error <= allowed + 2 * (after.to(kind).float() - after).norm() else None


def gives_back_what_it_took(whole: Sample, rest: Sample, merged: Sample) -> bool:
    """For an adapter that begins as a part of the `whole` weights, and leaves the `rest` of them frozen.

    Training leaves it near that part. On weights that already lack the part, loading takes out another one.
    """
    names = [name for name in whole if name in rest and not torch.equal(whole[name][1], rest[name][1])]
    before, frozen, after = (torch.cat([sample[name][1] for name in names]) for sample in (whole, rest, merged))
    taken = before - frozen
    return bool(0.5 < (after - frozen) @ taken / (taken @ taken) < 1.5)


def _fits(kind: torch.dtype, *choices: Tensor) -> bool:
    """Whether any of these has only values of that type."""
    return any(torch.equal(values, values.to(kind).float()) for values in choices)
