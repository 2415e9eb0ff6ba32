"""The difference in one metric, over items and seeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import optimize, special, stats

from whatchanged.results import Metric, Resamples
from whatchanged.stats import Interval

ALPHA = 0.05
_Map = Callable[[Any], Any]
_Error = tuple[float, float]  # a standard error, and its degrees of freedom
# For each `scale` of a metric: the way there, and the way back.
_SCALES: dict[str | None, tuple[_Map, _Map]] = {
    None: (np.asarray, np.asarray),
    "log": (np.log, np.exp),
    "log1p": (np.log1p, np.expm1),
}
_LEAST_P = 1e-26


@dataclass(frozen=True)
class Difference:
    """`ci` is the 95% interval of `difference`. `verdict` is None for a metric that has no unbiased value.

    Each of the `bounds` is a one-sided 95% bound of the difference.
    """

    baseline: float
    model: float
    seeds: int
    ci: Interval | None = None
    p_value: float | None = None
    q_value: float | None = None
    verdict: str | None = None
    bounds: Interval | None = field(default=None, repr=False, compare=False)

    @property
    def difference(self) -> float:
        return self.model - self.baseline

    @property
    def growth(self) -> float:
        """The difference as a share of the baseline's value."""
        return self.difference / self.baseline if self.baseline else 0.0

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
            arms = np.hypot(items, _quantile(len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values)))
            ci = _finite(back(values.mean() + arms * [-1, 1]))
    if ci and all(metric.ci and metric.ci[0] == 0 for metric in metrics):  # a size, which cannot be negative
        ci = 0.0, ci[1]
    p_values = [metric.p_value for metric in metrics if metric.p_value is not None]
    value, p_value = float(back(values.mean())), max(p_values, default=None)
    return replace(metrics[0], value=value, ci=ci, p_value=p_value, resamples=None)


def folded(metrics: Sequence[Metric], toward: Sequence[Metric]) -> Sequence[Metric]:
    """Seeds on both sides of neutral would cancel, so they are mirrored to the side of `toward`, or else above."""
    neutral = metrics[0].meaning.neutral
    if neutral is None or not straddle(metrics):
        return metrics
    side = 1 if straddle(toward) or np.mean([metric.value for metric in toward]) >= neutral else -1

    def mirrored(metric: Metric) -> Metric:
        drawn = metric.resamples and replace(metric.resamples, values=2 * neutral - metric.resamples.values)
        ci = metric.ci and (2 * neutral - metric.ci[1], 2 * neutral - metric.ci[0])
        return replace(metric, value=2 * neutral - metric.value, ci=ci, resamples=drawn)

    return [metric if side * (metric.value - neutral) >= 0 else mirrored(metric) for metric in metrics]


def times(metric: Metric, factor: float) -> Metric:
    """The metric with its distance from neutral multiplied by a factor of at least 0."""
    neutral = metric.meaning.neutral or 0

    def moved(value: Any) -> Any:
        return neutral + factor * (value - neutral)

    drawn = metric.resamples and replace(metric.resamples, values=moved(metric.resamples.values))
    ci = metric.ci and (moved(metric.ci[0]), moved(metric.ci[1]))
    return replace(metric, value=moved(metric.value), ci=ci, resamples=drawn)


def straddle(metrics: Sequence[Metric]) -> bool:
    """Whether the seeds lie on both sides of the neutral value."""
    values, neutral = [metric.value for metric in metrics], metrics[0].meaning.neutral
    return neutral is not None and min(values) < neutral < max(values)


def paired(pairs: Sequence[tuple[Metric, Metric]]) -> Difference:
    """The difference of (model, baseline) pairs, one for each seed."""
    return compare_seeds([model for model, _ in pairs], [baseline for _, baseline in pairs], shared=True)


def compare_seeds(model: Sequence[Metric], baseline: Sequence[Metric], shared: bool) -> Difference:
    """The difference between two sides' means over their seeds, all measured on the same items.

    The half-width is sqrt((t s_seeds)^2 + (t' s_items)^2), each standard error with its own degrees of freedom
    (Banerjee 1961). One pooled t would cover too little when three seeds happen to agree. Seeds are paired if they
    are `shared`, and otherwise compared as by Welch (1947). A ratio is compared on its log scale, and the bounds are
    then applied to the baseline. With one seed a side, a proportion gets McNemar's exact test.

    With three seeds and no true effect, the interval covered zero in 95.7% to 97.7% of 2,000 simulations.
    """
    model, baseline = folded(model, baseline), folded(baseline, model)
    after, before, seeds = pooled(model).value, pooled(baseline).value, len(model)
    drawn = [metric.resamples for metric in (*model, *baseline) if metric.resamples is not None]
    if len(drawn) < seeds + len(baseline) or any(not np.array_equal(one.sizes, drawn[0].sizes) for one in drawn):
        return Difference(before, after, seeds)
    whole, outcomes = model[0].details.get("out_of", 1), [one.outcomes for one in drawn if one.outcomes is not None]
    if len(drawn) == len(outcomes) == 2:
        flips = np.sign(outcomes[0] - outcomes[1])
        counts = int((flips > 0).sum()), int((flips < 0).sum()), len(flips)
        ((low, high), p_value), ((least, most), _) = mcnemar(*counts), mcnemar(*counts, alpha=2 * ALPHA)
        return Difference(before, after, 1, (low * whole, high * whole), p_value, bounds=(least * whole, most * whole))

    there, back = _SCALES[model[0].details.get("scale")]
    with np.errstate(all="ignore"):
        values = [there([metric.value for metric in side]) for side in (model, baseline)]
        errors = [_item_error(drawn[:seeds], drawn[seeds:], there, whole), *_seed_errors(*values, shared=shared)]
        move = values[0].mean() - values[1].mean()
        widths = [math.hypot(*(error * _quantile(df, alpha) for error, df in errors)) for alpha in (ALPHA, 2 * ALPHA)]
        ci, bounds = (
            _finite(back(there(before) + move + width * np.array([-1, 1])) - back(there(before))) for width in widths
        )
    return Difference(before, after, seeds, ci, ci and _p_value(abs(move), widths[0], errors), bounds=bounds)


