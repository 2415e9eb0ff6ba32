"""Steering a linear layer's gradient away from the directions that all its inputs share.

A step along those changes every prediction, so they limit the learning rate, and what tells one word from another is
then learnt slowly. This is the input side of K-FAC (Martens and Grosse 2015).
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor, nn
from transformers import PreTrainedModel

from whatchanged.models.inference.modes import measuring
from whatchanged.training.trainable import Layers

Whiteners = dict[str, Float[Tensor, "input input"]]  # by the name of the layer


def whiteners(model: PreTrainedModel, layers: Layers, run: Callable[[], object]) -> Whiteners:
    """v (A + v I)^-1 for each layer. A is the second moment of its inputs during `run`, and v their mean variance."""
    seen: dict[str, list[Tensor]] = {}

    def keep(name: str, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        seen.setdefault(name, []).append(inputs[0].flatten(0, -2).float().cpu())

    with ExitStack() as hooks, measuring(model):
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_pre_hook(partial(keep, name)))
        run()
    found = {}
    for name in list(seen):
        inputs = torch.cat(seen.pop(name))
        if len(inputs) > 1 and (variance := inputs.var(0).mean()) > 0:  # an expert of a mixture may have had none
            found[name] = torch.linalg.inv(inputs.T @ inputs / (len(inputs) * variance) + torch.eye(inputs.shape[1]))
    return found


@torch.no_grad()
def whiten_gradients(model: PreTrainedModel, matrices: Whiteners) -> None:
    for name, matrix in matrices.items():
        layer = model.get_submodule(name)
        if (gradient := layer.get_parameter("weight").grad) is not None:
            matrices[name] = matrix = matrix.to(gradient)
            # GPT-2 keeps its matrices transposed.
            gradient.copy_(gradient @ matrix if isinstance(layer, nn.Linear) else matrix @ gradient)
