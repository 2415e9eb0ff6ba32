"""The fine-tuning stage: its checks, its budget, and the training itself."""

from dataclasses import dataclass, replace
from typing import Any

from whatchanged.config import TrainConfig
from whatchanged.data.corpora import Corpus
from whatchanged.models.classifier import Classifier, attach_classifier
from whatchanged.models.fingerprint import fingerprint
from whatchanged.models.language_model import LanguageModel
from whatchanged.training.classification import Classification
from whatchanged.training.corpus_data import CorpusDataModule
from whatchanged.training.fitting import Setting, fit_stage, stage_ingredients
from whatchanged.training.module import Progress
from whatchanged.training.trainer import check_stage


@dataclass(frozen=True)
class FinetuningStage:
    model: LanguageModel
    corpus: Corpus
    config: TrainConfig

    @classmethod
    def prepare(cls, model: LanguageModel, corpus: Corpus, config: TrainConfig) -> "FinetuningStage":
        check_stage(config.finetune, config.trainer, model)
        corpus.require_both_classes("train")
        length = min(config.finetune.max_length, model.max_length)
        config = replace(config, finetune=replace(config.finetune, max_length=length))
        return cls(model, corpus, config)

    @property
    def passes(self) -> float:
        budget = self.config.finetune
        return budget.steps * budget.batch_size / sum(self.corpus.counts("train"))

    def notes(self) -> list[str]:
        budget = self.config.finetune
        return [
            f"Fine-tuning: {budget.steps:,} steps of {budget.batch_size} texts, cut to {budget.max_length} tokens. "
            f"That is {self.passes:,.1%} of the train split."
        ]

    def ingredients(self) -> dict[str, Any]:
        """All that decides the result, but for the weights that it starts from."""
        config = self.config
        return stage_ingredients(config.finetune, config.trainer, config.seed) | {
            "corpus": self.corpus.identity,
            "validation_rows": self.corpus.counts("validation"),
        }

    def run(self, setting: Setting) -> tuple[Classifier, dict[str, Any], Progress]:
        """Train a classifier that shares the model's encoder, which leaves that under the model's own head."""
        config, budget = self.config, self.config.finetune
        classifier = attach_classifier(self.model, budget.max_length, config.seed)
        module = Classification(classifier, self.corpus, budget, config.seed, setting.steps_before)
        data = CorpusDataModule(classifier, self.corpus, budget, config.seed)
        ingredients = self.ingredients() | {"model": fingerprint(self.model.model, self.model.tokenizer)}
        progress = fit_stage(module, data, config.trainer, setting, ingredients, "Fine-tuning")
        record = {
            "steps": budget.steps,
            "tokens": progress.tokens,
            "passes": self.passes,
            "class_weights": module.class_weights.tolist(),
            "validation": progress.validation,
            "corpus": self.corpus.record(),
        }
        return classifier, record, progress
