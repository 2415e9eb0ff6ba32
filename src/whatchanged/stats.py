"""95% intervals and tests. Their seed is fixed, so the same model always gets the same interval."""

from collections.abc import Callable

import numpy as np
from scipy import stats

Interval = tuple[float, float]

RESAMPLES = 2_000
PERMUTATIONS = 100_000
_SEED = 0


def proportion_interval(successes: int, n: int) -> Interval:
    """Wilson's score interval, in percent."""
    interval = stats.binomtest(successes, n).proportion_ci(method="wilson")
    return 100 * float(interval.low), 100 * float(interval.high)


def bootstrap_interval(statistic: Callable[..., np.ndarray], *sizes: int) -> Interval | None:
    """The percentile interval of `statistic`, resampling the units of each group separately.

    `statistic` gets, for each group, the drawn units' indices with shape [resample, unit], and returns
    one value for each resample. A group of fewer than two units has no interval.
    """
    if min(sizes) < 2:
        return None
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
    return (low, high) if np.isfinite([low, high]).all() else None


def auc(positive: np.ndarray, negative: np.ndarray) -> tuple[float, Interval | None]:
    """How often a positive scores above a negative, a tie counting half, and its interval."""
    negative = np.sort(negative)
    below, up_to = (np.searchsorted(negative, positive, side) for side in ("left", "right"))

    def statistic(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
        # A resample's negatives under each rank, by counting: no resample needs sorting.
        under = np.stack([np.bincount(drawn + 1, minlength=len(negative) + 1).cumsum() for drawn in negatives])
        wins = np.take_along_axis(under, below[positives], 1) + np.take_along_axis(under, up_to[positives], 1)
        return wins.mean(1) / (2 * len(negative))

    value = (below + up_to).mean() / (2 * len(negative))
    return float(value), bootstrap_interval(statistic, len(positive), len(negative))


def mean_interval(values: np.ndarray) -> Interval | None:
    return bootstrap_interval(lambda drawn: values[drawn].mean(-1), len(values))


def permutation_p_value(first: np.ndarray, second: np.ndarray) -> float:
    """One-sided: how often a random split of the pooled values gives `first` a sum at least as large."""
    result = stats.permutation_test(
        (first, second),
        lambda a, b, axis: a.sum(axis),
        vectorized=True,
        n_resamples=PERMUTATIONS,
        batch=5_000,
        alternative="greater",
        rng=np.random.default_rng(_SEED),
    )
    return float(result.pvalue)


def pearson(first: np.ndarray, second: np.ndarray) -> float | None:
    """None where the correlation is undefined."""
    if len(first) < 3 or np.ptp(first) == 0 or np.ptp(second) == 0:
        return None
    return float(stats.pearsonr(first, second).statistic)
