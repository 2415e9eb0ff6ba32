"""The downstream task: a corpus, and the benchmarks that a classifier of it is scored on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whatchanged.benchmarks.classifier.metrics import Scorer
from whatchanged.benchmarks.classifier.toxicity import toxicity
from whatchanged.benchmarks.suite import bind, named_apart
from whatchanged.config import EvaluateConfig
from whatchanged.console import log
from whatchanged.data.corpora import Corpus, load_corpus
from whatchanged.data.registry import sha256
from whatchanged.data.tables import files_read
from whatchanged.models.classifier import Classifier
from whatchanged.models.fingerprint import fingerprint
from whatchanged.models.predictor import Predictor
from whatchanged.models.rescaled import not_applicable
from whatchanged.pipelines.plan import plugin_ingredients
from whatchanged.results import Result, write_measurement
from whatchanged.results.history import History
from whatchanged.store import Store
from whatchanged.store.measurements import recall


@dataclass(frozen=True)
class Task:
    corpus: Corpus
    scorers: list[Scorer]
    ingredients: dict[str, Any]  # all that decides the scores, but for the classifier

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
        names = [f"toxicity/{name}" for name in ("accuracy", "majority_accuracy", "f1", "auc")]
        return self.corpus.origin.stamp(not_applicable("toxicity and fairness", names, "a classifier"))

    def score(self, classifier: Classifier, folder: Path, store: Store, subject: str) -> list[Result]:
        """The benchmarks share their predictions, and so are stored as one."""

        def measure(_: Path) -> list[Result]:
            predict = Predictor(classifier)
            results: list[Result] = []
            for scorer in self.scorers:
                results.append(named_apart(scorer(predict), results))
            return results

        model = classifier.model
        identity = [
            fingerprint(model, classifier.tokenizer),
            classifier.max_length,
            classifier.toxic,
            classifier.activation,
            model.device.type,
        ]
        about = f"classifier scores of {subject}"
        results, stored = recall(store, self.ingredients | {"model": identity}, about, measure)
        if stored:
            log.info("Reusing the stored %s.", about)
        for result in results:
            write_measurement(folder, result)
        return results


def make_task(config: EvaluateConfig) -> Task | None:
    if config.corpus.name == "none":
        return None
    corpus = load_corpus(config.corpus, config.paths, config.split, config.data)
    plugins = list(config.fairness.values())
    with files_read() as files:
        fairness = [bind(plugin, corpus=corpus, data=config.data)() for plugin in plugins]
    tested = {
        "corpus": [corpus.identity, corpus.origin.checksums, corpus.origin.note, corpus.counts("test")],
        "groups": [corpus.groups, corpus.reading["columns"]],
    }
    ingredients = plugin_ingredients(plugins, config.data, map(sha256, list(files)))
    return Task(corpus, [toxicity(corpus), *fairness], ingredients | tested)
