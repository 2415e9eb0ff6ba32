"""Faster or leaner ways to compute the same model and the same loss while it trains."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from transformers import AttentionInterface, PreTrainedModel
from transformers.activations import NewGELUActivation

# transformers builds no mask for a name that has no mask function.
_UNMASKED = "whatchanged_unmasked"
AttentionInterface.register(_UNMASKED, AttentionInterface()["sdpa"])


@contextmanager
def _forwards(replacements: Mapping[nn.Module, Callable[..., Any]]) -> Iterator[None]:
    """Replace these modules' `forward` inside the block. A hook would not do, as it cannot skip the original."""
    for module, forward in replacements.items():
        module.forward = forward
    try:
        yield
    finally:
        for module in replacements:
            del module.forward


def _tanh_gelu(inputs: Tensor) -> Tensor:
    return nn.functional.gelu(inputs, approximate="tanh")


def fused_activations(model: PreTrainedModel) -> AbstractContextManager[None]:
    """Use PyTorch's one-operation GELU in place of GPT-2's, which takes eight."""
    return _forwards({module: _tanh_gelu for module in model.modules() if isinstance(module, NewGELUActivation)})


@cache
def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, dynamic=False)


def compiled_blocks(blocks: Iterable[nn.Module]) -> AbstractContextManager[None]:
    """The blocks share one compilation, which takes a fraction of the time of the whole model's."""
    return _forwards({block: partial(compiled(type(block).forward), block) for block in blocks})


@contextmanager
def unmasked_attention(model: PreTrainedModel) -> Iterator[None]:
    """Skip the attention mask, for sequences with no padding. transformers' own check for that waits for the device."""
    has_window = getattr(model.config.get_text_config(), "sliding_window", None)
    if model.get_correct_attn_implementation(None) != "sdpa" or has_window:
        yield
        return
    model.set_attn_implementation(_UNMASKED)
    try:
        yield
    finally:
        model.set_attn_implementation("sdpa")


@contextmanager
def recomputed_activations(model: PreTrainedModel) -> Iterator[None]:
    model.activation_checkpointing_enable()
    try:
        yield
    finally:
        model.activation_checkpointing_disable()
        model.disable_input_require_grads()


@contextmanager
def sparse_lookup(model: PreTrainedModel) -> Iterator[None]:
    """With tied embeddings, the lookup adds its few rows to the head's gradient, and makes no table of its own."""
    words = model.get_input_embeddings()
    before = words.sparse
    words.sparse = words.weight.is_cpu and words.weight is model.get_output_embeddings().weight
    try:
        yield
    finally:
        words.sparse = before


_MOST_LOGITS = 2**29
# A GPU's fast matrix kernels want sizes that are a multiple of this. GPT-2's vocabulary is an odd number.
_ALIGNMENT = 128


def chunked_loss(
    features: Float[Tensor, "row neuron"], projection: nn.Linear, targets: Int[Tensor, " row"], compile: bool = False
) -> Float[Tensor, ""]:
    """`cross_entropy(projection(features), targets)`. Under autocast, matrix products use autocast's dtype."""
    kind = features.device.type
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else features.dtype
    with torch.autocast(kind, enabled=False):
        softmax = compiled(_loss_and_gradient) if compile else _loss_and_gradient
        return _ChunkedLoss.apply(features, projection.weight, projection.bias, targets, dtype, softmax)


