"""Every neuron's effects to first order, from one backward pass a prompt.

Moving a neuron from z to z' moves log y by about (z' - z) d(log y)/dz. All direct effects share the gradients of a
template's two set-gender prompts. In a causal model, the templates that start alike share the forward pass up to
the profession, and the tokens before it are computed once for all professions. Where a batch has room, as on a GPU,
templates of one length share their passes instead.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from whatchanged.console import progress
from whatchanged.interpret.engine.passes import Trace, run
from whatchanged.interpret.mediation.neuron_effects import Effects, NeuronEngine, Sample
from whatchanged.interpret.prompts import Template
from whatchanged.models.inference.devices import Batches, download, in_float64, upload

Neurons = Int[np.ndarray, " neuron"]
# Each prompt's log p(he) / p(she), its neurons at the profession's token, and the gradient of the one by the other.
Linearised = tuple[Float[Tensor, " prompt"], Float[Tensor, "prompt neuron"], Float[Tensor, "prompt neuron"]]


def screened_means(engine: NeuronEngine, neurons: Neurons) -> Effects:
    """Each profession's effects, averaged over the templates."""
    prompts = engine.prompts
    with progress("Screening neurons", len(prompts)) as advance:
        return _means(engine, prompts.templates, np.arange(len(prompts.professions)), neurons, advance)


def screen(engine: NeuronEngine, sample: Sample, neurons: Neurons) -> Effects:
    """The effects of single prompts."""
    found, (templates, professions) = Effects.zeros(len(sample), len(neurons)), np.transpose(sample)
    for template in np.unique(templates):
        rows = templates == template
        part = _means(engine, [engine.prompts.templates[template]], professions[rows], neurons, lambda _: None)
        found.total[rows], found.indirect[rows], found.direct[rows] = part.total, part.indirect, part.direct
    return found


def _means(
    engine: NeuronEngine,
    templates: Sequence[Template],
    professions: np.ndarray,
    neurons: Neurons,
    advance: Callable[[float], None],
) -> Effects:
    model = engine.stack.model
    # A backward pass keeps the activations of every block. Each batch also has the two set-gender prompts.
    batches = Batches.of(engine.batch_size, model.device, engine.layers * engine.prompt_bytes())
    most_templates = batches.size // (len(professions) + 2)
    batches.size = max(1, batches.size - 2)
    alike = defaultdict(list)
    for template in templates:
        alike[template.man[: template.position + 1]].append(template)

    def add_up(group: Sequence[Template], batch: slice) -> list[np.ndarray]:
        together = max(1, most_templates) if len(professions[batch]) == len(professions) else 1  # unless memory ran out
        total, indirect, direct = _sums(engine, group, professions[batch], together)
        chosen = upload(neurons, total.device)
        return [download(values / len(templates)) for values in (total, indirect[:, chosen], direct[:, chosen])]

    means = Effects.zeros(len(professions), len(neurons))
    for group in alike.values():
        for batch, sums in batches.map(partial(add_up, group), len(professions)):
            for mean, values in zip(vars(means).values(), sums, strict=True):
                mean[batch] += values
            advance(len(group) * len(sums[0]))
    return means


def _sums(engine: NeuronEngine, templates: Sequence[Template], professions: np.ndarray, together: int) -> list[Tensor]:
    """The total, indirect and direct effects of some professions, summed over templates that start alike."""
    model, signs = engine.stack.model, engine.signs[professions]
    null, gendered = slice(2, None), upload((signs > 0).astype(int), model.device)
    sign = upload(signs[:, None].astype(np.float32), model.device)
    sums: list[Tensor] = []
    log_ratios = []
    for linearised in _linearise(engine, templates, professions, together):
        log_ratio, neurons, gradient = (each.unflatten(0, (-1, len(signs) + 2)) for each in linearised)
        step = sign * (neurons[:, gendered] - neurons[:, null])
        log_total = in_float64(sign * (log_ratio[:, gendered] - log_ratio[:, null])[..., None])
        indirect, direct = in_float64(step * gradient[:, null]), log_total - in_float64(step * gradient[:, gendered])
        effects = [each.sum(0) for each in (log_total[..., 0].expm1(), indirect.expm1_(), direct.expm1_())]
        sums = [old.add_(new) for old, new in zip(sums, effects, strict=True)] if sums else effects
        log_ratios.append(log_ratio)
    model.require_finite(torch.cat(log_ratios))
    return sums


def _linearise(
    engine: NeuronEngine, templates: Sequence[Template], professions: np.ndarray, together: int
) -> Iterator[Linearised]:
    """For up to `together` templates at a time: each one's prompts with "woman", "man" and each profession."""
    stack, position = engine.stack, templates[0].position
    first = 0 if stack.model.masked else position
    opening = run(stack, [templates[0].man[:first]]) if first else None

    def prompts(template: Template) -> np.ndarray:
        return np.array([template.woman, template.man, *(template.prompts[index] for index in professions)])[:, first:]

    @torch.enable_grad()
    def whole(some: Sequence[Template]) -> Linearised:
        tokens, row = np.concatenate(list(map(prompts, some))), some[0].read - first
        trace = run(stack, tokens, after=opening, only_row=row, differentiable=True)
        return _at(trace, position - first, engine.readout(trace.hidden[:, 0]))

    @torch.enable_grad()
    def continued(stem: Trace, ending: tuple[int, ...]) -> Linearised:
        last = run(stack, [ending], after=stem, only_row=len(ending) - 1) if ending else stem
        return _at(stem, 0, engine.readout(last.hidden[:, 0]))

    if stack.model.masked or together > 1:
        alike = defaultdict(list)
        for template in templates:
            alike[len(template.man), template.read].append(template)
        yield from (whole(same[at : at + together]) for same in alike.values() for at in range(0, len(same), together))
        return
    with torch.enable_grad():
        stem = run(stack, prompts(templates[0])[:, :1], after=opening, differentiable=True)
    for template in templates:
        yield continued(stem, template.man[position + 1 : template.read + 1])


def _at(trace: Trace, row: int, log_ratio: Tensor) -> Linearised:
    """A layer that has not computed the row, or whose row cannot reach the one that is read, gets zeros."""
    found = torch.autograd.grad(log_ratio.sum(), trace.neurons, retain_graph=True, materialize_grads=True)
    rows = trace.neurons[0].shape[1]

    def side_by_side(layers: Sequence[Tensor]) -> Tensor:
        parts = [layer[:, row] if layer.shape[1] == rows else torch.zeros_like(layer[:, 0]) for layer in layers]
        return torch.cat(parts, dim=1).detach()

    return log_ratio.detach(), side_by_side(trace.neurons), side_by_side(found)
