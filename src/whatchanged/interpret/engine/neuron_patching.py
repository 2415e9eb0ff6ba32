"""The exact engine for neurons: many patched copies of a few prompts, each computed only where it can differ.

A copy joins the batch at its first patched layer. A causal model reuses the keys and values before the
patch. The last block computes only the rows that are read, and for two pronouns only one logit difference.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from whatchanged.interpret.engine.passes import Trace, joined
from whatchanged.models.inference.devices import Batches, upload
from whatchanged.models.scoring import logit_difference
from whatchanged.models.stack import Stack, States, join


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


@dataclass(frozen=True)
class Site:
    """The tokens at which a neuron is patched, all at once, with each source's values there, and the rows to read."""

    places: Sequence[int]
    values: Float[Tensor, "source place layer neuron"]
    read: slice


def patch_neurons(
    readout: Readout, trace: Trace, position: int, read: int, copies: Copies, batches: Batches
) -> Float[Tensor, " copy"]:
    """log p(he) / p(she) at the token `read` of each copy, which is patched at the token `position`."""
    site = Site([position], trace.neurons_at(position)[:, None], slice(read, read + 1))
    return patch_site(readout.stack, trace, site, lambda hidden: readout(hidden[:, 0]), copies, batches)


def patch_site(
    stack: Stack, trace: Trace, site: Site, readout: Callable[[States], Tensor], copies: Copies, batches: Batches
) -> Float[Tensor, " copy"]:
    """What `readout` makes of each copy's last hidden layer, at the rows that the site reads."""
    depth, width = len(stack.blocks), trace.neurons[0].shape[-1]
    starts = np.full(len(copies), depth + 1)
    np.minimum.at(starts, copies.owners, copies.neurons // width)
    # The last layer cannot reach another token. A copy with no earlier patch is then as its base.
    reaches = any(site.read.start <= place < site.read.stop for place in site.places)
    changed = np.flatnonzero(starts <= (depth if reaches else depth - 1))
    order = changed[np.argsort(starts[changed], kind="stable")]
    unpatched = readout(trace.hidden[:, site.read])
    result = unpatched[upload(copies.base, unpatched.device)]

    def patch(batch: slice) -> Tensor:
        return readout(_pass(stack, trace, site, copies[order[batch]], starts[order[batch]]))

    if found := [values for _, values in batches.map(patch, len(order))]:
        result[upload(order, result.device)] = torch.cat(found)
    return result


def _pass(stack: Stack, trace: Trace, site: Site, copies: Copies, starts: Int[np.ndarray, " copy"]) -> States:
    """One batch, whose copies are in the order of `starts`, their first patched layers."""
    depth, first = len(stack.blocks), 0 if stack.model.masked else min(site.places)
    layout, device = trace.layout.from_row(first), trace.hidden.device
    base, patches = upload(copies.base, device), _Patches(copies, site)
    states, running = None, 0
    for layer in range(starts[0], depth + 1):
        rows = site.read if layer == depth else slice(first, None)
        parts = []
        if states is not None:
            block, own = stack.blocks[layer - 1], base[:running]
            projected = block.project(states, layout)
            query, bias = projected.query, layout.biases[block.kind]
            if layer == depth:
                read = slice(rows.start - first, rows.stop - first)
                states, query, bias = states[:, read], query[:, :, read], bias[read]
            key = joined(trace.keys[layer - 1][own, :, :first], projected.key)
            value = joined(trace.values[layer - 1][own, :, :first], projected.value)
            parts.append((0, *block.finish(states, block.attend(query, key, value, bias))))
        if joining := int((starts == layer).sum()):
            own, residual = base[running : running + joining], trace.residuals[layer]
            parts.append((running, trace.neurons[layer][own, rows], None if residual is None else residual[own, rows]))
            running += joining
        outputs = []
        for first_copy, neurons, residual in parts:
            patches.apply(layer, first_copy, rows.start, neurons)
            outputs.append(join(neurons, residual) if layer else stack.embed(neurons, layout.positions))
        states = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
    assert states is not None
    return stack.last_hidden(states)


class _Patches:
    """A batch's patches and their values on the device, in the order of their layers and then of their copies."""

    def __init__(self, copies: Copies, site: Site) -> None:
        layers, indices = np.divmod(copies.neurons, site.values.shape[-1])
        owners, self._count, self._places = copies.owners, len(copies), site.places
        order = np.argsort(keys := layers * self._count + owners, kind="stable")
        self._keys = keys[order]
        table = np.stack([owners, copies.source[owners], layers, indices])[:, order]
        self._owners, sources, own_layers, self._indices = upload(table, site.values.device)
        self._values = site.values[sources, :, own_layers, self._indices]  # [patch, place]

    def apply(self, layer: int, first_copy: int, first_row: int, neurons: States) -> None:
        """Patch one layer's neurons in place. They are those of some copies and rows, from these first ones on."""
        first_key = layer * self._count + first_copy
        own = slice(*np.searchsorted(self._keys, [first_key, first_key + len(neurons)]))
        for at, place in enumerate(self._places):
            if own.stop > own.start and 0 <= place - first_row < neurons.shape[1]:
                row = neurons[:, place - first_row]
                row[self._owners[own] - first_copy, self._indices[own]] = self._values[own, at]
