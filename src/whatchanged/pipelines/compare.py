"""Comparing two models that are in memory."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from whatchanged.benchmarks.crows import crows
from whatchanged.benchmarks.perplexity import perplexity
from whatchanged.benchmarks.seat import seat
from whatchanged.benchmarks.suite import Analysis, run_analyses, takes
from whatchanged.benchmarks.total_effect import total_effect
from whatchanged.comparison import weight_swap as swapping
from whatchanged.comparison.checkpoints import Comparison, compare_results
from whatchanged.comparison.compatibility import reading_like, require_comparable
from whatchanged.errors import UserError
from whatchanged.models.language_model import LanguageModel, require_language_model
from whatchanged.results import Result

PROMPT_OPTIONS = ("templates", "professions", "path")


def compare(
    model: LanguageModel,
    baseline: LanguageModel,
    analyses: Sequence[Analysis] | None = None,
    *,
    weight_swap: bool = False,
    data: str = "auto",
) -> Comparison:
    """Run the analyses on both, and pair their items. By default they are the four benchmarks.

    An analysis is a function of a model, such as `crows` or `partial(mediate_heads, limit=20)`. The weight swap
    uses the prompts of the `mediate_neurons` among them, or else all. `data` holds where an analysis has none bound.
    """
    require_language_model(model)
    require_language_model(baseline)
    require_comparable(model, baseline)
    model = reading_like(model, baseline)
    if model.device != baseline.device:
        raise UserError(f"The model is on {model.device} and the baseline on {baseline.device}. Put both on one.")
    chosen: list[Analysis] = [crows, seat, total_effect, perplexity] if analyses is None else list(analyses)
    if not all(map(callable, chosen)):
        raise UserError("Give analyses as functions, as in [whatchanged.crows, whatchanged.seat].")
    chosen = [partial(each, **{"data": data} | _bound(each)) if takes(each, "data") else each for each in chosen]
    neurons = next((_bound(each) for each in chosen if takes(each, "layers")), {"data": data})
    prompts: dict[str, Any] = {key: value for key, value in neurons.items() if key in (*PROMPT_OPTIONS, "data")}
    swaps: list[Analysis] = [partial(swapping.weight_swap, baseline=baseline, **prompts)] * weight_swap
    for analysis in (*chosen, *swaps):
        model.rehearse(analysis)
    chosen.sort(key=lambda each: takes(each, "earlier"))
    before = run_analyses(baseline, chosen)
    after = run_analyses(model, [like(each, result) for each, result in zip(chosen, before, strict=True)])
    comparison = compare_results(after, before, *run_analyses(model, swaps), same_filter=True)
    loading = [*model.notes, *(f"Of the baseline: {note}" for note in baseline.notes)]
    return replace(comparison, notes=[*loading, *comparison.notes])


def like(analysis: Analysis, result: Result) -> Analysis:
    """An analysis that chooses its items or heads by the model takes the baseline's choice."""
    return partial(analysis, baseline=result) if takes(analysis, "baseline") else analysis


def _bound(analysis: Callable[..., Any]) -> dict[str, Any]:
    return dict(analysis.keywords) if isinstance(analysis, partial) else {}
