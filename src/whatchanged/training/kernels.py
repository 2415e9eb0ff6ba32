"""Quicker ways to compute the same model, while it trains."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, PreTrainedModel
from transformers.activations import NewGELUActivation

# transformers builds no mask for a name that has no mask function.
_UNMASKED = "whatchanged_unmasked"
AttentionInterface.register(_UNMASKED, AttentionInterface()["sdpa"])


@contextmanager
def _forwards(replacements: Mapping[nn.Module, Callable[..., Any]]) -> Iterator[None]:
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
    """GPT-2's activation is eight operations in the stock module, and one in PyTorch."""
    return _forwards({module: _tanh_gelu for module in model.modules() if isinstance(module, NewGELUActivation)})


@cache
def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, dynamic=False)


def compiled_blocks(blocks: Iterable[nn.Module]) -> AbstractContextManager[None]:
    """The blocks share one compilation, which takes a fraction of the time of the whole model's."""
    return _forwards({block: partial(compiled(type(block).forward), block) for block in blocks})


@contextmanager
def unmasked_attention(model: PreTrainedModel) -> Iterator[None]:
    """For sequences with no padding. transformers finds that out for itself only by waiting for the device."""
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
