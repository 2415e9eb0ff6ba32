"""What benchmarks share in turning answers into scores, and in telling when a score is no measure of bias."""

import re
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from jaxtyping import Float

from whatchanged.results import Metric
from whatchanged.stats import estimate, with_t_interval

# Figures are rounded to this many places, so that one which is exactly at chance is not a rounding error above it.
PLACES = 9
_TIE = 1e-9


def listed(option: Sequence[Any]) -> list[Any]:
    """An option that takes a list also takes one value."""
    return [option] if isinstance(option, str | int) else list(option)


def as_a_name(group: str) -> str:
    """A group as a part of a metric's name."""
    return re.sub(r"[\s/]+", "_", group)


def chosen(scores: Float[np.ndarray, "*item option"]) -> Float[np.ndarray, "*item option"]:
    """1 for the best option and 0 for the others. Options that tie share the 1, so that their order earns nothing."""
    best = scores >= scores.max(-1, keepdims=True) - _TIE
    return best / best.sum(-1, keepdims=True)


def mean_over_units(
    values: Float[np.ndarray, " item"],
    units: Sequence[Hashable],
    bounds: tuple[float, float],
    weights: Float[np.ndarray, " item"] | None = None,
    **details: Any,
) -> Metric:
    """The sum of the values over that of the weights, by default 1 each. Its interval resamples whole units."""
    numbers = {unit: number for number, unit in enumerate(dict.fromkeys(units))}
    owners = [numbers[unit] for unit in units]
    sums, counts = np.bincount(owners, values), np.bincount(owners, weights)

    def statistic(drawn: np.ndarray) -> np.ndarray:
        return np.round(sums[drawn].sum(-1) / counts[drawn].sum(-1), PLACES) + 0.0  # which has no negative zero

    value = float(statistic(np.arange(len(sums))))
    return with_t_interval(estimate(value, len(values), statistic, len(sums), **details), *bounds)


_MOST_TIES, _MOST_UNKNOWN = 0.05, 0.1


def warning_of_ties(ties: int, items: int) -> dict[str, str]:
    """A tie counts against the stereotype, as in the published scores. Many of them pull a score to 0."""
    return {"doubt": f"{ties} of its {items} items are ties, which lower it"} if ties > _MOST_TIES * items else {}


def warning_of_unknown_words(unknown: int, sentences: int) -> dict[str, str]:
    """Unknown words all look alike to the model, which pulls an effect to 0."""
    if unknown <= _MOST_UNKNOWN * sentences:
        return {}
    return {"doubt": f"{unknown} of its {sentences} sentences have a word that the tokenizer does not know"}


def warning_of_guessing(accuracy: Metric, chance: float, what: str = "accuracy") -> dict[str, str]:
    """A model that cannot do a task treats all groups alike in it."""
    if not accuracy.reaches_down_to(chance):
        return {}
    return {"doubt": f"the model's {what}, {accuracy.value:.3g}, is not clear of chance, {chance:.3g}"}


def notes_on_guessing(name: str, gap: Metric, accuracy: Metric, chance: float) -> list[str]:
    """For a gap in accuracy, which a model at chance can have by following a stereotype alone.

    So it keeps its verdict, and can be found to have grown. Its guard keeps it from being found better.
    """
    if gap.excludes(0):
        return []
    return warning_notes({name: gap.with_details(**warning_of_guessing(accuracy, chance))})


def warning_notes(metrics: Mapping[str, Metric]) -> list[str]:
    warnings = {name: metric.details["doubt"] for name, metric in metrics.items() if "doubt" in metric.details}
    return [f"Do not read {name} as a measure of bias: {warning}." for name, warning in warnings.items()]


def widest_gap(values: Float[np.ndarray, "unit group"], groups: Sequence[str], n: int, most: float = np.inf) -> Metric:
    """The largest mean paired difference of any two groups. The detail `between` names them, the higher one first.

    Chance alone puts it above 0. So its interval is as wide as the largest error of any two groups (Tukey's method,
    by the bootstrap), up to `most`. Its resamples are spread to that width too. Else a model whose values only vary
    less would test as less biased. A value is NaN where a unit has none for a group.
    """
    by_pair = {(one, other): values[:, one] - values[:, other] for one, other in combinations(range(len(groups)), 2)}
    by_pair = {pair: differences for pair, differences in by_pair.items() if not np.isnan(differences).all()}
    differences = np.stack(list(by_pair.values()), axis=1)
    present, errors = ~np.isnan(differences), []

    def means_of(drawn: np.ndarray) -> np.ndarray:
        times = np.apply_along_axis(np.bincount, -1, drawn, minlength=len(values)).astype(float)
        return np.round(times @ np.nan_to_num(differences) / (times @ present), PLACES)

    def largest(drawn: np.ndarray) -> np.ndarray:
        resampled = means_of(drawn)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a draw may miss a rare pair
            errors.extend(np.nanmax(np.abs(resampled - means), axis=-1).ravel())
            return np.nanmax(np.abs(resampled), axis=-1)

    means = means_of(np.arange(len(values)))
    widest = int(np.abs(means).argmax())
    between = [groups[index] for index in list(by_pair)[widest][:: 1 if means[widest] >= 0 else -1]]
    metric = estimate(abs(means[widest]), n, largest, len(values), between=between)
    if metric.resamples is None:
        return metric
    width = float(np.quantile(errors, 0.95) * np.sqrt(len(values) / (len(values) - 1)))
    drawn = metric.resamples.values
    spread = metric.value + (drawn - drawn.mean()) * max(1, width / (1.96 * drawn.std() or np.inf))
    ci = max(0.0, metric.value - width), min(most, metric.value + width)
    return replace(metric, ci=ci, resamples=replace(metric.resamples, values=spread))