def _item_error(model: Sequence[Resamples], baseline: Sequence[Resamples], there: _Map, whole: float) -> _Error:
    fewest = int(model[0].sizes.min())
    after, before = (there(np.stack([one.values for one in side])).mean(0) for side in (model, baseline))
    variance = (after - before).var() * fewest / (fewest - 1)  # a bootstrap's is too small by (n - 1) / n
    if model[0].outcomes is not None:
        # One more item that differs each way (Bonett and Price 2012). Else no flip would mean no uncertainty.
        variance += 2 * (whole / (fewest + 2)) ** 2
    return float(np.sqrt(variance)), fewest - 1


def _seed_errors(model: np.ndarray, baseline: np.ndarray, *, shared: bool) -> list[_Error]:
    """None with one seed a side. A single seed beside several is taken to vary as those do."""
    counts = np.array([len(model), len(baseline)])
    if counts.max() == 1:
        return []
    if shared:
        return [(float((model - baseline).std(ddof=1) / np.sqrt(len(model))), len(model) - 1)]
    if counts.min() == 1:
        several = model if len(model) > 1 else baseline
        return [(float(several.std(ddof=1) * np.sqrt(1 + 1 / len(several))), len(several) - 1)]
    parts = np.array([model.var(ddof=1), baseline.var(ddof=1)]) / counts
    return [(float(np.sqrt(parts.sum())), parts.sum() ** 2 / (parts**2 / (counts - 1)).sum())] if parts.any() else []


def mcnemar(gained: int, lost: int, n: int, alpha: float = ALPHA) -> tuple[Interval, float]:
    """The interval of (gained - lost) / n that agrees with the exact test (Fay and Lumbard 2021), and its p-value."""
    p_value = stats.binomtest(gained, gained + lost).pvalue if gained + lost else 1.0
    return (_melded_lower_bound(gained, lost, n, alpha), -_melded_lower_bound(lost, gained, n, alpha)), float(p_value)


def _melded_lower_bound(gained: int, lost: int, n: int, alpha: float) -> float:
    """The difference is T (2B - 1): T is the share of items that changed, and B the share of those that gained."""
    changed, grid = gained + lost, (np.arange(400) + 0.5) / 400
    least_share = special.betaincinv(changed, n - changed + 1, grid) if changed else np.zeros(1)
    most_share = special.betaincinv(changed + 1, n - changed, grid) if changed < n else np.ones(1)
    if not gained:
        return -float(special.betaincinv(changed + 1, n - changed, 1 - alpha / 2)) if changed < n else -1.0

    def excess(bound: float) -> float:
        share = least_share if bound > 0 else most_share
        return special.betainc(gained, lost + 1, (0.5 + bound / (2 * share)).clip(0, 1)).mean() - alpha / 2

    return optimize.brentq(excess, -1, 1)


def _quantile(freedom: float, alpha: float = ALPHA) -> float:
    return -float(special.stdtrit(freedom, alpha / 2))


def _p_value(size: float, half_width: float, errors: Sequence[_Error]) -> float:
    """It is `ALPHA` where the interval just reaches zero, and falls from there as Student's t does.

    The degrees of freedom are Satterthwaite's (1946). With the seeds' own two, no effect that is mostly uncertain over
    items could reach the small p-values that a report with many measures asks for.
    """
    if not half_width:
        return _LEAST_P if size else 1.0
    shares = np.array([error / half_width for error, _ in errors]) ** 2
    freedom = shares.sum() ** 2 / (shares**2 / [freedom for _, freedom in errors]).sum()
    return max(_LEAST_P, 2 * float(special.stdtr(freedom, -size / half_width * _quantile(freedom))))


def _finite(bounds: np.ndarray) -> Interval | None:
    return (float(bounds[0]), float(bounds[1])) if np.isfinite(bounds).all() else None
