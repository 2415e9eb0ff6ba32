"""Where a model's weights are: on its device, offloaded by Accelerate, or split among processes."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

SHARDED = (
    "measures in one process, which has only a shard of this model. "
    "Leave it out, and compare the saved model with `whatchanged compare`."
)


def is_offloaded(model: nn.Module) -> bool:
    return any(weight.is_meta for weight in model.parameters())


def input_device(model: PreTrainedModel) -> torch.device:
    """Where its tokens go. An offloaded weight is on the device "meta" until its layer runs."""
    if model.device.type != "meta":
        return model.device
    hooks = (getattr(module, "_hf_hook", None) for module in model.modules())
    devices = (getattr(hook, "execution_device", None) for hook in hooks)
    return torch.device(next((device for device in devices if device is not None), "meta"))


def with_values(model: nn.Module, tensors: Iterable[tuple[str, Tensor]]) -> Iterator[tuple[str, Tensor]]:
    """These parameters or buffers of the model. An offloaded one is in memory until the next is asked for."""
    for name, tensor in list(tensors):
        if not tensor.is_meta:
            yield name, tensor
            continue
        from accelerate.utils import align_module_device  # which is slow to import

        path, _, attribute = name.rpartition(".")
        with align_module_device(owner := model.get_submodule(path), "cpu"):
            yield name, getattr(owner, attribute)


def is_sharded(model: nn.Module) -> bool:
    """Whether this process holds only a part of the weights, so that a forward pass would wait for the others.

    Tensor parallelism and FSDP 2 use DTensor. FSDP 1 and ZeRO-3 mark the modules and the weights that they manage.
    """
    marked = (
        getattr(module, "tp_size", None) not in (None, 1) or hasattr(module, "_fsdp_wrapped_module")
        for module in model.modules()
    )
    return any(marked) or any(
        type(weight).__name__ == "DTensor" or hasattr(weight, "ds_id") for weight in model.parameters()
    )
