"""The downstream task: a corpus, and the benchmarks that a classifier of it is scored on."""

from dataclasses import dataclass
from pathlib import Path

from whatchanged.benchmarks.classifier.metrics import Scorer
from whatchanged.benchmarks.classifier.toxicity import toxicity
from whatchanged.benchmarks.suite import bind
from whatchanged.config import EvaluateConfig
from whatchanged.data.corpora import Corpus, load_corpus
from whatchanged.models.classifier import Classifier
from whatchanged.models.predictor import Predictor
from whatchanged.results import Result, write_measurement


@dataclass(frozen=True)
class Task:
    corpus: Corpus
    scorers: list[Scorer]

    def notes(self) -> list[str]:
        return [*filter(None, [self.corpus.origin.note]), self.corpus.summary(), *self.corpus.notes]

    def score(self, classifier: Classifier, folder: Path) -> list[Result]:
        predict, results = Predictor(classifier), []
        for scorer in self.scorers:
            results.append(scorer(predict))
            write_measurement(folder, results[-1])
        return results


def make_task(config: EvaluateConfig) -> Task | None:
    if config.corpus.name == "none":
        return None
    corpus = load_corpus(config.corpus, config.paths, config.split, config.data)
    fairness = [bind(plugin, corpus=corpus, data=config.data)() for plugin in config.fairness.values()]
    return Task(corpus, [toxicity(corpus), *fairness])
