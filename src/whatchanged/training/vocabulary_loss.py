"""The projection onto the vocabulary and its cross-entropy, as one operation."""

from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from whatchanged.training.chunked_loss import chunked_loss

_SLICE = 1_024


def vocabulary_loss(
    features: Float[Tensor, "row neuron"], projection: nn.Linear, targets: Int[Tensor, " row"], compile: bool = False
) -> Float[Tensor, ""]:
    """`cross_entropy(projection(features), targets)`."""
    autocast = torch.is_autocast_enabled(features.device.type)
    if autocast and torch.get_autocast_dtype(features.device.type) == torch.float16:
        # Its gradients need the loss scale, which is not known until the backward pass.
        return nn.functional.cross_entropy(projection(features), targets)
    if autocast or not features.is_cpu:
        return chunked_loss(features, projection, targets, compile)
    return _SlicedLoss.apply(features, projection.weight, projection.bias, targets)


class _SlicedLoss(torch.autograd.Function):
    """The stock pair makes four tensors the size of the logits, and a CPU waits for memory on each.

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
        of_features = weight[targets] * -each
        of_weight = torch.empty_like(weight) if ctx.needs_input_grad[1] else None
        of_bias = weight.new_empty(len(weight)) if ctx.needs_input_grad[2] else None
        for index, (exponential, scale) in enumerate(zip(exponentials, scales * each, strict=True)):
            part = slice(index * _SLICE, (index + 1) * _SLICE)
            of_features.addcmul_(exponential @ weight[part], scale[:, None])
            if of_weight is not None:
                torch.mm(exponential.T, features * scale[:, None], out=of_weight[part])
            if of_bias is not None:
                of_bias[part] = scale @ exponential
        if of_weight is not None:
            of_weight.index_add_(0, targets, features * -each)
        if of_bias is not None:
            of_bias.index_add_(0, targets, -each.expand(len(targets)))
        return of_features, of_weight, of_bias, None
