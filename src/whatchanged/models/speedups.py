"""Switching off what a user's training has put into a model for speed, while the model is measured.

Custom kernels and flash attention are built for half precision, and measuring is in float32. A forward pass that was
replaced for any other reason is part of the model, and stays. Transformers has public switches for some of this, but
switching back through them fetches the kernels again, and they know nothing of Liger or of Accelerate.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from types import MethodType
from typing import Any

from torch import nn
from transformers import PreTrainedModel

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
