"""The tie by which a head shares its matrix with the word embeddings."""

import copy

import torch
from torch import nn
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
