"""Running several analyses on one model."""

import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count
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
        results.append(named_apart(_finite(analysis(model, **extra)), results))
    return results


def named_apart(result: Result, earlier: Sequence[Result], own_name: str = "") -> Result:
    """The result under names that no earlier one has, as when one benchmark is run twice with other options.

    A name that is taken gives way to `own_name`, or else gets a number. So does a metric's, in its part that names
    the analysis.
    """
    taken = {other.name.casefold() for other in earlier}
    numbered = (f"{result.name}_{number}" for number in count(2))
    name = next(each for each in chain([result.name, own_name], numbered) if each and each.casefold() not in taken)
    used = {key for other in earlier for key in (*other.metrics, *other.unscored)}

    def renamed(key: str) -> str:
        if key not in used:
            return key
        return (
            key.replace(f"{result.name}/", f"{name}/", 1)
            if name != result.name and f"{result.name}/" in key
            else f"{name}/{key}"
        )

    metrics = {renamed(key): metric for key, metric in result.metrics.items()}
    unscored = {renamed(key): reason for key, reason in result.unscored.items()}
    return replace(result, name=name, metrics=metrics, unscored=unscored)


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
