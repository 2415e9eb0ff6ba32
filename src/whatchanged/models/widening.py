"""Computing in float32 with weights that are stored in another type, such as bfloat16.

An effect is far below bfloat16's resolution, and a float32 copy of a large model would not fit. So each weight is
converted for the one operation that reads it, and again for that operation's backward pass.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# Elementwise operations give float32 by themselves. These refuse mixed types, as any that is missing here would.
_READ_WEIGHTS = {
    *(functional.linear, functional.conv1d, functional.layer_norm, functional.rms_norm),
    *(torch.addmm, torch.bmm, torch.matmul, Tensor.matmul, Tensor.__matmul__),
}


class Float32Arithmetic(TorchFunctionMode):
    """While this is entered, a model's activations are float32, whatever the type of its weights."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is functional.embedding:
            return function(*args, **kwargs).float()
        if function not in _READ_WEIGHTS:
            return function(*args, **kwargs)
        stored: dict[int, Tensor] = {}  # by the address of the float32 copy

        def widen(value: Any) -> Any:
            if not isinstance(value, Tensor) or value.dtype == torch.float32:
                return value
            wide = value.float()
            stored[wide.data_ptr()] = value
            return wide

        def keep(saved: Tensor) -> tuple[Any, ...]:
            """For the backward pass: the stored weight in place of its copy, and how the copy was viewed."""
            return stored.get(saved.data_ptr(), saved).detach(), saved.shape, saved.stride()

        with torch.autograd.graph.saved_tensors_hooks(keep, _restore):
            return function(*map(widen, args), **{name: widen(value) for name, value in kwargs.items()})


def _restore(kept: tuple[Any, ...]) -> Tensor:
    values, shape, strides = kept
    return values.float().as_strided(shape, strides)
