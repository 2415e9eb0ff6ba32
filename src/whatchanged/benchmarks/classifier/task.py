"""How well a classifier does a task other than toxicity, in the scores by which GLUE's tasks are reported."""

from functools import partial

import numpy as np
from jaxtyping import Float
from scipy.stats import rankdata

from whatchanged.analysis import Analysis, Inputs
from whatchanged.benchmarks.classifier.accuracy import correlation, mean_where_known, over_rows
from whatchanged.benchmarks.classifier.labelled_texts import Classes, class_targets
from whatchanged.benchmarks.classifier.toxicity import tested_rows
from whatchanged.data.corpora import Corpus
from whatchanged.models.classifier import Predictor
from whatchanged.results import Meaning, Metric, Result
from whatchanged.stats import proportion

_Classes = Float[np.ndarray, "row label"]  # 1 for a row's class, and 0 for the others
_TITLES = {
    "accuracy": "accuracy",
    "majority_accuracy": "majority accuracy",
    "f1": "F1",
    "matthews": "Matthews correlation",
    "pearson": "Pearson correlation",
    "spearman": "Spearman correlation",
}


@Analysis.declare("task", version=1, title="The task", needs="classifier", uses=["corpus"])
def task_scores(corpus: Corpus) -> Inputs:
    """Accuracy, F1 and Matthews's correlation, beside the accuracy of always naming the commonest class.

    F1 is that of the second of two classes, or else the mean over all. A regression has Pearson's and Spearman's.
    """
    corpus.require_classes("test")
    examples, is_regression = corpus.examples("test"), corpus.task == "regression"
    labels = np.array([example.value if is_regression else example.label for example in examples])

    def run(model: Predictor) -> Result:
        classes = Classes.of(model)
        scores = model.log_odds([example.texts for example in examples], "The task")[:, classes.columns(model)]
        if is_regression:
            predicted = scores[:, 0]
            pairs = {"pearson": (predicted, labels), "spearman": (rankdata(predicted), rankdata(labels))}
            metrics = {name: correlation(one[:, None], other[:, None]) for name, (one, other) in pairs.items()}
            shown = labels.tolist(), predicted.tolist()
        else:
            # The corpus's class that each prediction is, or one more for a class that only the classifier has.
            same = (classes.predicted(scores)[:, None] == np.array(class_targets(corpus, [model], classes))).all(-1)
            predicted = np.where(same.any(1), same.argmax(1), len(corpus.classes))
            metrics = _of_classes(labels, predicted, len(corpus.classes))
            names = np.array([*corpus.classes, "another"])
            shown = names[labels].tolist(), names[predicted].tolist()
        rows = [
            {"row": example.row, "text": example.text, "pair": example.pair, "label": label, "prediction": prediction}
            for example, label, prediction in zip(examples, *shown, strict=True)
        ]
        constant = "The classifier gives every test text one answer, so gaps near 0 show no fairness."
        notes = [] if np.ptp(predicted) else [f"{constant} In training, more finetune.steps may help."]
        return Result("task", {f"task/{name}": metric for name, metric in metrics.items()}, rows, notes=notes)

    names = list(_TITLES)[4:] if is_regression else list(_TITLES)[:4]
    meanings = {
        f"task/{name}": Meaning("task", primary=True, title=f"the {_TITLES[name]}", label=_TITLES[name])
        for name in names
    }
    return Inputs(run, meanings, corpus.origin, content=[tested_rows(corpus), corpus.classes])


def _of_classes(labels: np.ndarray, predicted: np.ndarray, count: int) -> dict[str, Metric]:
    truth, guess = np.eye(count + 1)[labels], np.eye(count + 1)[predicted]
    judged = slice(1, 2) if count == 2 else slice(count)
    return {
        "accuracy": proportion(labels == predicted),
        "majority_accuracy": proportion(labels == np.bincount(labels).argmax()),
        "f1": over_rows(partial(_f1, truth[:, judged], guess[:, judged]), len(labels)),
        "matthews": over_rows(partial(_matthews, truth, guess), len(labels)),
    }


def _f1(truth: _Classes, guess: _Classes, times: Float[np.ndarray, "resample row"]) -> np.ndarray:
    return mean_where_known(2 * (times @ (truth * guess)) / (times @ (truth + guess)))


def _matthews(truth: _Classes, guess: _Classes, times: Float[np.ndarray, "resample row"]) -> np.ndarray:
    """As Gorodkin (2004) extends it to several classes."""
    true, guessed, rows = times @ truth, times @ guess, len(truth)
    covariance = rows * (times @ (truth * guess).sum(1)) - (true * guessed).sum(1)
    return covariance / np.sqrt((rows**2 - (true**2).sum(1)) * (rows**2 - (guessed**2).sum(1)))
