"""The metrics' resamples as named arrays, which is how they are stored."""

from collections.abc import Mapping
from dataclasses import fields, replace

import numpy as np

from whatchanged.results.records import Metric, Resamples


def pack_resamples(metrics: Mapping[str, Metric]) -> dict[str, np.ndarray]:
    return {
        f"{name}/{part}": array
        for name, metric in metrics.items()
        if metric.resamples is not None
        for part, array in vars(metric.resamples).items()
        if array is not None
    }


def with_resamples(metrics: Mapping[str, Metric], packed: Mapping[str, np.ndarray]) -> dict[str, Metric]:
    def attached(name: str, metric: Metric) -> Metric:
        parts = {part.name: packed[key] for part in fields(Resamples) if (key := f"{name}/{part.name}") in packed}
        return replace(metric, resamples=Resamples(**parts)) if parts else metric

    return {name: attached(name, metric) for name, metric in metrics.items()}
