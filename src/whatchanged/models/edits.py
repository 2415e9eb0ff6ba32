"""What a method adds to a model besides its weights. It is attached to the model's modules, and goes where they go."""

from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from transformers import PreTrainedModel

from whatchanged.models.families import FAMILIES, last_steps


class Projection(nn.Module):
    """x - (x @ read - offset) @ write, for the last hidden state x. It is never trained."""

    read: Float[Tensor, "neuron rank"]
    write: Float[Tensor, "rank neuron"]
    offset: Float[Tensor, " rank"]

    def __init__(self, read: Tensor, write: Tensor, offset: Tensor) -> None:
        super().__init__()
        for name, values in {"read": read, "write": write, "offset": offset}.items():
            self.register_buffer(name, values.float().contiguous().clone(), persistent=False)

    @classmethod
    def removing(cls, directions: Float[Tensor, "rank neuron"]) -> "Projection":
        """The orthogonal projection that takes out these orthonormal directions."""
        return cls(directions.T, directions, directions.new_zeros(len(directions)))

    def forward(self, states: Float[Tensor, "*row neuron"]) -> Float[Tensor, "*row neuron"]:
        return states - (states @ self.read - self.offset) @ self.write

    def then(self, other: "Projection") -> "Projection":
        overlap = self.write @ other.read
        read, offset = other.read - self.read @ overlap, other.offset - self.offset @ overlap
        return Projection(
            torch.cat([self.read, read], 1), torch.cat([self.write, other.write]), torch.cat([self.offset, offset])
        )


@dataclass(frozen=True)
class Rescaling:
    """Each probability p is multiplied by max(floor, exp(-decay max(0, p' - p))), p' being that after `prefix`."""

    prefix: str
    decay: float
    floor: float

    def __call__(self, plain: Float[Tensor, "row token"], prefixed: Float[Tensor, "row token"]) -> Tensor:
        """From both predictions' logits to the new log-probabilities."""
        log_p = plain.log_softmax(-1)
        factor = (-self.decay * (prefixed.softmax(-1) - log_p.exp()).clamp(min=0)).exp().clamp(min=self.floor)
        return (log_p + factor.log()).log_softmax(-1)


def projection_of(model: nn.Module) -> Projection | None:
    return next((module for module in model.modules() if isinstance(module, Projection)), None)


def rescaling_of(model: nn.Module) -> Rescaling | None:
    return vars(model).get("_rescaling")


def attach(model: PreTrainedModel, edit: Projection | Rescaling, *, replacing: bool = False) -> None:
    """A projection follows the one that the model already has, unless it is `replacing` that."""
    if isinstance(edit, Rescaling):
        model._rescaling = edit
        return
    family, edit = FAMILIES[model.config.model_type], edit.to(model.device)
    last_block = model.base_model.get_submodule(family.blocks)[-1]
    norm = (last_steps(model.base_model, family) or [last_block.get_submodule(family.block.mlp_norm)])[-1]
    if (earlier := projection_of(model)) is None:
        norm.register_forward_hook(_project)
    norm.projection = edit if earlier is None or replacing else earlier.then(edit)


def _project(norm: Any, _: object, states: Tensor) -> Tensor:
    return norm.projection(states)
