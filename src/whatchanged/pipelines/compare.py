"""Comparing two models that are in memory."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from whatchanged.analysis import prepare
from whatchanged.benchmarks.defaults import DEFAULT_BENCHMARKS
from whatchanged.comparison.checkpoints import Comparison, Measured, compare_checkpoints
from whatchanged.comparison.compatibility import reading_like, require_comparable
from whatchanged.errors import UserError
from whatchanged.models.language_model import LanguageModel, require_language_model
from whatchanged.pipelines.plan import Plan
from whatchanged.results import Result, Run, RunLabel


def compare(
    model: LanguageModel,
    baseline: LanguageModel,
    analyses: Sequence[Callable[..., Result]] | None = None,
    *,
    weight_swap: bool = False,
    data: str = "auto",
) -> Comparison:
    """Run the same analyses on a model and its baseline, and give the paired difference of every metric.

    Args:
        model: The model from after the training.
        baseline: The model from before it.
        analyses: Such as `crows` or `partial(mediate_heads, limit=20)`. By default CrowS-Pairs, SEAT, the total
            effect and perplexity.
        weight_swap: Whether to find the components that carry the change in the stereotype gap. This uses the
            prompts of the `mediate_neurons` among the analyses, or else all.
        data: "auto", "public" or "starter", for each analysis that has no `data` bound to it.
    """
    require_language_model(model)
    require_language_model(baseline)
    require_comparable(model, baseline)
    model = reading_like(model, baseline)
    if model.device != baseline.device:
        raise UserError(f"The model is on {model.device} and the baseline on {baseline.device}. Put both on one.")
    chosen = DEFAULT_BENCHMARKS if analyses is None else analyses
    plan = Plan(model, [], [prepare(analysis, model.outline, data=data) for analysis in chosen], data)
    swap = plan.of_weight_swap() if weight_swap else None

    before = plan.for_model(baseline).measure(baseline.name)
    after = plan.measure(model.name, baseline=before)
    if swap:
        after += swap.measure(model.name, baseline_model=baseline)

    label = RunLabel("compare", model.name, "none", "none", 0)
    earlier = Run.of(replace(label, model=baseline.name), before, {})
    later = Run.of(label, after, {"baseline": {"name": baseline.name}}, untouched=earlier.metrics)
    comparison = compare_checkpoints(Measured(later, after), Measured(earlier, before))
    of_loading = [*model.notes, *(f"Of the baseline: {note}" for note in baseline.notes)]
    return replace(comparison, notes=[*of_loading, *comparison.notes])
