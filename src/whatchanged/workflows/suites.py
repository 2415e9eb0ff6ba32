"""From a job's config to its suite of analyses."""

from collections.abc import Iterable, Sequence
from functools import partial

from whatchanged.analysis.contract import Wanted, declared
from whatchanged.analysis.suite import Suite
from whatchanged.config import MeasureConfig, TrainConfig
from whatchanged.data.text import load_text
from whatchanged.interpret.attribution import attribute_change
from whatchanged.interpret.mediation.neurons import mediate_neurons
from whatchanged.interpret.mediation.pairs import mediate_pairs
from whatchanged.interpret.weight_swap import weight_swap, weight_swap_on_pairs
from whatchanged.training.refit import Refit

_SHARED_OPTIONS = {
    mediate_neurons: ("templates", "professions", "path", "data", "frame", "ending"),
    mediate_pairs: ("path", "unit_column", "limit", "frame", "ending", "axis"),
}


def weight_analyses(others: Sequence[Wanted], *, swap: bool, attribution: bool) -> list[Wanted]:
    """The analyses that the switches `weight_swap` and `attribution` stand for.

    They take the prompts of the neuron mediation among the `others`, or else all. The weight swap takes a user's
    pairs, if there are any.
    """
    shared = {
        analysis: {key: value for key, value in options.items() if key in _SHARED_OPTIONS[analysis]}
        for _, analysis, options in map(declared, reversed(others))
        if analysis in _SHARED_OPTIONS
    }
    prompts, pairs = shared.get(mediate_neurons, {}), shared.get(mediate_pairs)
    swapping = partial(weight_swap_on_pairs, **pairs) if pairs else partial(weight_swap, **prompts)
    return [swapping] * swap + [partial(attribute_change, **prompts)] * attribution


def reads_weights(analyses: Iterable[Wanted]) -> bool:
    """Whether any of them looks inside a model, and so needs an adapter to be merged."""
    found = (declared(each).analysis for each in analyses)
    return any(analysis.needs == "anatomy" or analysis.takes_two_models for analysis in found)


def with_refit(config: MeasureConfig | TrainConfig, *suites: Suite) -> list[Suite]:
    """The suites, with their benchmarks under a refitted head too if the config asks for that."""
    if not config.refit_head:
        return list(suites)
    refit = Refit.prepare(load_text(config.text, config.data), config.refit)
    return [suite.with_refit(refit, refit.identity) for suite in suites]
