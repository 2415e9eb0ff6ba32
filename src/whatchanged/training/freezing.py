"""Training some of a model's weights, while every other stays bit-identical."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from whatchanged.models.anatomy import Masks


@contextmanager
def only_trainable(model: nn.Module, masks: Masks | None) -> Iterator[None]:
    """Parameters with no mask get no gradient, which also saves its computation. None changes nothing."""
    frozen = [] if masks is None else [weight for name, weight in model.named_parameters() if name not in masks]
    for weight in frozen:
        weight.requires_grad_(False)
    try:
        yield
    finally:
        for weight in frozen:
            weight.requires_grad_(True)


@torch.no_grad()
def confine_step(model: nn.Module, masks: Masks, decay: float) -> None:
    """Call this before clipping and the optimiser's step, with the optimiser's own weight decay off.

    Adam does not move a weight whose gradient has always been zero. Its weight decay would.
    """
    for name, mask in masks.items():
        weight = model.get_parameter(name)
        masks[name] = mask = mask.to(weight.device)
        if weight.grad is not None:
            weight.grad.masked_fill_(~mask, 0)
        if decay and weight.ndim > 1:
            weight.mul_(torch.where(mask, 1 - decay, 1))
