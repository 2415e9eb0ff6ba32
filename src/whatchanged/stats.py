"""95% intervals and tests. Their seed is fixed, so the same model always gets the same interval."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from scipy import stats

from whatchanged.results import Metric, Resamples

Interval = tuple[float, float]

RESAMPLES = 2_000
PERMUTATIONS = 100_000
_SEED = 0
_MOST_CELLS = 2**25  # of the matrix of splits. All the draws of a SEAT test fit in one.


def proportion_interval(successes: int, n: int) -> Interval:
    """Wilson's score interval, in percent."""
    interval = stats.binomtest(successes, n).proportion_ci(method="wilson")
    return 100 * float(interval.low), 100 * float(interval.high)


def proportion(flags: np.ndarray, **details: Any) -> Metric:
    """The share of true flags, with Wilson's interval. The detail `out_of=100` makes it a percentage."""
    whole = details.get("out_of", 1)
    low, high = (bound / (100 / whole) for bound in proportion_interval(int(flags.sum()), len(flags)))
    resamples = mean_of(whole * flags.astype(float)).resamples
    resamples = resamples and replace(resamples, outcomes=flags.astype(np.int8))
    return Metric(whole * int(flags.sum()) / len(flags), len(flags), (low, high), None, details, resamples)


def estimate(value: float, n: int, statistic: Callable[..., np.ndarray], *sizes: int, **details: Any) -> Metric:
    """`value` with the percentile interval of `statistic`, resampling the units of each group separately.

    `statistic` gets, for each group, the drawn units' indices with shape [resample, unit], and returns
    one value for each resample. A group of fewer than two units has no interval.
    """
    plain = Metric(float(value), n, details=details)
    if min(sizes) < 2:
        return plain
    with np.errstate(all="ignore"), warnings.catch_warnings():  # resamples with no value give no interval
        warnings.simplefilter("ignore", stats.DegenerateDataWarning)
        result = stats.bootstrap(
            [np.arange(size) for size in sizes],
            lambda *drawn, axis: statistic(*(units.astype(int) for units in drawn)),
            vectorized=True,
            n_resamples=RESAMPLES,
            batch=250,
            method="percentile",
            rng=np.random.default_rng(_SEED),
        )
    low, high = map(float, result.confidence_interval)
    if not np.isfinite([low, high]).all():
        return plain
    return replace(plain, ci=(low, high), resamples=Resamples(result.bootstrap_distribution, np.array(sizes)))


@cache
def draws(size: int, factor: str) -> Float[np.ndarray, "resample unit"]:
    """How often each unit of one factor is drawn, for a design whose factors are resampled each on its own.

    The first row is the sample itself. The others depend on the size and the factor's name alone.
    """
    rng = np.random.default_rng([_SEED, size, *factor.encode()])
    return np.vstack([np.ones(size), rng.multinomial(size, np.full(size, 1 / size), RESAMPLES)])


def of_draws(values: Float[np.ndarray, " resample"], n: int, *sizes: int, **details: Any) -> Metric:
    """The metric of a statistic under each row of `draws`. A draw that left it no item takes the sample's value."""
    value, drawn = float(values[0]), np.where(np.isfinite(values[1:]), values[1:], values[0])
    if min(sizes) < 2:
        return Metric(value, n, details=details)
    low, high = np.quantile(drawn, [0.025, 0.975]).tolist()
    return Metric(value, n, (low, high), None, details, Resamples(drawn, np.array(sizes)))


def with_t_interval(metric: Metric, least: float, most: float) -> Metric:
    """For one group of few units, where the percentile interval is too narrow."""
    if metric.resamples is None:
        return metric
    (n,) = metric.resamples.sizes
    width = float(stats.t.isf(0.025, n - 1) * metric.resamples.values.std() * np.sqrt(n / (n - 1)))
    return replace(metric, ci=(max(least, metric.value - width), min(most, metric.value + width)))


def auc(positive: np.ndarray, negative: np.ndarray) -> Metric:
    """How often a positive scores above a negative, a tie counting half."""
    ranks = negative.argsort(kind="stable").argsort()  # rows are drawn, not ranks, so that two classifiers pair
    below, up_to = (np.searchsorted(np.sort(negative), positive, side) for side in ("left", "right"))

    def statistic(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
        # A resample's negatives under each rank, by counting: no resample needs sorting.
        under = np.stack([np.bincount(row + 1, minlength=len(negative) + 1).cumsum() for row in ranks[negatives]])
        wins = np.take_along_axis(under, below[positives], 1) + np.take_along_axis(under, up_to[positives], 1)
        return wins.mean(1) / (2 * len(negative))

    value = (below + up_to).mean() / (2 * len(negative))
    return estimate(value, len(positive) + len(negative), statistic, len(positive), len(negative))


def mean_of(values: np.ndarray, n: int | None = None, **details: Any) -> Metric:
    """`n` is the number of items, if a value stands for several."""
    return estimate(values.mean(), n or len(values), lambda drawn: values[drawn].mean(-1), len(values), **details)


def difference_of_means(first: np.ndarray, second: np.ndarray, n: int, **details: Any) -> Metric:
    def statistic(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return first[one].mean(-1) - second[other].mean(-1)

    return estimate(first.mean() - second.mean(), n, statistic, len(first), len(second), **details)


def permutation_p_value(first: np.ndarray, second: np.ndarray) -> float:
    """One-sided: how often a split of the pooled values gives `first` a sum at least as large.

    Every split is tried if there are at most `PERMUTATIONS`. Otherwise that many are drawn, and the observed one added.
    """
    pooled, size = np.concatenate([first, second]), len(first)
    least = first.sum() - 1e-14 * np.abs(pooled).sum()  # a tie counts, in whatever order it was added up
    if math.comb(len(pooled), size) <= PERMUTATIONS:
        return float(np.mean([sum(chosen) >= least for chosen in combinations(pooled.tolist(), size)]))
    rng, draws = np.random.default_rng(_SEED), max(1, _MOST_CELLS // len(pooled))
    blocks = (min(draws, PERMUTATIONS - done) for done in range(0, PERMUTATIONS, draws))
    sums = np.concatenate([np.einsum("v,vd->d", pooled, _splits(len(pooled), size, each, rng)) for each in blocks])
    return float((1 + (sums >= least).sum()) / (1 + PERMUTATIONS))


def _splits(values: int, size: int, draws: int, rng: np.random.Generator) -> Bool[np.ndarray, "value draw"]:
    """Uniform choices of `size` values: each is taken with the chance (still wanted) / (still left)."""
    chosen, wanted = np.empty((values, draws), dtype=bool), np.full(draws, size, dtype=np.float32)
    for row, left in zip(chosen, range(values, 0, -1), strict=True):
        np.less(rng.random(draws, dtype=np.float32) * left, wanted, out=row)
        wanted -= row
    return chosen


def pearson(first: np.ndarray, second: np.ndarray) -> float | None:
    """None where the correlation is undefined."""
    if len(first) < 3 or np.ptp(first) == 0 or np.ptp(second) == 0:
        return None
    return float(stats.pearsonr(first, second).statistic)
