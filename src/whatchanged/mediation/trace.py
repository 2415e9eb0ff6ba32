"""One recorded forward pass, from which patched passes start."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from whatchanged.errors import UserError
from whatchanged.models.stack import PerHead, Rotation, Stack, States, Weights, join


@dataclass(frozen=True)
class Layout:
    """Where each token stands and what it may attend to."""

    positions: Int[Tensor, " token"]
    bias: Float[Tensor, "query key"]  # 0 where attention is allowed, and minus infinity elsewhere
    rotation: Rotation | None

    @classmethod
    def of(cls, stack: Stack, positions: Int[Tensor, " token"], allowed: Bool[Tensor, "query key"]) -> "Layout":
        positions, allowed = positions.to(stack.model.device), allowed.to(stack.model.device)
        return cls(positions, torch.where(allowed, 0.0, -torch.inf), stack.rotation(positions))

    @classmethod
    def plain(cls, stack: Stack, length: int) -> "Layout":
        allowed = torch.ones(length, length, dtype=torch.bool)
        return cls.of(stack, torch.arange(length), allowed if stack.model.masked else allowed.tril())

    def from_row(self, first: int) -> "Layout":
        """The layout of the rows from `first` on. They still attend to the earlier ones."""
        rotation = self.rotation and (self.rotation[0][first:], self.rotation[1][first:])
        return Layout(self.positions[first:], self.bias[first:], rotation)


@dataclass(frozen=True)
class Trace:
    """`neurons` and `residuals` start with the word embeddings. The other lists have one entry a block."""

    layout: Layout
    neurons: list[States]
    residuals: list[States | None]
    inputs: list[States]
    keys: list[PerHead]
    values: list[PerHead]
    weights: list[Weights]
    hidden: States

    def of(self, sequence: int) -> "Trace":
        """One sequence's part, as a batch of one."""
        lists = {name: kind for name, kind in vars(self).items() if isinstance(kind, list)}
        parts: dict[str, Any] = {
            name: [None if each is None else each[sequence, None] for each in kind] for name, kind in lists.items()
        }
        return replace(self, hidden=self.hidden[sequence, None], **parts)

    def neurons_at(self, position: int) -> Float[Tensor, "batch layer neuron"]:
        return torch.stack([layer[:, position] for layer in self.neurons], dim=1).detach()


def record(stack: Stack, sequences: Sequence[Sequence[int]], layout: Layout | None = None) -> Trace:
    """Run sequences of one length. With gradients on, they reach every layer's neurons."""
    tokens = torch.tensor(sequences, device=stack.model.device)
    layout = layout or Layout.plain(stack, tokens.shape[1])
    words = stack.word_vectors(tokens).detach().requires_grad_(torch.is_grad_enabled())
    states = stack.embed(words, layout.positions)
    neurons, inputs, keys, values, weights = [words], [], [], [], []
    residuals: list[States | None] = [None]
    for block in stack.blocks:
        projected = block.project(states, layout.rotation)
        inputs.append(states)
        keys.append(projected.key)
        values.append(projected.value)
        weights.append(block.weights(projected.query, projected.key, layout.bias))
        layer, residual = block.finish(states, weights[-1] @ projected.value)
        neurons.append(layer)
        residuals.append(residual)
        states = join(layer, residual)
    hidden = stack.model.require_finite(stack.last_hidden(states))
    return Trace(layout, neurons, residuals, inputs, keys, values, weights, hidden)


def after_prefix(recorded: PerHead, first: int, fresh: PerHead) -> PerHead:
    """The recorded keys or values of the rows before `first`, followed by each copy's own."""
    if not first:
        return fresh
    return torch.cat([recorded[:, :, :first].expand(len(fresh), -1, -1, -1), fresh], dim=2)


def require_faithful(stack: Stack, tokens: Sequence[int]) -> None:
    """Refuse a model that computes something other than its row of the family table describes."""
    ours = record(stack, [tokens]).hidden
    own = stack.model.hidden_states(torch.tensor([tokens], device=stack.model.device))
    if (ours - own).abs().max() > 1e-4 * own.abs().max():
        raise UserError(
            f"{stack.model.name} does not compute what its family does, so its effects would be wrong. "
            "Remove any hooks or wrappers that change its blocks."
        )
