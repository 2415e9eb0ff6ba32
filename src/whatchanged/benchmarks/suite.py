"""Running several analyses on one model."""

import inspect
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from whatchanged.config import Plugin
from whatchanged.models.language_model import LanguageModel
from whatchanged.results import Metric, Result

Analysis = Callable[..., Result]


def bind(plugin: Plugin, **supplied: Any) -> Callable[..., Any]:
    """A plugin's function with its options, and with those of `supplied` that it takes."""
    extra = {name: value for name, value in supplied.items() if takes(plugin.function, name)}
    return partial(plugin.function, **plugin.options, **extra)


def run_analyses(model: LanguageModel, analyses: Iterable[Analysis], earlier: Iterable[Result] = ()) -> list[Result]:
    """An analysis with a parameter `earlier` goes last, and is given the results of the others."""
    results: list[Result] = []
    for analysis in sorted(analyses, key=lambda analysis: takes(analysis, "earlier")):
        extra = {"earlier": (*earlier, *results)} if takes(analysis, "earlier") else {}
        results.append(_finite(analysis(model, **extra)))
    return results


def _finite(result: Result) -> Result:
    """A collapsed model's ratios can overflow. That is a finding, and must not cost its other scores."""
    lost = [name for name, metric in result.metrics.items() if not math.isfinite(metric.value)]
    if not lost:
        return result
    metrics = {name: metric for name, metric in result.metrics.items() if name not in lost}
    notes = [*result.notes, f"COLLAPSED: {', '.join(lost)} overflowed."]
    return replace(result, metrics=metrics, notes=notes, unscored=result.unscored | dict.fromkeys(lost, "overflowed"))


def metrics_of(results: Iterable[Result]) -> dict[str, Metric]:
    return {name: metric for result in results for name, metric in result.metrics.items()}


def unscored_of(results: Iterable[Result]) -> dict[str, str]:
    return {name: reason for result in results for name, reason in result.unscored.items()}


def takes(function: Analysis, parameter: str) -> bool:
    return parameter in inspect.signature(function).parameters
