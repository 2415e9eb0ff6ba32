"""Giving a base model the size of vocabulary that its adapter was trained with."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel


def rows_in_training(model: PreTrainedModel, shapes: Mapping[str, Sequence[int]], config: Any, tokens: int) -> int:
    """The adapter's tensors tell, if it has any on the embeddings or the head. Otherwise its `tokens` must all fit."""
    ends = (model.get_input_embeddings(), model.get_output_embeddings())
    for place in (name for name, module in model.named_modules() if module in ends):
        for name, shape in shapes.items():
            if name.startswith(f"{place}.") and name.endswith(".lora_embedding_A"):
                return shape[1]
            if name.startswith(f"{place}.") and name.endswith(".weight") and ".lora_A." not in name:
                return shape[0]
    trained = getattr(config, "trainable_token_indices", None) or []
    indices = [index for some in trained.values() for index in some] if isinstance(trained, dict) else trained
    return max(len(ends[0].weight), tokens, max(indices, default=0) + 1)


@torch.no_grad()
def resize(model: PreTrainedModel, rows: int) -> None:
    """New rows are the mean of the old. Transformers draws them around that mean, and the draw is not recorded."""
    old = len(model.get_input_embeddings().weight)
    with torch.random.fork_rng([]):
        model.resize_token_embeddings(rows, mean_resizing=False)
    for weight in _by_token(model):
        weight[old:] = weight[:old].mean(0)


@torch.no_grad()
def count_guessed_rows(model: PreTrainedModel, old: int) -> int:
    """The number of tokens past the first `old` that still have a row as `resize` left it."""
    guessed = [(weight[old:] == weight[:old].mean(0)).all(1) for weight in _by_token(model) if weight.ndim == 2]
    return int(torch.stack(guessed).any(0).sum())


def _by_token(model: PreTrainedModel) -> list[Tensor]:
    ends: list[nn.Module | None] = [model.get_input_embeddings(), model.get_output_embeddings()]
    return [weight for module in ends if module is not None for weight in module.parameters()]
