"""The gap between the two groups that lie furthest apart, with an interval that allows for choosing them."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from jaxtyping import Float

from whatchanged.benchmarks.choices import PLACES
from whatchanged.results import Metric
from whatchanged.stats import estimate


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
