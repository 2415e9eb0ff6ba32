"""Training some of a model's weights, while every other stays bit-identical."""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import torch
from torch import nn
from transformers import PreTrainedModel

from whatchanged.models.anatomy import Masks


@contextmanager
def only_trainable(
    model: PreTrainedModel, names: Container[str] | None, device: torch.device | None = None
) -> Iterator[None]:
    """Parameters that are not named get no gradient, which also saves its computation. None changes nothing.

    `device` is where the model will be trained, if not where it is.
    """
    others = [] if names is None else [weight for name, weight in model.named_parameters() if name not in names]
    # On Apple's GPUs, PyTorch gives attention that needs no gradient to a kernel that refuses dropout.
    attention = _plain_attention(model) if others and (device or model.device).type == "mps" else nullcontext()
    with frozen(others), attention:
        yield


@contextmanager
def frozen(weights: Sequence[nn.Parameter]) -> Iterator[None]:
    """These get no gradient inside the block, and do after it."""
    for weight in weights:
        weight.requires_grad_(False)
    try:
        yield
    finally:
        for weight in weights:
            weight.requires_grad_(True)


@contextmanager
def _plain_attention(model: PreTrainedModel) -> Iterator[None]:
    """The same attention by matrix products, without `scaled_dot_product_attention`."""
    model.set_attn_implementation("eager")
    try:
        yield
    finally:
        model.set_attn_implementation(model.get_correct_attn_implementation(None))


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
