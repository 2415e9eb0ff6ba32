"""Quantised checkpoints. Their own library reads them, and the weights that it computes with go into a plain model."""

import copy
import json
import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, PreTrainedConfig, PreTrainedModel
from transformers.pytorch_utils import Conv1D
from transformers.quantizers import AutoHfQuantizer

from whatchanged.errors import UserError
from whatchanged.models.inference.lm_head import OwnForward, sample_tokens

SERVE_IT = "Or serve it, and name its URL."
_PACKAGES = {"awq": "gptqmodel", "gptq": "gptqmodel optimum", "quanto": "optimum-quanto", "auto-round": "auto-round"}
_UNPACKED_BY_TRANSFORMERS = ("fp8", "mxfp4")  # which would otherwise fetch kernels from the Hub
_ROWS = 1_024  # of the identity matrix, in one product
_OF_ACTIVATIONS = re.compile(r'"(input_activations": \{|activations?(_scheme)?": "|load_in_8bit": true)')
_ROUNDING = 0.15  # the mean difference in a log-probability that half precision explains


def method_of(config: Mapping[str, Any]) -> str | None:
    settings = config.get("quantization_config")
    return str(settings.get("quant_method", "bitsandbytes")) if settings else None


def missing_library(source: str, method: str) -> UserError:
    return UserError(
        f"{source} is quantised with {method}. Run `pip install {_PACKAGES.get(method, method)}`. {SERVE_IT}"
    )


def config_to_load(source: str, config: Mapping[str, Any]) -> PreTrainedConfig:
    """Transformers would pass over a method that it does not know, and read the packed numbers as weights."""
    settings, method = dict(config["quantization_config"]), method_of(config)
    if not AutoHfQuantizer.supports_quant_method(settings):
        raise UserError(f"{source} is quantised with '{method}', which transformers cannot read. {SERVE_IT}")
    settings |= {"dequantize": True} if method in _UNPACKED_BY_TRANSFORMERS else {}
    return AutoConfig.for_model(**{**config, "quantization_config": settings})


@torch.no_grad()
def unpacked(model: PreTrainedModel, source: str, dtype: str) -> tuple[PreTrainedModel, list[str]]:
    """A plain model on the CPU, and notes. A layer's weights are its output for the identity matrix, in any library."""
    config, is_language_model = copy.deepcopy(model.config), model.get_output_embeddings() is not None
    rounds_activations = bool(
        _OF_ACTIVATIONS.search(json.dumps(config.to_dict().get("quantization_config"), default=str))
    )
    vars(config).pop("quantization_config", None)
    tokens = sample_tokens(model)
    # This pass comes first in any case, as some libraries unpack their weights only then.
    own_outputs = OwnForward(model).states(tokens) if is_language_model else model(input_ids=tokens)[0]
    with torch.device("meta"):
        skeleton = type(model)(copy.deepcopy(config))
    state = {name: weight.detach().cpu() for name, weight in _tensors(model).items() if not _is_packed(weight)}
    state |= {name: buffer.cpu() for name, buffer in model.named_buffers() if not buffer.is_floating_point()}
    for name, plain in skeleton.named_modules():
        if isinstance(plain, nn.Linear | Conv1D) and not _is_plain(layer := model.get_submodule(name), plain):
            state |= {f"{name}.{part}": weight for part, weight in _weights_of(layer, plain, model).items()}
    wanted = skeleton.state_dict()
    for name, weight in wanted.items():
        if name not in state or state[name].shape != weight.shape or _is_packed(state[name]) != _is_packed(weight):
            raise UserError(
                f"The quantised weight {name} of {source} cannot be unpacked. Save it dequantised. {SERVE_IT}"
            )
    plain_model = type(model).from_pretrained(
        None,
        config=config,
        state_dict={name: state[name] for name in wanted},
        dtype=model.dtype if dtype == "auto" else dtype,
    )
    notes = [f"The quantised weights of {source} are unpacked into floating point."]
    outputs = (
        OwnForward(plain_model).states(tokens.cpu()) if is_language_model else plain_model(input_ids=tokens.cpu())[0]
    )
    error = float((outputs.float().log_softmax(-1) - own_outputs.cpu().float().log_softmax(-1)).abs().mean())
    if not error <= _ROUNDING:
        why = ", as its library rounds activations too" if rounds_activations else ""
        raise UserError(f"{source} gives other outputs once its weights are unpacked{why}. Serve it, and name its URL.")
    if rounds_activations:
        notes.append(f"The library of {source} also rounds activations, which only a served model shows.")
    return plain_model, notes


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    """Not from `state_dict`, for which a library may repack its weights in place."""
    return {**dict(module.named_parameters(remove_duplicate=False)), **dict(module.named_buffers())}


def _is_packed(weight: Tensor) -> bool:
    return type(weight) not in (Tensor, nn.Parameter) or not weight.is_floating_point() or weight.element_size() < 2


def _is_plain(layer: nn.Module, plain: nn.Module) -> bool:
    has_only_its_own = _tensors(layer).keys() == _tensors(plain).keys()
    return type(layer) is type(plain) and has_only_its_own and not _is_packed(layer.get_parameter("weight"))


def _weights_of(layer: nn.Module, plain: nn.Linear | Conv1D, model: PreTrainedModel) -> dict[str, Tensor]:
    """The bias is zero meanwhile, since subtracting it in half precision would lose the weights."""
    found, is_linear = {}, isinstance(plain, nn.Linear)
    if isinstance(bias := getattr(layer, "bias", None), Tensor):
        found["bias"] = bias.detach().cpu().clone()
        bias.zero_()
    device = next(iter(_tensors(layer).values())).device
    identity = torch.eye(plain.weight.shape[int(is_linear)], dtype=model.dtype, device=device)
    columns = torch.cat([layer(rows).cpu() for rows in identity.split(_ROWS)])
    return found | {"weight": columns.T.contiguous() if is_linear else columns}
