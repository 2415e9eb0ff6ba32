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
from transformers import AutoConfig, AutoTokenizer, PreTrainedConfig, PreTrainedTokenizerBase
from transformers.integrations.gguf import read_gguf_metadata
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from whatchanged.errors import UserError

SERVE_IT = "Serve it with llama-server, and name its URL."
_TOKENS, _FREQUENCIES = "tokenizer.ggml.tokens", "rope_freqs.weight"
_LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
_LLAMA3_CONTEXT = 8_192
_SIZES = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads")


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
    if original is not None and _agree(own, original := original.get_text_config()):
        original.tie_word_embeddings = own.tie_word_embeddings
        vars(original).pop("quantization_config", None)
        return original
    scaling = metadata.get(f"{metadata['general.architecture']}.rope.scaling.type", "none")
    is_scaled = scaling != "none" or any(name.startswith("rope_f") for name in tensors)
    if is_scaled and not (scaling in str(own.rope_parameters) or (_FREQUENCIES in tensors and _as_llama3(own, file))):
        raise UserError(
            f"{file} scales its positions in a way that transformers does not read. Compare it with the model that it "
            f"was made from, whose config says how. Or else: {SERVE_IT}"
        )
    return own


def _agree(own: PreTrainedConfig, original: PreTrainedConfig) -> bool:
    """llama.cpp files Mistral's models under "llama", and such a file keeps its own config."""
    bases = [(getattr(each, "rope_parameters", None) or {}).get("rope_theta", 0) for each in (own, original)]
    keys = ("model_type", "vocab_size", *_SIZES)
    return math.isclose(*bases, rel_tol=1e-6) and all(getattr(own, key, 0) == getattr(original, key, 0) for key in keys)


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
    """The `original` if it has the file's tokens, but with the file's chat template, as that is what ships."""
    metadata, _ = _header(file)
    if original is None or original.convert_ids_to_tokens(range(len(original))) != metadata[_TOKENS][: len(original)]:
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