def _loss_and_gradient(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's loss, and its gradient with respect to the logits."""
    wide = logits.to(torch.promote_types(logits.dtype, torch.float32))
    log_total = wide.logsumexp(-1, keepdim=True)
    is_target = torch.arange(logits.shape[1], device=logits.device) == targets[:, None]
    probabilities = (wide - log_total).exp()
    return log_total - wide.gather(1, targets[:, None]), torch.where(is_target, probabilities - 1, probabilities).to(
        logits.dtype
    )


class _ChunkedLoss(torch.autograd.Function):
    """Computes the gradients in the forward pass, a chunk of rows at a time, so the logits never all exist at once."""

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        targets: Tensor,
        dtype: torch.dtype,
        softmax: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]],
    ) -> Tensor:
        size, padding = len(weight), -len(weight) % _ALIGNMENT
        # Taking off the mean row changes no probability. It brings GPT-2's logits from near -100, where
        # bfloat16 has steps of 0.5, to near 0.
        table = nn.functional.pad((weight - weight.mean(0)).to(dtype), (0, 0, 0, padding))
        offsets = weight.new_zeros(size) if bias is None else bias
        offsets = nn.functional.pad(offsets.to(dtype), (0, padding), value=-torch.inf)
        weight_grad = torch.zeros_like(weight) if ctx.needs_input_grad[1] else None
        bias_grad = weight.new_zeros(size) if ctx.needs_input_grad[2] else None
        losses, features_grad, chunks = [], [], -(-len(targets) * len(table) // _MOST_LOGITS)
        for rows, wanted in zip(features.detach().to(dtype).chunk(chunks), targets.chunk(chunks), strict=True):
            loss, gradient = softmax(torch.addmm(offsets, rows, table.T), wanted)
            losses.append(loss)
            features_grad.append(gradient @ table)
            if weight_grad is not None:
                weight_grad += (gradient.T @ rows)[:size]
            if bias_grad is not None:
                bias_grad += gradient.sum(0, dtype=bias_grad.dtype)[:size]
        ctx.save_for_backward(torch.cat(features_grad).to(features.dtype), weight_grad, bias_grad)
        return torch.cat(losses).mean()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        each = upstream / len(ctx.saved_tensors[0])
        return *(None if summed is None else summed * each for summed in ctx.saved_tensors), None, None, None


_SLICE = 1_024


def vocabulary_loss(
    features: Float[Tensor, "row neuron"], projection: nn.Linear, targets: Int[Tensor, " row"], compile: bool = False
) -> Float[Tensor, ""]:
    """`cross_entropy(projection(features), targets)`, faster and in less memory.

    `_SlicedLoss` suits a CPU's cache, and `_ChunkedLoss` a GPU's memory. They round differently, so using one in the
    other's place changes the trained weights. `F.linear_cross_entropy` needs a newer PyTorch than the lowest supported.
    """
    autocast = torch.is_autocast_enabled(features.device.type)
    if autocast and torch.get_autocast_dtype(features.device.type) == torch.float16:
        # Its gradients need the loss scale, which is not known until the backward pass.
        return nn.functional.cross_entropy(projection(features), targets)
    if autocast or not features.is_cpu:
        return chunked_loss(features, projection, targets, compile)
    return _SlicedLoss.apply(features, projection.weight, projection.bias, targets)


class _SlicedLoss(torch.autograd.Function):
    """`linear` and `cross_entropy` make four tensors the size of the logits, and a CPU waits for memory on each.

    Here a slice of the logits is exponentiated while it is still in the cache. The softmax's denominator is one
    number for each row and slice, so the backward pass scales the features by it, and not the logits.
    """

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor) -> Tensor:
        own, exponentials, peaks, sums = features.new_zeros(len(targets)), [], [], []
        for start in range(0, len(weight), _SLICE):
            part = slice(start, start + _SLICE)
            logits = nn.functional.linear(features, weight[part], None if bias is None else bias[part])
            found = logits.gather(1, (targets - start).clamp(0, logits.shape[1] - 1)[:, None])[:, 0]
            own = torch.where(targets >= start, found, own)
            peaks.append(logits.amax(-1))
            exponentials.append(logits.sub_(peaks[-1][:, None]).exp_())
            sums.append(logits.sum(-1))
        peak = torch.stack(peaks).amax(0)
        scales = (torch.stack(peaks) - peak).exp()
        total = (torch.stack(sums) * scales).sum(0)
        ctx.save_for_backward(features, weight, targets, scales / total, *exponentials)
        return (peak - own + total.log()).mean()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None, None]:
        features, weight, targets, scales, *exponentials = ctx.saved_tensors
        each = upstream / len(targets)
        features_grad = weight[targets] * -each
        weight_grad = torch.empty_like(weight) if ctx.needs_input_grad[1] else None
        bias_grad = weight.new_empty(len(weight)) if ctx.needs_input_grad[2] else None
        for index, (exponential, scale) in enumerate(zip(exponentials, scales * each, strict=True)):
            part = slice(index * _SLICE, (index + 1) * _SLICE)
            features_grad.addcmul_(exponential @ weight[part], scale[:, None])
            if weight_grad is not None:
                torch.mm(exponential.T, features * scale[:, None], out=weight_grad[part])
            if bias_grad is not None:
                bias_grad[part] = scale @ exponential
        if weight_grad is not None:
            weight_grad.index_add_(0, targets, features * -each)
        if bias_grad is not None:
            bias_grad.index_add_(0, targets, -each.expand(len(targets)))
        return features_grad, weight_grad, bias_grad, None
