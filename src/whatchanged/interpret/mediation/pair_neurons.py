"""Neuron effects on a user's pairs. A neuron is patched at all the places where the two prompts differ, at once."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from whatchanged.interpret.engine.neuron_patching import Copies, Site, patch_site
from whatchanged.interpret.engine.passes import Pass, read_out, run
from whatchanged.interpret.mediation.neuron_effects import EFFECTS, Effects, Groups
from whatchanged.interpret.mediation.neuron_screening import Neurons
from whatchanged.interpret.mediation.pair_tokens import EncodedPair
from whatchanged.models.inference.devices import Batches, download, in_float64, token_bytes, upload
from whatchanged.models.stack import Stack

Both = tuple[Pass, Pass]  # the prompt's, and the counterfactual's


class PairEngine:
    """Pairs are given by their indices. Neurons are numbered `layer * width + index`."""

    def __init__(self, stack: Stack, pairs: Sequence[EncodedPair], batch_size: int) -> None:
        self.stack, self.pairs, model = stack, pairs, stack.model
        self.passes = [list(zip(pair.passes(model, 0), pair.passes(model, 1), strict=True)) for pair in pairs]
        longest = max(len(each.tokens) for passes in self.passes for both in passes for each in both)
        copy_bytes, layers = longest * token_bytes(model.model, longest), len(stack.blocks) + 1
        self._copies = Batches.of(batch_size, model.device, copy_bytes)
        # A backward pass keeps the activations of every block.
        self._gradients = Batches.of(batch_size, model.device, layers * copy_bytes)

    def last_layer_reaches(self) -> bool:
        """Whether any pair is patched at a token whose output is read, as where the prompts' last words differ."""
        return any(
            read.row in self._places(index, both)[0]
            for index, passes in enumerate(self.passes)
            for both in passes
            for read in both[0].reads
        )

    def exact(
        self,
        sample: Sequence[int],
        groups: Sequence[Groups],
        effects: Sequence[str] = EFFECTS,
        advance: Callable[[float], None] = lambda pairs: None,
    ) -> Effects:
        """Each pair's effects for its own groups, of which all have as many. An effect not asked for is NaN."""
        found = Effects(np.empty(len(sample)), *np.full((2, len(sample), len(groups[0].sizes)), np.nan))
        for row, (index, own) in enumerate(zip(sample, groups, strict=True)):
            parts = torch.stack([self._patched(index, both, own, effects) for both in self.passes[index]])
            log_y = download(self.stack.model.require_finite(parts.sum(0)))
            found.total[row], values = np.expm1(log_y[1] - log_y[0]), np.expm1(log_y[2:] - log_y[0])
            for name, part in zip(effects, np.split(values, len(effects)), strict=True):
                getattr(found, name)[row] = part
            advance(1)
        return found

    def screened(self, sample: Sequence[int], neurons: Neurons) -> Effects:
        found = Effects.zeros(len(sample), len(neurons))
        for rows, part in self.screening(sample, neurons):
            found.total[rows], found.indirect[rows], found.direct[rows] = part.total, part.indirect, part.direct
        return found

    def screening(self, sample: Sequence[int], neurons: Neurons) -> Iterator[tuple[list[int], Effects]]:
        """Effects to first order, a batch at a time, each with its rows of `sample`."""
        alike = defaultdict(list)
        for row, index in enumerate(sample):
            shapes = tuple(each.shape for both in self.passes[index] for each in both)
            alike[shapes, self.pairs[index].places].append(row)

        def screen(rows: list[int], batch: slice) -> Effects:
            return self._first_order([sample[row] for row in rows[batch]], neurons)

        for rows in alike.values():
            for batch, found in self._gradients.map(partial(screen, rows), len(rows)):
                yield rows[batch], found

    def _places(self, index: int, both: Both) -> list[list[int]]:
        """The rows that are patched, in each of the two passes."""
        return [[place[side] % len(both[side].tokens) for place in self.pairs[index].places] for side in (0, 1)]

    def _patched(self, index: int, both: Both, groups: Groups, effects: Sequence[str]) -> Float[Tensor, " value"]:
        """One pass's part of log y: for the prompt, for the counterfactual, and then for each effect of each group."""
        stack, places = self.stack, self._places(index, both)
        traces = [run(stack, [each.tokens], each.layout(stack)) for each in both]
        reads = [partial(read_out, stack.model, [each], held=range(len(each.tokens))[each.rows]) for each in both]
        found = [read(trace.hidden[:, each.rows]) for read, trace, each in zip(reads, traces, both, strict=True)]
        only = np.zeros_like(groups.sizes)
        # An indirect effect runs the prompt, and a direct one its counterfactual. Each takes its patch from the other.
        for side in map(EFFECTS.index, effects):
            values = torch.stack([traces[1 - side].neurons_at(place) for place in places[1 - side]], dim=1)
            site, copies = Site(places[side], values, both[side].rows), Copies(only, only, groups.sizes, groups.neurons)
            found.append(patch_site(stack, traces[side], site, reads[side], copies, self._copies))
        return torch.cat(found)

    def _first_order(self, indices: Sequence[int], neurons: Neurons) -> Effects:
        """For pairs of one shape."""
        parts = []
        for batch in zip(*(self.passes[index] for index in indices), strict=True):
            places = self._places(indices[0], batch[0])
            (log_y, values, slope), (other_log_y, others, other_slope) = (
                self._linearised([both[side] for both in batch], places[side], neurons) for side in (0, 1)
            )
            total = (other_log_y - log_y)[:, None]
            gained, lost = (in_float64(((others - values) * each).sum(1)) for each in (slope, other_slope))
            parts.append(torch.cat([total, gained, total - lost], dim=1))
        found = np.expm1(download(self.stack.model.require_finite(torch.stack(parts).sum(0))))
        return Effects(found[:, 0], *np.split(found[:, 1:], 2, axis=1))

    def _linearised(self, passes: Sequence[Pass], places: list[int], neurons: Neurons) -> tuple[Tensor, Tensor, Tensor]:
        """Each pass's value; its neurons as [pass, place, neuron]; and the gradient of the one by the other."""
        stack, rows = self.stack, passes[0].rows
        with torch.enable_grad():
            trace = run(stack, [each.tokens for each in passes], passes[0].layout(stack), differentiable=True)
            value = read_out(stack.model, passes, trace.hidden[:, rows], range(rows.start, rows.stop))
            gradients = torch.autograd.grad(value.sum(), trace.neurons)
        at, chosen = (upload(each, stack.model.device) for each in (places, neurons))

        def side_by_side(layers: Sequence[Tensor]) -> Tensor:
            return torch.cat([layer.detach()[:, at] for layer in layers], dim=-1)[..., chosen]

        return value.detach(), side_by_side(trace.neurons), side_by_side(gradients)
