"""What the classifier's benchmarks share. Their figures are fractions, not percentages."""

from dataclasses import replace
from typing import Any

import numpy as np

from whatchanged.axes import Axis
from whatchanged.data.corpora import Corpus
from whatchanged.models.predictor import THRESHOLD
from whatchanged.results import Meaning, Metric
from whatchanged.stats import auc, proportion_interval


def tested_rows(corpus: Corpus) -> list[Any]:
    """All that decides the rows of the corpus's test split, and their groups."""
    return [corpus.identity, corpus.counts("test"), corpus.groups]


def group_meaning(group: str, axis: Axis) -> Meaning:
    """Of an accuracy or an AUC on one group's texts. The report's tables show those of the run's axis."""
    if axis.covers(group):
        return Meaning("task", axis.name, primary=True)
    return Meaning("task", detail=True)


def auc_metric(toxic: np.ndarray, other: np.ndarray) -> Metric:
    return replace(with_width(auc(toxic, other), min(len(toxic), len(other))), details={"toxic": len(toxic)})


def with_width(metric: Metric, n: int, least: float = 0) -> Metric:
    """If all rows agree, so do all resamples. Wilson's bound then says how many rows might yet differ."""
    if metric.ci is None or metric.ci[0] < metric.ci[1]:
        return metric
    unseen = proportion_interval(0, n)[1] / 100
    return replace(metric, ci=(max(least, metric.ci[0] - unseen), min(1, metric.ci[1] + unseen)))


def prediction(probability: float, prefix: str = "") -> dict[str, Any]:
    """Its columns in an item's row."""
    return {f"{prefix}probability": float(probability), f"{prefix}prediction": int(probability >= THRESHOLD)}
