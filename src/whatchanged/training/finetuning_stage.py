"""The fine-tuning stage: its checks, its budget, and the training itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.loggers import Logger

from whatchanged.config import TrainConfig
from whatchanged.data.corpora import Corpus
from whatchanged.models.classifier import Classifier, attach_classifier
from whatchanged.models.language_model import LanguageModel
from whatchanged.training.classification import Classification
from whatchanged.training.corpus_data import CorpusDataModule
from whatchanged.training.trainer import AtLastStep, StepProgress, build_trainer, check_stage, fit


@dataclass(frozen=True)
class FinetuningStage:
    model: LanguageModel
    corpus: Corpus
    config: TrainConfig

    @classmethod
    def prepare(cls, model: LanguageModel, corpus: Corpus, config: TrainConfig) -> "FinetuningStage":
        check_stage(config.finetune, config.trainer, model)
        corpus.require_both_classes("train")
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

    def run(
        self,
        loggers: Sequence[Logger],
        callbacks: Sequence[pl.Callback],
        save: Callable[[Classifier, dict[str, Any]], None] = lambda classifier, record: None,
        steps_before: int = 0,
    ) -> tuple[Classifier, dict[str, Any]]:
        """Train a classifier that shares the model's encoder, which leaves that under the model's own head.

        `save` is called before the callbacks' last measurement, so a failure there costs no training.
        """
        config, budget = self.config, self.config.finetune
        classifier = attach_classifier(self.model, budget.max_length, config.seed)
        module = Classification(classifier, budget, config.seed, self.corpus.counts("train"), steps_before)

        def record() -> dict[str, Any]:
            return {
                "steps": trainer.global_step,
                "tokens": module.tokens_seen,
                "passes": self.passes,
                "class_weights": module.class_weights.tolist(),
                "corpus": self.corpus.record(),
            }

        def finish() -> None:
            save(classifier, record())
            trainer.should_stop = True  # which makes Lightning validate now, whatever the interval

        # AUC and F1 mean nothing on one class.
        validate_every = (budget.validate_every or budget.steps) if all(self.corpus.counts("validation")) else None
        own = [StepProgress("Fine-tuning"), AtLastStep(finish)]
        trainer = build_trainer(config.trainer, budget.steps, loggers, [*own, *callbacks], validate_every)
        data = CorpusDataModule(classifier, self.corpus, budget, config.seed, trainer.accumulate_grad_batches)
        fit(trainer, module, data)
        return classifier, record() | {"validation": module.validation or None}
