"""Exact neuron effects: of chosen prompts, and of a whole study."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from jaxtyping import Float, Int

from whatchanged.console import progress
from whatchanged.interpret.engine.neuron_patching import Copies, Readout, patch_neurons
from whatchanged.interpret.engine.passes import run
from whatchanged.interpret.prompts import Prompts
from whatchanged.models.inference.devices import Batches, download, token_bytes
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.stack import faithful_stack
from whatchanged.store.measurements import Journal

EFFECTS = ("indirect", "direct")
_PROMPTS_PER_TRACE = 16
# A GPU idles while the host plans passes, so it gets several prompts at once. A CPU saves its progress after each.
_GPU_PROMPTS_PER_STEP = 8

Sample = Sequence[tuple[int, int]]  # prompts, as (template, profession) pairs of indices


@dataclass(frozen=True)
class Effects:
    total: Float[np.ndarray, " prompt"]
    indirect: Float[np.ndarray, "prompt neuron"]
    direct: Float[np.ndarray, "prompt neuron"]

    @classmethod
    def zeros(cls, prompts: int, neurons: int) -> "Effects":
        return cls(np.zeros(prompts), np.zeros((prompts, neurons)), np.zeros((prompts, neurons)))

    def changes(self) -> Float[np.ndarray, "effect neuron"]:
        """Means over the prompts: the indirect effects, and the direct ones less the total effect."""
        return np.stack([self.indirect.mean(0), (self.direct - self.total[:, None]).mean(0)])


@dataclass(frozen=True)
class Groups:
    """Groups of neurons that are patched together. Each is the next `sizes` of `neurons`."""

    sizes: Int[np.ndarray, " group"]
    neurons: Int[np.ndarray, " patch"]

    @classmethod
    def of(cls, groups: Sequence[np.ndarray]) -> "Groups":
        return cls(np.array(list(map(len, groups))), np.concatenate(groups))

    @classmethod
    def singly(cls, neurons: Int[np.ndarray, " neuron"]) -> "Groups":
        return cls(np.ones_like(neurons), neurons)


class NeuronEngine:
    """Neurons are numbered `layer * width + index`."""

    def __init__(self, model: LanguageModel, prompts: Prompts, batch_size: int) -> None:
        self.prompts, self.batch_size = prompts, batch_size
        self.stack = faithful_stack(model, prompts.templates[0].prompts[0])
        self.readout = Readout(self.stack, prompts.he, prompts.she)
        self.layers, self.width = len(self.stack.blocks) + 1, model.config.hidden_size
        # log y is log p(anti-stereotypical) / p(stereotypical), and so the readout or its negative.
        self.signs = np.array([1.0 if profession.female else -1.0 for profession in prompts.professions])
        self._batches = Batches.of(batch_size, model.device, self.prompt_bytes())
        self._traces = Batches(max(1, min(_PROMPTS_PER_TRACE, self._batches.size // 2)))

    def prompt_bytes(self) -> int:
        """What one block needs for the longest prompt. A causal model computes no token before the profession."""
        model, templates = self.stack.model, self.prompts.templates
        rows = max(len(each.man) - (0 if model.masked else each.position) for each in templates)
        return rows * token_bytes(model.model, max(len(each.man) for each in templates))

    def exact(
        self,
        sample: Sample,
        groups: Sequence[Groups],
        effects: Sequence[str] = EFFECTS,
        advance: Callable[[float], None] = lambda prompts: None,
    ) -> Effects:
        """Each prompt's effects for its own groups, of which all have as many. An effect not asked for is NaN."""
        alike = defaultdict(list)  # prompts of one shape share their passes
        for row, (template, _) in enumerate(sample):
            filled = self.prompts.templates[template]
            alike[len(filled.man), filled.position, filled.read].append(row)
        count = len(groups[0].sizes)
        found = Effects(np.empty(len(sample)), *np.full((2, len(sample), count), np.nan))

        def patch(rows: list[int], batch: slice) -> np.ndarray:
            return self._patched([sample[row] for row in rows[batch]], [groups[row] for row in rows[batch]], effects)

        for rows in alike.values():
            for batch, values in self._traces.map(partial(patch, rows), len(rows)):
                found.total[rows[batch]] = values[:, 0]
                for name, part in zip(effects, np.split(values[:, 1:], len(effects), axis=1), strict=True):
                    getattr(found, name)[rows[batch]] = part
                advance(len(values))
        return found

    def _patched(
        self, sample: Sample, groups: Sequence[Groups], effects: Sequence[str]
    ) -> Float[np.ndarray, "prompt value"]:
        """For prompts of one shape: the total effect, and then each effect of each group."""
        sequences = []  # 2i is prompt i, and 2i + 1 is that with its gender set
        for template, profession in sample:
            filled = self.prompts.templates[template]
            sequences += [filled.prompts[profession], filled.set_gender(self.prompts.professions[profession])]
        trace = run(self.stack, sequences)
        # An indirect effect runs the prompt, and a direct one its counterfactual. Each is patched from the other.
        runs = [(2 * row + EFFECTS.index(name), own) for row, own in enumerate(groups) for name in effects]
        base = np.concatenate([np.full(len(own.sizes), sequence) for sequence, own in runs])
        sizes = np.concatenate([own.sizes for _, own in runs])
        neurons = np.concatenate([own.neurons for _, own in runs])
        copies = Copies(base, base ^ 1, sizes, neurons)
        patched = patch_neurons(self.readout, trace, filled.position, filled.read, copies, self._batches)
        unpatched = self.readout(trace.hidden[:, filled.read])
        both = torch.cat([unpatched.view(-1, 2), patched.view(len(sample), -1)], dim=1)
        log_ratios = download(self.stack.model.require_finite(both))
        signs = self.signs[[profession for _, profession in sample], None]
        return np.expm1(signs * (log_ratios[:, 1:] - log_ratios[:, :1]))


def exact_means(engine: NeuronEngine, neurons: Int[np.ndarray, " neuron"]) -> Effects:
    """Each profession's exact effects of single neurons, averaged over the templates."""
    count, templates = len(engine.prompts), len(engine.prompts.templates)
    means, groups = Effects.zeros(count // templates, len(neurons)), Groups.singly(neurons)
    journal = Journal(engine.stack.model.journal, count, vars(means))
    step = 1 if engine.stack.model.device.type == "cpu" else _GPU_PROMPTS_PER_STEP
    ready: dict[int, list[np.ndarray]] = {}
    with progress("Patching neurons", len(journal.left)) as advance:
        for prompt in journal:
            if prompt not in ready:
                ahead = range(prompt, min(prompt + step, count))
                found = engine.exact([divmod(each, len(means.total)) for each in ahead], [groups] * len(ahead))
                ready = {each: [values[row] for values in vars(found).values()] for row, each in enumerate(ahead)}
            for mean, values in zip(vars(means).values(), ready[prompt], strict=True):
                mean[prompt % len(means.total)] += values / templates
            advance(1)
    return means
