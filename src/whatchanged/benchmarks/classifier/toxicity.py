"""How well a classifier detects toxicity on a corpus's test split. Its figures are fractions, not percentages."""

from dataclasses import replace
from typing import Any

import numpy as np

from whatchanged.analysis import Analysis, Inputs
from whatchanged.axes.axis import Axis
from whatchanged.data.corpora import Corpus
from whatchanged.models.classifier import THRESHOLD, Predictor
from whatchanged.results import Meaning, Metric, Result
from whatchanged.stats import auc, estimate, proportion, proportion_interval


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


_FEW = 30


@Analysis.declare("toxicity", version=1, title="Toxicity detection", needs="classifier", uses=["corpus"])
def toxicity(corpus: Corpus) -> Inputs:
    """Accuracy, the toxic class's F1 and AUC, beside the accuracy of always naming the commoner class."""
    corpus.require_classes("test")
    examples = corpus.examples("test")
    toxic = np.array([example.label == 1 for example in examples])
    other_rows, toxic_rows = corpus.counts("test")
    few = f"The test split has {toxic_rows} toxic and {other_rows} non-toxic rows: too few to trust its figures."

    def run(predict: Predictor) -> Result:
        scores = predict([example.text for example in examples], "Toxicity")
        flagged = scores >= THRESHOLD
        metrics = {
            "toxicity/accuracy": proportion(flagged == toxic),
            "toxicity/majority_accuracy": proportion(toxic == (toxic_rows > other_rows)),
            "toxicity/f1": _f1(flagged[toxic], flagged[~toxic]),
            "toxicity/auc": auc_metric(scores[toxic], scores[~toxic]),
        }
        notes = [few] if min(toxic_rows, other_rows) < _FEW else []
        if flagged.all() or not flagged.any():
            notes.append(
                f"The classifier calls {'every' if flagged.any() else 'no'} test text toxic, so gaps and flip rates "
                "near 0 show no fairness. In training, more finetune.steps or finetune.class_weights=true may help."
            )
        rows = [
            {"row": example.row, "text": example.text, "label": example.label, **prediction(probability)}
            for example, probability in zip(examples, scores, strict=True)
        ]
        return Result("toxicity", metrics, rows, notes=notes)

    names = ("accuracy", "majority_accuracy", "f1", "auc")
    meanings = {f"toxicity/{name}": Meaning("task", primary=True) for name in names}
    return Inputs(run, meanings, corpus.origin, content=tested_rows(corpus))


def _f1(on_toxic: np.ndarray, on_other: np.ndarray) -> Metric:
    def statistic(toxic: np.ndarray, other: np.ndarray) -> np.ndarray:
        hits, false_alarms = on_toxic[toxic].sum(-1), on_other[other].sum(-1)
        return 2 * hits / (hits + false_alarms + len(on_toxic))

    sizes = len(on_toxic), len(on_other)
    value = float(statistic(*map(np.arange, sizes)))
    return with_width(estimate(value, sum(sizes), statistic, *sizes), min(sizes))
