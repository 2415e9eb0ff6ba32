"""Quicker ways to compute the same model, while it trains."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn
from transformers import PreTrainedModel
from transformers.activations import NewGELUActivation


@contextmanager
def fused_activations(model: PreTrainedModel) -> Iterator[None]:
    """GPT-2's activation is eight operations in the stock module, and one in PyTorch."""
    stock = [module for module in model.modules() if isinstance(module, NewGELUActivation)]
    for module in stock:
        module.forward = nn.GELU(approximate="tanh").forward
    try:
        yield
    finally:
        for module in stock:
            del module.forward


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
