"""The downstream task: a corpus, and the benchmarks that a classifier of it is scored on."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from whatchanged.analysis import Prepared, prepare
from whatchanged.analysis.suite import run_analyses
from whatchanged.axes.axis import Axis
from whatchanged.benchmarks.classifier.toxicity import toxicity
from whatchanged.config import CorpusConfig, PathsConfig, Plugin, SplitConfig
from whatchanged.data.corpora import Corpus, load_corpus
from whatchanged.models.classifier import Classifier, Predictor
from whatchanged.results import Result
from whatchanged.results.history import History
from whatchanged.store import Store
from whatchanged.workflows.recall import Recall


@dataclass(frozen=True)
class Task:
    """The first of its `analyses` is the detection of toxicity itself, and the others are of fairness."""

    corpus: Corpus
    analyses: list[Prepared]

    @classmethod
    def load(
        cls,
        wanted: CorpusConfig,
        paths: PathsConfig,
        split: SplitConfig,
        fairness: Iterable[Plugin],
        data: str,
        axis: Axis,
    ) -> "Task":
        corpus = load_corpus(wanted, paths, split, data)
        plugins = [Plugin("toxicity", toxicity, {}), *fairness]
        supplied = {"corpus": corpus, "data": data, "axis": axis}
        return cls(corpus, [prepare(plugin.bound, None, plugin.name, **supplied) for plugin in plugins])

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
        return self.analyses[0].describe(self.analyses[0].not_applicable())

    def score(self, classifier: Classifier, name: str, folder: Path, store: Store) -> list[Result]:
        """The analyses share one `Predictor`, so a text is classified once."""
        recall = Recall(store, [classifier.identity(), classifier.model.device.type], name)
        return recall.collect(run_analyses(Predictor.of(classifier), self.analyses, compute=recall), folder)
