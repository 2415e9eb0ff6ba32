"""The word embeddings and the head: the tie between them, and the size of vocabulary that an adapter needs."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel


def is_tied(model: PreTrainedModel) -> bool:
    head = model.get_output_embeddings()
    return head is not None and head.weight is model.get_input_embeddings().weight


def separate_shared_matrices(model: nn.Module) -> None:
    """An adapter on the head alone, merged into a tied matrix, would change the word embeddings too."""
    seen: set[torch.Tensor] = set()
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Embedding):
            if module.weight in seen:
                module.weight = copy.deepcopy(module.weight)
            seen.add(module.weight)


def tie_if_still_equal(model: PreTrainedModel) -> None:
    words, head = model.get_input_embeddings(), model.get_output_embeddings()
    if torch.equal(words.weight, head.weight):
        head.weight, model.config.tie_word_embeddings = words.weight, True
    else:
        untie_head(model)


def untie_head(model: PreTrainedModel) -> None:
    """Give the head weights of its own, in memory and for saving."""
    head = model.get_output_embeddings()
    for name, weight in list(head.named_parameters()):
        setattr(head, name, nn.Parameter(weight.detach().clone()))
    model.config.tie_word_embeddings = False
    model.all_tied_weights_keys = {}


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
