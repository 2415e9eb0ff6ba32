"""A LoRA adapter that stays apart from the weights under it.

Merging needs a copy of the weights, and in float32, as bfloat16 would round most of the adapter away. Apart, any number
of adapters share their base's one copy.
"""

import copy
from itertools import chain
from pathlib import Path

import torch
from jaxtyping import Float
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D


class Adapted(nn.Module):
    """A linear layer with the matrix `weight + up @ down`."""

    down: Float[Tensor, "rank input"]
    up: Float[Tensor, "output rank"]

    def __init__(self, layer: nn.Linear | Conv1D, down: Tensor, up: Tensor) -> None:
        super().__init__()
        self.training = layer.training
        self.weight, self.bias, self.transposed = layer.weight, layer.bias, isinstance(layer, Conv1D)
        for name, factor in {"down": down, "up": up}.items():
            self.register_buffer(name, factor.detach().to(self.weight.device, torch.float32), persistent=False)

    def forward(self, inputs: Float[Tensor, "*row input"]) -> Float[Tensor, "*row output"]:
        """The weight's product is added to the adapter's before it is rounded, or a small change would be lost."""
        rows, linear = inputs.flatten(0, -2), nn.functional.linear
        outputs = linear(linear(rows, self.down.to(rows.dtype)), self.up.to(rows.dtype))
        outputs = outputs.addmm_(rows, self.weight if self.transposed else self.weight.T)
        return (outputs if self.bias is None else outputs.add_(self.bias)).unflatten(0, inputs.shape[:-1])


def adapted_in(model: nn.Module) -> dict[str, Adapted]:
    return {name: module for name, module in model.named_modules() if isinstance(module, Adapted)}


def sharing_weights(model: PreTrainedModel) -> PreTrainedModel:
    """A copy of the model's modules, which holds the very same tensors."""
    return copy.deepcopy(model, {id(tensor): tensor for tensor in chain(model.parameters(), model.buffers())})


def keep_apart(model: PreTrainedModel) -> None:
    """Replaces the LoRA layers that peft has put into the model, which round twice and take more steps.

    A layer whose adapter is zero gets none, so an adapter that changes nothing has its base's identity.
    """
    from peft.tuners import lora  # which takes a second to import

    for name, layer in list(model.named_modules()):
        if isinstance(layer, lora.Linear):
            (key,) = layer.active_adapters
            factors = layer.lora_A[key].weight, layer.lora_B[key].weight * layer.scaling[key]
            model.set_submodule(name, Adapted(layer.base_layer, *factors) if factors[1].any() else layer.base_layer)
    vars(model).pop("peft_config", None)


def save_adapter(model: PreTrainedModel, folder: Path, revision: str | None = None) -> None:
    """In peft's format. Its base is the checkpoint that the model was read from, at this revision."""
    from peft import LoraConfig

    layers = adapted_in(model)
    ranks = {name: len(layer.down) for name, layer in layers.items()}
    usual = max(ranks.values())
    others = {name: rank for name, rank in ranks.items() if rank != usual}
    LoraConfig(
        r=usual,
        lora_alpha=usual,  # as `up` has the scale in it
        rank_pattern=others,
        alpha_pattern=others,
        target_modules=list(layers),
        fan_in_fan_out=any(layer.transposed for layer in layers.values()),
        base_model_name_or_path=model.name_or_path,
        revision=revision,
        inference_mode=True,
    ).save_pretrained(str(folder))
    factors = {
        f"base_model.model.{name}.lora_{letter}.weight": factor.cpu().contiguous()
        for name, layer in layers.items()
        for letter, factor in {"A": layer.down, "B": layer.up}.items()
    }
    save_file(factors, folder / "adapter_model.safetensors")
