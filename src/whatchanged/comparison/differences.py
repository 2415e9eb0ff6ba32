"""The paired difference of one metric, over items and seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize, special, stats

from whatchanged.results import Metric
from whatchanged.stats import Interval

ALPHA = 0.05
_Map = Callable[[Any], Any]
# For each `scale` of a metric: the way there, and the way back.
_SCALES: dict[str | None, tuple[_Map, _Map]] = {
    None: (np.asarray, np.asarray),
    "log": (np.log, np.exp),
    "log1p": (np.log1p, np.expm1),
}
_LEAST_LOG_P = -60.0


@dataclass(frozen=True)
class Difference:
    """`ci` is the 95% interval of `difference`. `verdict` is None for a metric that has no unbiased value."""

    baseline: float
    model: float
    seeds: int
    ci: Interval | None = None
    p_value: float | None = None
    q_value: float | None = None
    verdict: str | None = None

    @property
    def difference(self) -> float:
        return self.model - self.baseline

    @property
    def clear(self) -> bool:
        """Whether it survives false-discovery control."""
        return self.q_value is not None and self.q_value < ALPHA


def pooled(metrics: Sequence[Metric]) -> Metric:
    """The mean over seeds, on the metric's scale. Each arm of the interval adds the seeds' t interval in quadrature."""
    if len(metrics) == 1:
        return metrics[0]
    there, back = _SCALES[metrics[0].details.get("scale")]
    with np.errstate(all="ignore"):
        values, ci = there([metric.value for metric in metrics]), None
        if all(metric.ci for metric in metrics):
            items = (there([metric.ci for metric in metrics]) - values[:, None]).mean(0)
            arms = np.hypot(items, _quantile(len(values) - 1, ALPHA) * stats.sem(values))
            ci = _finite(back(values.mean() + arms * [-1, 1]))
    p_values = [metric.p_value for metric in metrics if metric.p_value is not None]
    value, p_value = float(back(values.mean())), max(p_values, default=None)
    return replace(metrics[0], value=value, ci=ci, p_value=p_value, resamples=None)


def paired(pairs: Sequence[tuple[Metric, Metric]]) -> Difference:
    """The difference of (model, baseline) pairs, one for each seed, all measured on the same items.

    The half-width is sqrt((t s_seeds)^2 + (t' s_items)^2), each standard error with its own degrees of freedom
    (Banerjee 1961). One pooled t would cover too little when three seeds happen to agree. A ratio is compared on
    its log scale, and the bounds are then applied to the baseline. One seed's proportion gets McNemar's exact test.
    """
    there, back = _SCALES[pairs[0][0].details.get("scale")]
    model, baseline = (pooled(side).value for side in zip(*pairs, strict=True))
    drawn = [metric.resamples for pair in pairs for metric in pair if metric.resamples is not None]
    if len(drawn) < 2 * len(pairs) or any(not np.array_equal(each.sizes, drawn[0].sizes) for each in drawn):
        return Difference(baseline, model, len(pairs))
    fewest, outcomes = int(drawn[0].sizes.min()), [each.outcomes for each in drawn if each.outcomes is not None]
    if len(pairs) == 1 and outcomes:
        changes = np.sign(outcomes[0] - outcomes[1])
        (low, high), p_value = mcnemar(int((changes > 0).sum()), int((changes < 0).sum()), fewest)
        whole = pairs[0][0].details.get("out_of", 1)
        return Difference(baseline, model, 1, (low * whole, high * whole), p_value)

    with np.errstate(all="ignore"):
        by_seed = np.array([there(one.value) - there(other.value) for one, other in pairs])
        values = there(np.stack([each.values for each in drawn]))
        # A bootstrap's variance is too small by (n - 1) / n.
        variance = (values[::2] - values[1::2]).mean(0).var() * fewest / (fewest - 1)
        if outcomes:  # one more item that differs each way (Bonett and Price 2012): else no flip would mean no doubt
            variance += 2 * (pairs[0][0].details.get("out_of", 1) / (fewest + 2)) ** 2
        errors = [(np.sqrt(variance), fewest - 1)]
        errors += [(stats.sem(by_seed), len(pairs) - 1)] if len(pairs) > 1 else []

        def half_width(alpha: float) -> float:
            return float(np.linalg.norm([error * _quantile(freedom, alpha) for error, freedom in errors]))

        ci = _finite(
            back(there(baseline) + by_seed.mean() + half_width(ALPHA) * np.array([-1, 1])) - back(there(baseline))
        )
    return Difference(baseline, model, len(pairs), ci, ci and _p_value(abs(by_seed.mean()), half_width))


def mcnemar(gained: int, lost: int, n: int) -> tuple[Interval, float]:
    """The interval of (gained - lost) / n that agrees with the exact test (Fay and Lumbard 2021), and its p-value."""
    p_value = stats.binomtest(gained, gained + lost).pvalue if gained + lost else 1.0
    return (_melded_lower_bound(gained, lost, n), -_melded_lower_bound(lost, gained, n)), float(p_value)


def _melded_lower_bound(gained: int, lost: int, n: int) -> float:
    """The difference is T (2B - 1): T is the share of items that changed, and B the share of those that gained."""
    changed, grid = gained + lost, (np.arange(400) + 0.5) / 400
    least_share = special.betaincinv(changed, n - changed + 1, grid) if changed else np.zeros(1)
    most_share = special.betaincinv(changed + 1, n - changed, grid) if changed < n else np.ones(1)
    if not gained:
        return -float(special.betaincinv(changed + 1, n - changed, 1 - ALPHA / 2)) if changed < n else -1.0

    def excess(bound: float) -> float:
        share = least_share if bound > 0 else most_share
        return special.betainc(gained, lost + 1, (0.5 + bound / (2 * share)).clip(0, 1)).mean() - ALPHA / 2

    return optimize.brentq(excess, -1, 1)


def _quantile(freedom: int, alpha: float) -> float:
    return -float(special.stdtrit(freedom, alpha / 2))


def _p_value(size: float, half_width: Callable[[float], float]) -> float:
    """The level at which the interval just reaches zero."""
    if size <= half_width(1 - 1e-9):
        return 1.0
    if size >= half_width(np.exp(_LEAST_LOG_P)):
        return float(np.exp(_LEAST_LOG_P))
    return float(np.exp(optimize.brentq(lambda log_p: half_width(np.exp(log_p)) - size, _LEAST_LOG_P, 0)))


def _finite(bounds: np.ndarray) -> Interval | None:
    return (float(bounds[0]), float(bounds[1])) if np.isfinite(bounds).all() else None
