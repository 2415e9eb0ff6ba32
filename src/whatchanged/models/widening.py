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

_NARROW = (torch.bfloat16, torch.float16)
# Any operation that mixes a weight with float32 values is widened. These are also when all their inputs are weights.
_ALWAYS = {functional.linear, functional.softplus, torch.exp, torch.sum, Tensor.exp, Tensor.add, Tensor.mul}
_READING_THE_TYPE = Tensor.dtype.__get__  # type: ignore[attr-defined]


def _needs_widening(function: Callable[..., Any], values: Sequence[Any]) -> bool:
    types = [value.dtype for value in values if isinstance(value, Tensor)]
    if not any(kind in _NARROW for kind in types):
        return False
    # An operation that writes to its first argument must keep that. So must an assignment to a tensor's `data`.
    writes = (
        types[0] in _NARROW and getattr(function, "__name__", "").endswith("_") and function is not Tensor.__matmul__
    )
    return function in _ALWAYS or (torch.float32 in types and not writes)


class Float32Arithmetic(TorchFunctionMode):
    """While this is entered, a model's activations are float32, whatever the type of its weights."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is functional.embedding:
            return function(*args, **kwargs).float()
        if function == _READING_THE_TYPE and args[0].dtype in _NARROW:
            return torch.float32  # or a module would cast its input down to the type of its weights
        if not _needs_widening(function, [*args, *kwargs.values()]):
            return function(*args, **kwargs)
        stored: dict[int, Tensor] = {}  # by the address of the float32 copy

        def widen(value: Any) -> Any:
            if not isinstance(value, Tensor) or value.dtype not in _NARROW:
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
