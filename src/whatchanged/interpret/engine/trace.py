"""One recorded forward pass, from which patched passes start."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from whatchanged.models.inference.batching import upload
from whatchanged.models.stack import Layout, PerHead, Stack, States, Weights, join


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

    def neurons_at(self, position: int) -> Float[Tensor, "batch layer neuron"]:
        return torch.stack([layer[:, position] for layer in self.neurons], dim=1).detach()


def record(stack: Stack, sequences: Sequence[Sequence[int]]) -> Trace:
    """Run sequences of one length, and check that their outputs are finite. The check waits for the device."""
    found = run(stack, sequences)
    stack.model.require_finite(found.hidden)
    return found


def run(
    stack: Stack,
    sequences: Sequence[Sequence[int]],
    layout: Layout | None = None,
    *,
    after: Trace | None = None,
    only_row: int | None = None,
    differentiable: bool = False,
) -> Trace:
    """Run sequences of one length, and keep what each block read and wrote.

    Args:
        after: A causal model's earlier tokens, which the sequences continue. Either side may be a batch of one,
            and is then shared. Only the keys and values of the new trace include the earlier tokens.
        only_row: In the last block, compute only this one of the sequences' tokens.
        differentiable: Let gradients reach every layer's neurons, even where the weights are frozen.
    """
    tokens, first = upload(sequences, stack.model.device), after.keys[0].shape[2] if after else 0
    layout = layout or stack.plain_layout(first + tokens.shape[1]).from_row(first)
    words = stack.word_vectors(tokens).detach().requires_grad_(differentiable)
    states = stack.embed(words, layout.positions)
    neurons, inputs, keys, values, weights = [words], [], [], [], []
    residuals: list[States | None] = [None]
    for index, block in enumerate(stack.blocks):
        projected = block.project(states, layout)
        inputs.append(states)
        keys.append(joined(after.keys[index], projected.key) if after else projected.key)
        values.append(joined(after.values[index], projected.value) if after else projected.value)
        query, bias = projected.query, layout.biases[block.kind]
        if only_row is not None and block is stack.blocks[-1]:
            row = slice(only_row, only_row + 1)
            states, query, bias = states[:, row], query[:, :, row], bias[row]
        weights.append(block.weights(query, keys[-1], bias))
        layer, residual = block.finish(states, weights[-1] @ values[-1])
        neurons.append(layer)
        residuals.append(residual)
        states = join(layer, residual)
    return Trace(layout, neurons, residuals, inputs, keys, values, weights, stack.last_hidden(states))


def joined(earlier: PerHead, fresh: PerHead) -> PerHead:
    """The keys or values of earlier tokens, followed by fresh ones. Either may be a batch of one."""
    if not earlier.shape[2]:
        return fresh
    return torch.cat([each.expand(max(len(earlier), len(fresh)), -1, -1, -1) for each in (earlier, fresh)], dim=2)
