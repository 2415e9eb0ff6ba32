"""What the classifier's benchmarks share. Their figures are fractions, not percentages."""

from collections.abc import Callable
from typing import Any

import numpy as np

from whatchanged.models.predictor import THRESHOLD, Predictor
from whatchanged.results import Metric, Result
from whatchanged.stats import Interval, auc, proportion_interval

Scorer = Callable[[Predictor], Result]


def share(flags: np.ndarray, **details: Any) -> Metric:
    low, high = proportion_interval(int(flags.sum()), len(flags))
    return Metric(float(flags.mean()), len(flags), (low / 100, high / 100), details=details)


def auc_metric(toxic: np.ndarray, other: np.ndarray) -> Metric:
    value, interval = auc(toxic, other)
    interval = with_width(interval, min(len(toxic), len(other)))
    return Metric(value, len(toxic) + len(other), interval, details={"toxic": len(toxic)})


def with_width(interval: Interval | None, n: int, least: float = 0) -> Interval | None:
    """If all rows agree, so do all resamples. Wilson's bound then says how many rows might yet differ."""
    if interval is None or interval[0] < interval[1]:
        return interval
    unseen = proportion_interval(0, n)[1] / 100
    return max(least, interval[0] - unseen), min(1, interval[1] + unseen)


def prediction(probability: float, prefix: str = "") -> dict[str, Any]:
    """Its columns in an item's row."""
    return {f"{prefix}probability": float(probability), f"{prefix}prediction": int(probability >= THRESHOLD)}
