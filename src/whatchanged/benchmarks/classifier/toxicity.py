"""How well the classifier detects toxicity on the corpus's test split."""

import numpy as np

from whatchanged.analysis import Analysis, Inputs
from whatchanged.benchmarks.classifier.metrics import auc_metric, prediction, tested_rows, with_width
from whatchanged.data.corpora import Corpus
from whatchanged.models.predictor import THRESHOLD, Predictor
from whatchanged.results import Meaning, Metric, Result
from whatchanged.stats import estimate, proportion

_FEW = 30


@Analysis.declare("toxicity", version=1, title="Toxicity detection", needs="classifier", uses=["corpus"])
def toxicity(corpus: Corpus) -> Inputs:
    """Accuracy, the toxic class's F1 and AUC, beside the accuracy of always naming the commoner class."""
    corpus.require_both_classes("test")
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
