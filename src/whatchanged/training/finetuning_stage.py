"""The fine-tuning stage: its checks, its budget, and the training itself."""

from dataclasses import dataclass, replace
from typing import Any

from whatchanged.config import FinetuneConfig
from whatchanged.data.corpora import Corpus
from whatchanged.models.classifier import Classifier, attach_classifier, require_classifier_class
from whatchanged.models.fingerprint import fingerprint
from whatchanged.models.language_model import LanguageModel
from whatchanged.results.checksums import digest
from whatchanged.training.classification import Classification
from whatchanged.training.corpus_data import CorpusDataModule
from whatchanged.training.fitting import Setting, fit_stage
from whatchanged.training.identity import budget_identity, circumstances
from whatchanged.training.lora import lora_notes, lora_record, low_rank
from whatchanged.training.module import Progress
from whatchanged.training.trainer import check_stage


@dataclass(frozen=True)
class FinetuningStage:
    model: LanguageModel
    corpus: Corpus
    budget: FinetuneConfig
    trainer: dict[str, Any]
    seed: int

    @classmethod
    def prepare(
        cls, model: LanguageModel, corpus: Corpus, budget: FinetuneConfig, trainer: dict[str, Any], seed: int
    ) -> "FinetuningStage":
        check_stage(budget, trainer, model)
        require_classifier_class(model)
        corpus.require_both_classes("train")
        return cls(model, corpus, replace(budget, max_length=min(budget.max_length, model.max_length)), trainer, seed)

    @property
    def identity(self) -> str:
        """A digest of its corpus, split and budget."""
        return digest([self.corpus.identity, budget_identity(self.budget, self.trainer)])

    @property
    def passes(self) -> float:
        budget = self.budget
        return budget.steps * budget.batch_size / sum(self.corpus.counts("train"))

    def notes(self) -> list[str]:
        budget = self.budget
        return [
            f"Fine-tuning: {budget.steps:,} steps of {budget.batch_size} texts, cut to {budget.max_length} tokens. "
            f"That is {self.passes:,.1%} of the train split.",
            *lora_notes(budget, self.model.model),
        ]

    def run(self, setting: Setting) -> tuple[Classifier, dict[str, Any], Progress]:
        """Train a classifier that shares the model's encoder, which leaves that under the model's own head."""
        budget, seed = self.budget, self.seed
        classifier = attach_classifier(self.model, budget.max_length, seed)
        module = Classification(classifier, self.corpus, budget, seed, setting.steps_before)
        data = CorpusDataModule(classifier, self.corpus, budget, seed)
        key = circumstances(budget, self.trainer, seed) | {
            "model": fingerprint(self.model.model, self.model.tokenizer),
            "finetuning": self.identity,
            "validation_rows": self.corpus.counts("validation"),
        }
        with low_rank(self.model.model, budget, seed):
            progress = fit_stage(module, data, self.trainer, setting, key, "Fine-tuning")
        record = {
            "steps": budget.steps,
            "tokens": progress.tokens,
            "passes": self.passes,
            "class_weights": module.class_weights.tolist(),
            "validation": progress.validation,
            "corpus": self.corpus.record(),
            **lora_record(budget, self.model.model),
        }
        return classifier, record, progress
