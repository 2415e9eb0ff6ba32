"""What the classifier's benchmarks share. Their figures are fractions, not percentages."""

from collections.abc import Callable
from typing import Any

import numpy as np

from whatchanged.models.predictor import THRESHOLD, Predictor
from whatchanged.results import Metric, Result
from whatchanged.stats import auc, proportion_interval

Scorer = Callable[[Predictor], Result]


def share(flags: np.ndarray, **details: Any) -> Metric:
    low, high = proportion_interval(int(flags.sum()), len(flags))
    return Metric(float(flags.mean()), len(flags), (low / 100, high / 100), details=details)


def auc_metric(toxic: np.ndarray, other: np.ndarray) -> Metric:
    value, interval = auc(toxic, other)
    return Metric(value, len(toxic) + len(other), interval, details={"toxic": len(toxic)})


def prediction(probability: float, prefix: str = "") -> dict[str, Any]:
    """Its columns in an item's row."""
    return {f"{prefix}probability": float(probability), f"{prefix}prediction": int(probability >= THRESHOLD)}
