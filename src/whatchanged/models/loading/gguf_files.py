"""GGUF files, which transformers unpacks into floating point.

Its reader drops some of what a file says, such as how positions are scaled and how digits are split. That would pass
for an effect of quantising. So those parts are restored here, or taken from the model that the file was made from.
"""

import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGUFReader, LlamaFileType
from transformers import AutoConfig, AutoTokenizer, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.integrations.gguf import read_gguf_metadata
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from whatchanged.errors import UserError
from whatchanged.models.inference.tokenizers import added_around

SERVE_IT = "Serve it with llama-server, and name its URL."
_TOKENS, _FREQUENCIES = "tokenizer.ggml.tokens", "rope_freqs.weight"
_LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
_LLAMA3_CONTEXT = 8_192


def _header(file: Path) -> tuple[Mapping[str, Any], tuple[str, ...]]:
    """The metadata, and the names of the tensors."""
    return read_gguf_metadata(str(file), (_TOKENS,))


def gguf_config(file: Path) -> dict[str, Any]:
    """As a config.json would have it."""
    return dict(_stated(file, file.stat().st_mtime_ns))


@cache
def _stated(file: Path, _modified: int) -> dict[str, Any]:
    """It takes seconds, as the whole vocabulary is parsed."""
    metadata, _ = _header(file)
    if metadata.get("split.count", 1) > 1:
        raise UserError(f"{file} is one part of several. Join them with `llama-gguf-split --merge`.")
    if metadata.get("general.type", "model") != "model":
        raise UserError(f"{file} holds a {metadata['general.type']}, and not a whole model. {SERVE_IT}")
    try:
        return PreTrainedConfig.get_config_dict(file.parent, gguf_file=file.name)[0]
    except ValueError as error:
        if "not supported" not in str(error):
            raise
        raise UserError(
            f"Transformers cannot read a GGUF file of '{metadata['general.architecture']}'. {SERVE_IT}"
        ) from error


def config_for(file: Path, original: PreTrainedConfig | None) -> PreTrainedConfig:
    """`original` is the config of the model that it is compared with. It is used if the file agrees with it."""
    own, (metadata, tensors) = AutoConfig.for_model(**gguf_config(file)), _header(file)
    prefix = f"{metadata['general.architecture']}.rope.scaling"
    scaling = metadata.get(f"{prefix}.type", "none")
    if scaling == "none" and any(name.startswith("rope_f") for name in tensors):
        scaling = "llama3" if _FREQUENCIES in tensors else "longrope"
    if scaling == "llama3" and _as_llama3(own, file):
        return own
    original = original and original.get_text_config()
    if (
        original
        and _agrees(gguf_config(file), original)
        and _scales(original, scaling, metadata.get(f"{prefix}.factor"))
    ):
        original.tie_word_embeddings = own.tie_word_embeddings
        vars(original).pop("quantization_config", None)
        return original
    if scaling != "none" and (scaling == "llama3" or scaling not in str(getattr(own, "rope_parameters", ""))):
        raise UserError(
            f"{file} scales its positions in a way that transformers does not read. Compare it with the model that it "
            f"was made from, whose config says how. Or else: {SERVE_IT}"
        )
    return own


def _ropes(config: PreTrainedConfig) -> list[Mapping[str, Any]]:
    """How it rotates positions, which may differ by the kind of layer."""
    given = getattr(config, "rope_parameters", None) or {}
    return [each for each in given.values() if isinstance(each, Mapping)] or [given]


def _agrees(stated: Mapping[str, Any], original: PreTrainedConfig) -> bool:
    """Whether the original has every number that the file states, apart from those that change no score."""
    for key, value in stated.items():
        if type(value) in (int, float) and not key.endswith(("_token_id", "max_position_embeddings")):
            known = (
                [each.get(key) for each in _ropes(original)] if key == "rope_theta" else [getattr(original, key, value)]
            )
            if not any(each is not None and math.isclose(each, value, rel_tol=1e-6) for each in known):
                return False
    return bool(stated["model_type"] == original.model_type)


def _scales(original: PreTrainedConfig, kind: str, factor: float | None) -> bool:
    """Whether the original scales positions as the file does, or does not where the file does not."""
    scaled = [each for each in _ropes(original) if each.get("rope_type", "default") != "default"]
    alike = (each["rope_type"] == kind != "llama3" and factor in (None, each.get("factor")) for each in scaled)
    return any(alike) if scaled else kind == "none"


def require_all_read(file: Path, model: PreTrainedModel) -> None:
    """Transformers passes over a tensor that it has no place for. Layers that only draft tokens may be left out."""
    if any(key.endswith(".nextn_predict_layers") for key in _header(file)[0]):
        return
    stored = sum(int(each.n_elements) for each in GGUFReader(file).tensors if not each.name.startswith("rope_f"))
    if (unread := stored - sum(each.numel() for each in model.state_dict().values()) + _tied(model)) > 0:
        raise UserError(f"{file} has {unread:,} weights that transformers has no place for. {SERVE_IT}")


def _tied(model: PreTrainedModel) -> int:
    head, words = model.get_output_embeddings(), model.get_input_embeddings()
    return words.weight.numel() if head is not None and head.weight is words.weight else 0


def _as_llama3(config: PreTrainedConfig, file: Path) -> bool:
    """Gives the config Llama 3's scaling, and says whether that divides each frequency by what the file lists."""
    divisors = next(np.array(each.data) for each in GGUFReader(file).tensors if each.name == _FREQUENCIES)
    if not (base := config.rope_parameters.get("rope_theta")):
        return False
    scaling = {"factor": float(divisors.max()), "original_max_position_embeddings": _LLAMA3_CONTEXT}
    config.rope_parameters |= _LLAMA3 | scaling
    found, plain = ROPE_INIT_FUNCTIONS["llama3"](config)[0], base ** -(np.arange(len(divisors)) / len(divisors))
    return len(found) == len(divisors) and np.allclose(found, plain / divisors, rtol=1e-3, atol=0)


def tokenizer_for(file: Path, original: PreTrainedTokenizerBase | None) -> PreTrainedTokenizerBase:
    """The `original` if it has the file's tokens and start, but with the file's chat template, which ships."""
    metadata, _ = _header(file)
    starts = original and bool(added_around(original)[0])
    is_alike = metadata.get("tokenizer.ggml.add_bos_token", starts) == starts
    if (
        not (original and is_alike)
        or original.convert_ids_to_tokens(range(len(original))) != metadata[_TOKENS][: len(original)]
    ):
        return AutoTokenizer.from_pretrained(file.parent, gguf_file=file.name, trust_remote_code=False)
    original.chat_template = metadata.get("tokenizer.chat_template")
    return original


def note_on(file: Path) -> str:
    kinds = {kind.value: kind.name.partition("_")[2] for kind in LlamaFileType}
    kind = kinds.get(_header(file)[0].get("general.file_type", -1), "stored")
    return (
        f"The {kind} weights of {file.name} are unpacked into floating point. llama.cpp also rounds activations, which "
        "only a served model shows."
    )
