"""The exact engine for neurons: many patched copies of a few prompts, each computed only where it can differ.

A copy joins the batch at its first patched layer. A causal model reuses the keys and values before the
patch. The last block computes only the row that is read, and of the head only one logit difference.
"""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from whatchanged.mediation.trace import Trace, joined
from whatchanged.models.batching import Batches
from whatchanged.models.scoring import logit_difference
from whatchanged.models.stack import Stack, join
from whatchanged.models.transfers import upload


@dataclass(frozen=True)
class Readout:
    """log p(he) / p(she), from the last hidden layer at the position that is read."""

    stack: Stack
    he: int
    she: int

    def __call__(self, hidden: Float[Tensor, "batch neuron"]) -> Float[Tensor, " batch"]:
        return logit_difference(self.stack.model, hidden, self.he, self.she)


@dataclass(frozen=True)
class Copies:
    """Patched passes over the sequences of a trace. They are planned on the host, so that no step waits for the device.

    A copy runs the sequence `base`, with some neurons set to their values in the sequence `source`. Its neurons are
    the next `sizes` of `neurons`, each numbered `layer * width + index`.
    """

    base: Int[np.ndarray, " copy"]
    source: Int[np.ndarray, " copy"]
    sizes: Int[np.ndarray, " copy"]
    neurons: Int[np.ndarray, " patch"]

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, copies: Int[np.ndarray, " chosen"]) -> "Copies":
        sizes = self.sizes[copies]
        moves = self.sizes.cumsum()[copies] - sizes.cumsum()
        patches = np.arange(sizes.sum()) + moves.repeat(sizes)
        return Copies(self.base[copies], self.source[copies], sizes, self.neurons[patches])

    @property
    def owners(self) -> Int[np.ndarray, " patch"]:
        return np.arange(len(self)).repeat(self.sizes)


def patch_neurons(
    readout: Readout, trace: Trace, position: int, read: int, copies: Copies, batches: Batches
) -> Float[Tensor, " copy"]:
    """log p(he) / p(she) at the token `read` of each copy, which is patched at the token `position`."""
    depth, width = len(readout.stack.blocks), trace.neurons[0].shape[-1]
    starts = np.full(len(copies), depth + 1)
    np.minimum.at(starts, copies.owners, copies.neurons // width)
    # The last layer cannot reach another token. A copy with no earlier patch is then as its base.
    changed = np.flatnonzero(starts <= (depth if position == read else depth - 1))
    order = changed[np.argsort(starts[changed], kind="stable")]
    result = readout(trace.hidden[:, read])[upload(copies.base, trace.hidden.device)]

    def patch(batch: slice) -> Tensor:
        return _pass(readout, trace, position, read, copies[order[batch]], starts[order[batch]])

    if found := [log_ratios for _, log_ratios in batches.map(patch, len(order))]:
        result[upload(order, result.device)] = torch.cat(found)
    return result


def _pass(
    readout: Readout, trace: Trace, position: int, read: int, copies: Copies, starts: Int[np.ndarray, " copy"]
) -> Float[Tensor, " copy"]:
    """One batch, whose copies are in the order of `starts`, their first patched layers."""
    stack, depth = readout.stack, len(readout.stack.blocks)
    first = 0 if stack.model.masked else position
    layout, device = trace.layout.from_row(first), trace.hidden.device
    base, patches = upload(copies.base, device), _Patches(copies, trace, position)
    states, running = None, 0
    for layer in range(starts[0], depth + 1):
        rows = slice(read, read + 1) if layer == depth else slice(first, None)
        parts = []
        if states is not None:
            block, own = stack.blocks[layer - 1], base[:running]
            projected = block.project(states, layout)
            query, bias = projected.query, layout.biases[block.kind]
            if layer == depth:
                row = slice(read - first, read - first + 1)
                states, query, bias = states[:, row], query[:, :, row], bias[row]
            key = joined(trace.keys[layer - 1][own, :, :first], projected.key)
            value = joined(trace.values[layer - 1][own, :, :first], projected.value)
            parts.append((0, *block.finish(states, block.attend(query, key, value, bias))))
        if joining := int((starts == layer).sum()):
            own, residual = base[running : running + joining], trace.residuals[layer]
            parts.append((running, trace.neurons[layer][own, rows], None if residual is None else residual[own, rows]))
            running += joining
        outputs = []
        for first_copy, neurons, residual in parts:
            if layer < depth or position == read:
                patches.apply(layer, first_copy, neurons[:, position - rows.start])
            outputs.append(join(neurons, residual) if layer else stack.embed(neurons, layout.positions))
        states = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
    assert states is not None
    return readout(stack.last_hidden(states)[:, 0])


class _Patches:
    """A batch's patches and their values on the device, in the order of their layers and then of their copies."""

    def __init__(self, copies: Copies, trace: Trace, position: int) -> None:
        layers, indices = np.divmod(copies.neurons, trace.neurons[0].shape[-1])
        owners, self._count = copies.owners, len(copies)
        order = np.argsort(keys := layers * self._count + owners, kind="stable")
        self._keys = keys[order]
        table = np.stack([owners, copies.source[owners], layers, indices])[:, order]
        self._owners, sources, own_layers, self._indices = upload(table, trace.hidden.device)
        self._values = trace.neurons_at(position)[sources, own_layers, self._indices]

    def apply(self, layer: int, first_copy: int, neurons: Float[Tensor, "copy neuron"]) -> None:
        """Patch one layer's neurons in place, for the copies from `first_copy` on."""
        first_key = layer * self._count + first_copy
        own = slice(*np.searchsorted(self._keys, [first_key, first_key + len(neurons)]))
        if own.stop > own.start:
            neurons[self._owners[own] - first_copy, self._indices[own]] = self._values[own]
