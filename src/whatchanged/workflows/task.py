"""The downstream task: a corpus, and the benchmarks that a classifier of it is scored on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from whatchanged.analysis import prepare
from whatchanged.analysis.contract import declared
from whatchanged.analysis.measuring import measure
from whatchanged.analysis.suite import Suite
from whatchanged.axes.axis import Scope
from whatchanged.benchmarks.classifier.labelled_texts import Classes, class_targets
from whatchanged.benchmarks.classifier.task import task_scores
from whatchanged.benchmarks.classifier.toxicity import toxicity
from whatchanged.config import Plugin
from whatchanged.data.corpora import Corpus
from whatchanged.models.classifier import Classifier, ClassifierOutline, Predictor
from whatchanged.results import Result, Run
from whatchanged.results.history import History
from whatchanged.store import Store


@dataclass(frozen=True)
class Task:
    """The first analysis of its `suite` scores the task itself, and the others are of fairness."""

    corpus: Corpus
    suite: Suite

    @classmethod
    def of(
        cls, corpus: Corpus, classifier: ClassifierOutline, fairness: Iterable[Plugin], data: str, scope: Scope
    ) -> "Task":
        """A fairness benchmark that reads the probability of toxic is left out of any other task."""
        of_toxicity, supplied = corpus.task == "toxicity", {"corpus": corpus, "data": data, **scope.supplied}
        if not of_toxicity:
            class_targets(corpus, [classifier], Classes.of(classifier))  # which refuses a classifier of other classes
        analyses = [prepare(toxicity if of_toxicity else task_scores, None, **supplied)]
        for plugin in fairness:
            if declared(plugin).analysis.needs == "classes":
                analyses.append(prepare(plugin, classifier, **supplied))
            elif of_toxicity:
                analyses.append(prepare(plugin, None, **supplied))
        return cls(corpus, Suite([], analyses, axis=scope.axis.name))

    def notes(self) -> list[str]:
        return [*filter(None, [self.corpus.origin.note]), self.corpus.summary(), *self.corpus.notes]

    def overlap_notes(self, history: History | None) -> list[str]:
        """For a model that has been fine-tuned before. Only its own test split is known to be new to it."""
        if history is None:
            return ["The test split is ours. If the classifier was trained on this corpus, it has seen those texts."]
        before, now = history.training["finetune"]["corpus"], self.corpus.record()
        if before["content"] != now["content"]:
            return [
                f"{self.corpus.name} is not the corpus as the model was tuned on it. If the two share texts, the "
                "test split may have some that it was trained on."
            ]
        if now["shares"]["test"] > round(sum(before["shares"].values()), 12):
            return [
                "split.test is above what the earlier run held out: the test split has texts that it was trained on."
            ]
        return []

    def not_applicable(self) -> Result:
        """The result for a method that gives no classifier."""
        detection = self.suite.analyses[0]
        return detection.describe(detection.not_applicable())

    def score(self, classifier: Classifier, name: str, folder: Path, store: Store) -> Run:
        """The analyses share one `Predictor`, so a text is classified once."""
        return measure(Predictor.of(classifier), self.suite, name, store=store, folder=folder)


def with_task(suite: Suite, task: Task | None) -> Suite:
    """All that a job measures, of its language model and of its classifier."""
    return replace(suite, mediation=suite.mediation + (task.suite.analyses if task else []))


def joined(runs: Sequence[Run]) -> Run:
    """The run of a language model and that of its classifier, as one. The first says which model it is of."""
    first, results = runs[0], [result for run in runs for result in run.results]
    data = {name: checksum for run in runs for name, checksum in run.provenance["data"].items()}
    analyses = {name: each for run in runs if run.experiment for name, each in run.experiment.analyses.items()}
    experiment = first.experiment and replace(first.experiment, analyses=analyses)
    return Run.of(first.run, results, first.provenance | {"data": data}, experiment=experiment)
