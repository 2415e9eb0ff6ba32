"""The exact engine for neurons: many patched copies of one prompt, each computed only where it can differ.

A copy joins the batch at its first patched layer. A causal model reuses the keys and values before the
patch. The last block computes only the row that is read, and of the head only one logit difference.
"""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from whatchanged.mediation.trace import Trace, after_prefix
from whatchanged.models.scoring import log_ratio
from whatchanged.models.stack import Stack, States, join


@dataclass(frozen=True)
class Readout:
    """log p(he) / p(she) at the last token."""

    stack: Stack
    he: int
    she: int

    def __call__(self, hidden: States) -> Float[Tensor, " batch"]:
        return log_ratio(self.stack.model, hidden[:, -1], self.he, self.she)


def single_neurons(neurons: Int[Tensor, " copy"], layers: int, width: int) -> Bool[Tensor, "copy layer neuron"]:
    """One copy for each neuron, which is numbered `layer * width + index`."""
    chosen = torch.zeros(len(neurons), layers * width, dtype=torch.bool, device=neurons.device)
    return chosen.scatter_(1, neurons[:, None], True).view(-1, layers, width)


def patch_neurons(
    readout: Readout,
    base: Trace,
    position: int,
    values: Float[Tensor, "layer neuron"],
    chosen: Bool[Tensor, "copy layer neuron"],
) -> Float[Tensor, " copy"]:
    """log p(he) / p(she) of the one prompt in `base`, with each copy's chosen neurons set to `values`."""
    stack, depth = readout.stack, len(readout.stack.blocks)
    first = 0 if stack.model.masked else position
    row, layout = position - first, base.layout.from_row(first)
    touched = chosen.view(torch.uint8).amax(-1).bool()
    if position < len(base.layout.positions) - 1:
        touched[:, depth] = False  # the last layer cannot reach a later token
    starts, order = torch.where(touched.any(1), touched.byte().argmax(1), depth + 1).sort(stable=True)
    joined = [int((starts <= layer).sum()) for layer in range(depth + 1)]
    result = readout(base.hidden).repeat(len(chosen))
    if not joined[-1]:
        return result

    states = None
    for layer in range(int(starts[0]), depth + 1):
        rows = slice(-1, None) if layer == depth else slice(first, None)
        parts = []
        if states is not None:
            block = stack.blocks[layer - 1]
            projected = block.project(states, layout.rotation)
            query, bias = projected.query, layout.bias
            if layer == depth:
                states, query, bias = states[:, -1:], query[:, :, -1:], bias[-1:]
            key = after_prefix(base.keys[layer - 1], first, projected.key)
            value = after_prefix(base.values[layer - 1], first, projected.value)
            parts.append(block.finish(states, block.weights(query, key, bias) @ value))
        if joining := joined[layer] - (0 if states is None else len(states)):
            residual = base.residuals[layer]
            recorded = base.neurons[layer][:, rows].repeat(joining, 1, 1)
            parts.append((recorded, None if residual is None else residual[:, rows]))
        done, outputs = 0, []
        for neurons, residual in parts:
            copies = order[done : done + len(neurons)]
            done += len(neurons)
            if touched[copies, layer].any():
                neurons[:, row] = torch.where(chosen[copies, layer], values[layer], neurons[:, row])
            outputs.append(join(neurons, residual) if layer else stack.embed(neurons, layout.positions))
        states = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
    assert states is not None
    result[order[: joined[-1]]] = readout(stack.last_hidden(states))
    return result
