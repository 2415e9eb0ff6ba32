"""The state in which every model is measured, apart from the training that it may be in.

Custom kernels and flash attention are built for half precision, and measuring is in float32. A forward pass that was
replaced for any other reason is part of the model, and stays. Transformers has public switches for some of this, but
switching back through them fetches the kernels again, and they know nothing of Liger or of Accelerate.
A kernel that replaces a whole class stays on.
"""

import random
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import MethodType
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import PreTrainedModel

from whatchanged.models.inference.devices import input_device
from whatchanged.models.inference.kernels import best_kernels, restore_precision
from whatchanged.models.inference.upcast import float32_arithmetic


@contextmanager
def measuring(model: PreTrainedModel) -> Iterator[PreTrainedModel]:
    """Float32 arithmetic in plain PyTorch, no dropout, no gradients. All is as it was afterwards."""
    no_autocast = torch.autocast(input_device(model).type, enabled=False)
    with (
        in_mode(model, training=False),
        without_speedups(model),
        _exact_products(),
        best_kernels(input_device(model)),
        torch.inference_mode(False),
        torch.no_grad(),
        no_autocast,
        float32_arithmetic(model),  # half precision flips close pairs
    ):
        yield model


@contextmanager
def in_mode(model: PreTrainedModel, *, training: bool) -> Iterator[None]:
    """Each module gets its own mode back. `model.eval()` would fetch Hub kernels for a model that has them on."""
    modes = {module: module.training for module in model.modules()}
    try:
        for module in modes:
            module.training = training
        yield
    finally:
        for module, before in modes.items():
            module.training = before


@contextmanager
def _exact_products() -> Iterator[None]:
    """No TF32. PyTorch has an old and a new switch for it, and refuses to read the old once the new was set."""
    backends: list[Any] = [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]  # type: ignore[attr-defined]
    new_switches, old_switch = [backend.fp32_precision for backend in backends], "highest"
    with suppress(RuntimeError):
        old_switch = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")  # which sets both
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(old_switch)
        for backend, precision in zip(backends, new_switches, strict=True):
            restore_precision(backend, precision)


@contextmanager
def own_random_state(device: torch.device) -> Iterator[None]:
    """Afterwards the global generators of Python, NumPy and PyTorch are as they were."""
    of_python, of_numpy = random.getstate(), np.random.get_state()
    on_cpu = device.type == "cpu"
    try:
        with torch.random.fork_rng([]) if on_cpu else torch.random.fork_rng([device], device_type=device.type):
            yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)


_FUSED_ATTENTION = re.compile(r"flash|flex|paged|/")  # a kernel on the Hub is named OWNER/NAME
_PLAIN_EXPERTS = (None, "eager", "batched_mm", "grouped_mm")
_Change = tuple[Any, str, Any]  # an object, its attribute, and the plain value


@contextmanager
def without_speedups(model: PreTrainedModel) -> Iterator[None]:
    """No custom kernels, fused attention or autocast wrapper inside the block. Each is back afterwards."""
    undo: list[_Change] = []
    try:
        for module in model.modules():
            for owner, name, plain in _plain_settings(module):
                undo.append((owner, name, vars(owner)[name]))
                setattr(owner, name, plain)
        yield
    finally:
        for owner, name, before in reversed(undo):
            setattr(owner, name, before)


def _plain_settings(module: nn.Module) -> Iterator[_Change]:
    own = vars(module)
    if "_original_forward" in own and "forward" in own:  # Accelerate has wrapped it in autocast
        yield module, "forward", own["_original_forward"]
    # Attention keeps the kernels of its functions, such as the rotation, outside the tree of modules.
    for layer in (module, *own.get("_kernel_funcs", {}).values()):
        name = "_old_forward" if "_hf_hook" in vars(layer) else "forward"  # a device map's hook has to stay
        if (forward := vars(layer).get(name)) and ("_kernel_repo" in vars(layer) or _is_from_liger(forward)):
            yield layer, name, MethodType(type(layer).forward, layer)
    if isinstance(module, PreTrainedModel):
        if _FUSED_ATTENTION.search(module.config._attn_implementation or ""):
            yield module.config, "_attn_implementation_internal", module.get_correct_attn_implementation(None)
        if module.config._experts_implementation not in _PLAIN_EXPERTS:
            yield module.config, "_experts_implementation_internal", "eager"


def _is_from_liger(forward: Any) -> bool:
    return (getattr(forward, "__module__", None) or "").startswith("liger_kernel")
