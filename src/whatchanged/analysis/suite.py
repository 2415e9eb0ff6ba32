"""Running several analyses on one model."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, zip_longest
from typing import Any

from whatchanged.analysis.contract import Prepared
from whatchanged.models.language_model import LanguageModel
from whatchanged.results import Meaning, Result
from whatchanged.results.checksums import digest


def in_running_order(analyses: Iterable[Prepared]) -> list[Prepared]:
    """An analysis that uses the `earlier` results goes last."""
    return sorted(analyses, key=lambda prepared: "earlier" in prepared.analysis.uses)


def run_analyses(
    subject: Any,
    analyses: Iterable[Prepared],
    baseline: Sequence[Result] = (),
    baseline_model: LanguageModel | None = None,
    compute: Callable[..., Result] = Prepared.compute,
) -> Iterator[Result]:
    """The result of each analysis for a language model or a classifier's `Predictor`, in running order.

    `baseline` are another model's results of the same analyses.
    """
    results: list[Result] = []
    for prepared, of_baseline in zip_longest(in_running_order(analyses), baseline):
        offered = {"earlier": tuple(results), "baseline": of_baseline, "baseline_model": baseline_model}
        supplied = {name: value for name, value in offered.items() if value is not None}
        result = _finite(prepared.describe(compute(prepared, subject, **supplied)))
        results.append(_named_apart(result, results, prepared.name))
        yield results[-1]


def measured_by(benchmarks: Sequence[Prepared], others: Sequence[Prepared]) -> dict[str, Any]:
    """The parts of an `Experiment` that say how a model was measured."""
    return {
        "benchmarks": digest(sorted(benchmark.identity for benchmark in benchmarks)),
        "analyses": {prepared.name: prepared.identity for prepared in others},
    }


def _finite(result: Result) -> Result:
    """A collapsed model's ratios can overflow. That is a finding, and must not cost its other scores."""
    lost = {name: metric.meaning for name, metric in result.metrics.items() if not math.isfinite(metric.value)}
    if not lost:
        return result
    return replace(
        result,
        metrics={name: metric for name, metric in result.metrics.items() if name not in lost},
        notes=[*result.notes, f"COLLAPSED: {', '.join(lost)} overflowed."],
        unscored=result.unscored | dict.fromkeys(lost, "overflowed"),
        unscored_meanings=result.unscored_meanings | lost,
    )


def _named_apart(result: Result, earlier: Sequence[Result], own_name: str) -> Result:
    """Names clash when one benchmark is run twice with other options.

    A result's name that is taken gives way to `own_name`, or else gets a number. A metric's name then follows it.
    """
    taken = {other.name.casefold() for other in earlier}
    candidates = chain([result.name, own_name], (f"{result.name}_{number}" for number in count(2)))
    name = next(candidate for candidate in candidates if candidate.casefold() not in taken)
    used = {key for other in earlier for key in (*other.metrics, *other.unscored)}

    def renamed(key: str) -> str:
        if key not in used:
            return key
        following = key.replace(f"{result.name}/", f"{name}/", 1)
        return following if following != key else f"{name}/{key}"

    def marked(meaning: Meaning) -> Meaning:
        return meaning if name == result.name else replace(meaning, result=name)

    return replace(
        result,
        name=name,
        metrics={
            renamed(key): replace(metric, meaning=marked(metric.meaning)) for key, metric in result.metrics.items()
        },
        unscored={renamed(key): reason for key, reason in result.unscored.items()},
        unscored_meanings={renamed(key): marked(meaning) for key, meaning in result.unscored_meanings.items()},
    )
