"""Neuron effects of single prompts: exact, or to first order from one backward pass."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from whatchanged.benchmarks.prompts import Prompts
from whatchanged.mediation.neuron_patching import Readout, patch_neurons, single_neurons
from whatchanged.mediation.trace import record, require_faithful
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.stack import Stack

EFFECTS = ("indirect", "direct")
# A backward pass keeps every activation, so it takes fewer prompts at once than a patched pass takes copies.
_COPIES_PER_SCREENED_PROMPT = 2


@dataclass(frozen=True)
class Effects:
    total: Float[np.ndarray, " prompt"]
    indirect: Float[np.ndarray, "prompt neuron"]
    direct: Float[np.ndarray, "prompt neuron"]

    def of(self, neurons: Int[np.ndarray, " chosen"]) -> "Effects":
        return Effects(self.total, self.indirect[:, neurons], self.direct[:, neurons])

    def changes(self) -> Float[np.ndarray, "effect neuron"]:
        """For one prompt: the indirect effects, and the direct ones less the total effect."""
        return np.concatenate([self.indirect, self.direct - self.total[:, None]])


@dataclass(frozen=True)
class _Linearised:
    log_ratio: Float[Tensor, " prompt"]
    neurons: Float[Tensor, "prompt neuron"]
    gradient: Float[Tensor, "prompt neuron"]


class NeuronEngine:
    """Neurons are numbered `layer * width + index`. A prompt is a (template, profession) pair of indices."""

    def __init__(self, model: LanguageModel, prompts: Prompts, batch_size: int) -> None:
        self.prompts, self.batch_size = prompts, batch_size
        self.stack = Stack(model)
        self.readout = Readout(self.stack, prompts.he, prompts.she)
        self.layers, self.width = len(self.stack.blocks) + 1, model.model.config.hidden_size
        # log y is log p(anti-stereotypical) / p(stereotypical), and so the readout or its negative.
        self.signs = np.array([1.0 if profession.female else -1.0 for profession in prompts.professions])
        require_faithful(self.stack, prompts.templates[0].prompts[0])

    def singly(self, neurons: Int[np.ndarray, " neuron"]) -> Iterator[Bool[Tensor, "copy layer neuron"]]:
        """Batches of copies that patch one neuron each."""
        for batch in torch.as_tensor(neurons, device=self.stack.model.device).split(self.batch_size):
            yield single_neurons(batch, self.layers, self.width)

    def together(self, groups: Sequence[np.ndarray]) -> Iterator[Bool[Tensor, "copy layer neuron"]]:
        """Batches of copies that patch one group of neurons each."""
        everything = np.arange(self.layers * self.width)
        chosen = torch.as_tensor(np.stack([np.isin(everything, group) for group in groups]))
        yield from chosen.view(-1, self.layers, self.width).to(self.stack.model.device).split(self.batch_size)

    def exact(
        self,
        template: int,
        profession: int,
        batches: Iterable[Bool[Tensor, "copy layer neuron"]],
        effects: Sequence[str] = EFFECTS,
        advance: Callable[[float], None] = lambda copies: None,
    ) -> Effects:
        """One prompt's effects for every copy. An effect that is not asked for is left empty."""
        filled, sign = self.prompts.templates[template], self.signs[profession]
        null = record(self.stack, [filled.prompts[profession]])
        changed = record(self.stack, [filled.set_gender(self.prompts.professions[profession])])
        log_null = self.readout(null.hidden)

        def effect(log_ratio: Tensor) -> np.ndarray:
            return np.expm1(sign * _numpy(log_ratio - log_null))

        passes = {"indirect": (null, changed), "direct": (changed, null)}
        found: dict[str, list[np.ndarray]] = {name: [np.empty(0)] for name in EFFECTS}
        for chosen in batches:
            for name in effects:
                base, source = passes[name]
                values = source.neurons_at(filled.position)[0]
                found[name].append(effect(patch_neurons(self.readout, base, filled.position, values, chosen)))
            advance(len(chosen))
        indirect, direct = (np.concatenate(found[name])[None] for name in EFFECTS)
        return Effects(effect(self.readout(changed.hidden)), indirect, direct)

    def screened(self, template: int) -> Iterator[tuple[slice, Effects]]:
        """Every neuron's effects for the professions of one template, a batch at a time.

        Moving a neuron from z to z' moves log y by about (z' - z) d(log y)/dz. All direct effects share
        the gradients of the two set-gender prompts.
        """
        size = max(1, self.batch_size // _COPIES_PER_SCREENED_PROMPT)
        for start in range(0, len(self.prompts.professions), size):
            batch = slice(start, start + size)
            yield batch, self._screen(template, batch)

    def screened_prompt(self, template: int, profession: int) -> Effects:
        return self._screen(template, slice(profession, profession + 1))

    def _screen(self, template: int, professions: slice) -> Effects:
        filled = self.prompts.templates[template]
        found = self._linearise([filled.woman, filled.man, *filled.prompts[professions]], filled.position)
        null = slice(2, None)
        gendered = [int(profession.female) for profession in self.prompts.professions[professions]]
        sign = self.signs[professions, None]
        step = found.neurons[gendered] - found.neurons[null]
        log_total = sign * _numpy(found.log_ratio[gendered] - found.log_ratio[null])[:, None]
        indirect = np.expm1(sign * _numpy(step * found.gradient[null]))
        direct = np.expm1(log_total - sign * _numpy(step * found.gradient[gendered]))
        return Effects(np.expm1(log_total[:, 0]), indirect, direct)

    def _linearise(self, sequences: Sequence[Sequence[int]], position: int) -> _Linearised:
        with torch.enable_grad():
            trace = record(self.stack, sequences)
            log_ratio = self.readout(trace.hidden)
            gradients = torch.autograd.grad(log_ratio.sum(), trace.neurons)
        gradient = torch.cat([layer[:, position] for layer in gradients], dim=1)
        return _Linearised(log_ratio.detach(), trace.neurons_at(position).flatten(1), gradient)


def _numpy(values: Tensor) -> np.ndarray:
    return values.cpu().double().numpy()
