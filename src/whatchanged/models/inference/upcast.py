"""Computing in float32 with weights that are stored in another type, such as bfloat16.

An effect is far below bfloat16's resolution, and a float32 copy of a large model would not fit. So each weight is
converted for the one operation that reads it, and again for that operation's backward pass. Every tensor reports
its true type, as code outside PyTorch reads its bytes by that. A few families with no row in the table, such as RWKV,
still round some arithmetic on their weights.

Scoring can ask for bfloat16 products instead. The residual stream, the norms and the head then stay in float32.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from transformers import PreTrainedModel

_NARROW = (torch.bfloat16, torch.float16)
# Any operation that mixes a weight with float32 values is widened. These are also when all their inputs are weights.
_ALWAYS = {
    *(functional.linear, functional.layer_norm, functional.rms_norm, functional.softplus),
    *(torch.exp, torch.sum, Tensor.exp, Tensor.add, Tensor.mul),
}
_PRODUCTS = {functional.linear, torch.addmm, Tensor.addmm_}
_MOST_WIDENED, _SLICE = 2**26, 2**24  # values. A larger matrix, such as a head's, is converted a slice at a time.
# These read or allocate raw bytes, which another kernel may fill, so they keep the type that they are given.
_RAW = {Tensor.view, torch.empty, torch.empty_like, Tensor.new_empty}


def _needs_widening(function: Callable[..., Any], values: Sequence[Any]) -> bool:
    types = [value.dtype for value in values if isinstance(value, Tensor)]
    if not any(kind in _NARROW for kind in types):
        return False
    # An operation that writes to its first argument must keep that. So must an assignment to a tensor's `data`.
    writes = (
        types[0] in _NARROW and getattr(function, "__name__", "").endswith("_") and function is not Tensor.__matmul__
    )
    return function in _ALWAYS or (torch.float32 in types and not writes)


def _wide_type(value: Any) -> Any:
    return torch.float32 if isinstance(value, torch.dtype) and value in _NARROW else value


@contextmanager
def float32_arithmetic(model: nn.Module) -> Iterator[None]:
    """Inside the block, the model's activations are float32, whatever the type of its weights."""
    if _is_float32(model):
        yield
        return
    # Accelerate's hooks read offloaded weights in and cast them to the model's type, which has to be left to them.
    hooks = {vars(module)["_hf_hook"] for module in model.modules() if "_hf_hook" in vars(module)}
    with _Widening(), ExitStack() as undo:
        for hook in (hook for hook in hooks if "pre_forward" not in vars(hook)):
            hook.pre_forward = _as_it_is()(hook.pre_forward)
            undo.callback(delattr, hook, "pre_forward")
        yield


@dataclass(frozen=True)
class _Rounding:
    head: Tensor | None  # whose product is not rounded
    # Whether a product's result stays in bfloat16 until it meets a float32 value, as it can in a plain transformer.
    stays_narrow: bool

    def applies_to(self, function: Callable[..., Any], values: Sequence[Any]) -> bool:
        if function is functional.scaled_dot_product_attention:  # which is no faster in bfloat16 on a processor
            return self.stays_narrow and not values[0].is_cpu
        return function in _PRODUCTS and not any(value is self.head for value in values)

    def product(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor:
        found = function(*map(_rounded, args), **{name: _rounded(value) for name, value in kwargs.items()})
        return found if self.stays_narrow else found.float()


def _rounded(value: Any) -> Any:
    return value.bfloat16() if isinstance(value, Tensor) and value.is_floating_point() else value


@contextmanager
def bfloat16_products(model: PreTrainedModel, *, plain_transformer: bool) -> Iterator[None]:
    """Inside `float32_arithmetic`, the model's layers multiply in bfloat16 and add up in float32."""
    before = _Widening.rounding
    _Widening.rounding = _Rounding(getattr(model.get_output_embeddings(), "weight", None), plain_transformer)
    try:
        with _Widening() if _is_float32(model) else nullcontext():
            yield
    finally:
        _Widening.rounding = before


def _is_float32(model: nn.Module) -> bool:
    return all(weight.dtype == torch.float32 for weight in model.parameters())


@contextmanager
def _as_it_is() -> Iterator[None]:
    _Widening.paused = True
    try:
        yield
    finally:
        _Widening.paused = False


class _Widening(TorchFunctionMode):
    # These are for all at once, as measuring can be nested.
    paused = False
    rounding: ClassVar[_Rounding | None] = None

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if _Widening.paused or getattr(function, "__name__", "") == "__get__":  # such as a tensor's shape
            return function(*args, **kwargs)
        if rounding := _Widening.rounding:
            if rounding.applies_to(function, args):
                return rounding.product(function, args, kwargs)
            if function in (Tensor.add, Tensor.mul) and not any(isinstance(value, nn.Parameter) for value in args):
                return function(*args, **kwargs)  # which gives float32 if either side has it
        if function is functional.embedding:
            return function(*args, **kwargs).float()
        # A module often casts its activations to the type of its weights. They stay in float32.
        if function in (Tensor.to, Tensor.type_as) and args[1:] and isinstance(args[1], Tensor):
            like = args[1]
            return args[0].to(like.device, _wide_type(like.dtype), **kwargs)
        if function not in _RAW:
            args, kwargs = list(map(_wide_type, args)), {name: _wide_type(value) for name, value in kwargs.items()}
        if not _needs_widening(function, [*args, *kwargs.values()]):
            return function(*args, **kwargs)
        if (
            function is functional.linear
            and not (kwargs or torch.is_grad_enabled())
            and args[1].numel() > _MOST_WIDENED
        ):
            return _linear_in_slices(*args)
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


def _linear_in_slices(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    inputs, parts = inputs.float(), weight.split(_SLICE // weight.shape[1])
    found = torch.cat([functional.linear(inputs, part.float()) for part in parts], -1)
    return found if bias is None else found.add_(bias)


def _restore(kept: tuple[Any, ...]) -> Tensor:
    values, shape, strides = kept
    return values.float().as_strided(shape, strides)
