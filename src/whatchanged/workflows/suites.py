"""From a job's config to its suite of analyses."""

from collections.abc import Iterable, Sequence
from functools import partial

from whatchanged.analysis.contract import Wanted, declared
from whatchanged.analysis.suite import Suite
from whatchanged.benchmarks.defaults import DEFAULT_BENCHMARKS, OF_OTHER_KINDS, OF_THE_GATE
from whatchanged.config import CompareConfig, CorpusConfig, EvaluateConfig, MeasureConfig, TrainConfig
from whatchanged.data.corpora import Corpus, load_corpus
from whatchanged.data.text import load_text
from whatchanged.errors import UserError
from whatchanged.interpret.attribution import attribute_change
from whatchanged.interpret.mediation.neurons import mediate_neurons
from whatchanged.interpret.mediation.pairs import mediate_pairs
from whatchanged.interpret.weight_swap import weight_swap, weight_swap_on_pairs
from whatchanged.models.model import Model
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


def gate_or(analyses: Sequence[Wanted] | None) -> Sequence[Wanted]:
    """Those that Python code gave, or else the gate's."""
    if callable(analyses):
        raise UserError("Give analyses in a list, as in [whatchanged.associations].")
    return OF_THE_GATE if analyses is None else analyses


def are_defaults(analyses: Sequence[Wanted]) -> bool:
    """Whether they are the benchmarks that a command runs on a language model unless it is told otherwise."""
    found = list(map(declared, analyses))
    defaults = [{declared(each).analysis for each in usual} for usual in (OF_THE_GATE, DEFAULT_BENCHMARKS)]
    return {each.analysis for each in found} in defaults and not any(each.options.get("path") for each in found)


def suit_a_classifier(analyses: Sequence[Wanted]) -> bool:
    return are_defaults(analyses) or any(declared(each).analysis.needs == "classes" for each in analyses)


def benchmarks_for(model: Model, benchmarks: Sequence[Wanted], others: Sequence[Wanted] = ()) -> list[Wanted]:
    """A classifier and an embedding model have defaults of their own. `others` are the analyses of the inside."""
    if model.kind == "language model":
        return list(benchmarks)
    if are_defaults(benchmarks) and not others:
        of_gate = len(benchmarks) == len(OF_THE_GATE)
        applying = [each for each in benchmarks if declared(each).analysis.needs in model.offers and not of_gate]
        return [*OF_OTHER_KINDS[model.kind], *applying]
    unfit = [declared(each) for each in (*benchmarks, *others) if declared(each).analysis.needs not in model.offers]
    if unfit:
        own = ",".join(each.name for each in OF_OTHER_KINDS[model.kind])
        raise UserError(
            f"The {model.kind} {model.name} has no language-model head, which {unfit[0].name} needs. Name the "
            f"language model that it was tuned from, as in model.parent=bert, or score it as it is: metric=[{own}]."
        )
    return list(benchmarks)


def corpus_for(model: Model, config: MeasureConfig) -> Corpus | CorpusConfig | None:
    """The texts that a classifier is scored on: all of a user's file, or the test split of another corpus."""
    if not isinstance(config, CompareConfig | EvaluateConfig) or config.corpus.name == "none":
        return None
    if model.kind != "classifier":
        raise UserError(f"A corpus is for classifiers, and {model.name} is read as a {model.kind}. Set corpus=none.")
    if config.corpus.name == "file":
        return config.corpus
    return load_corpus(config.corpus, config.paths, config.split, config.data)


def reads_weights(analyses: Iterable[Wanted]) -> bool:
    """Whether any of them looks inside a model, and so needs an adapter to be merged."""
    found = (declared(each).analysis for each in analyses)
    return any(analysis.needs == "anatomy" or analysis.takes_two_models for analysis in found)


def with_refit(config: MeasureConfig | TrainConfig, *suites: Suite, is_tuned: bool) -> list[Suite]:
    """The suites, with their benchmarks under a refitted head too if the config asks for that.

    By default it does for an encoder that `is_tuned` for a task, or that is put under its parent's head.
    """
    is_wanted = is_tuned or bool(config.model.parent) if config.refit_head == "auto" else config.refit_head
    if not (is_wanted and any(suite.reading_the_head for suite in suites)):
        return list(suites)
    refit = Refit.prepare(load_text(config.text, config.data), config.refit)
    return [suite.with_refit(refit, refit.identity) for suite in suites]
