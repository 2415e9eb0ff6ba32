"""The fine-tuning stage: its batches, its LightningModule, its checks and its budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader
from torchmetrics import MeanMetric, MetricCollection, PearsonCorrCoef
from torchmetrics.classification import (
    BinaryAccuracy,
    BinaryAUROC,
    BinaryF1Score,
    MulticlassAccuracy,
    MulticlassF1Score,
)

from whatchanged.config import FinetuneConfig
from whatchanged.data.corpora import Corpus, Example
from whatchanged.models.classifier import Classifier, attach_classifier, require_classifier_class
from whatchanged.models.fingerprint import fingerprint
from whatchanged.models.language_model import LanguageModel
from whatchanged.results.checksums import digest
from whatchanged.training.data_module import StepData
from whatchanged.training.fitting import Setting, budget_identity, circumstances, fit_stage
from whatchanged.training.module import Batch, Progress, StageModule
from whatchanged.training.trainable import lora_notes, lora_record, low_rank
from whatchanged.training.trainer import check_stage

_ORDER_STREAM, _POOL_STREAM = 3, 4
# Texts of this many steps are sorted by length, so that a batch needs little padding.
_POOL_STEPS = 25


class Encoded(NamedTuple):
    """Only a pair has `types`, and only for a model that tells its two texts apart by them."""

    tokens: Sequence[int]
    label: float
    types: Sequence[int] = ()


class CorpusDataModule(StepData[Encoded]):
    """Step i is a function of the seed and i alone. Each forward pass is padded to its longest text."""

    def __init__(self, classifier: Classifier, corpus: Corpus, config: FinetuneConfig, seed: int) -> None:
        super().__init__(config.steps, partial(_padded, classifier))
        self.classifier, self.corpus, self.config, self.seed = classifier, corpus, config, seed
        self._is_regression = corpus.task == "regression"

    def steps(self) -> Iterator[list[Encoded]]:
        rows, size = sum(self.corpus.counts("train")), self.config.batch_size
        passes = (np.random.default_rng([self.seed, epoch, _ORDER_STREAM]).permutation(rows) for epoch in count())
        order = islice(chain.from_iterable(passes), self.config.steps * size)
        for number in range(0, self.config.steps, _POOL_STEPS):
            pool = self._by_length(self.corpus.examples("train", islice(order, _POOL_STEPS * size)))
            for step in np.random.default_rng([self.seed, number, _POOL_STREAM]).permutation(len(pool) // size):
                yield pool[step * size : (step + 1) * size]

    def longest(self) -> Encoded:
        return Encoded(self.classifier.encode(["the " * self.config.max_length])[0], 0.0 if self._is_regression else 0)

    def val_dataloader(self) -> DataLoader[Batch]:
        """Every process reads all of it: it is small, and need not divide evenly."""
        assert self.trainer is not None
        size = self.config.batch_size // (self.trainer.accumulate_grad_batches * self.trainer.world_size)
        encoded = self._by_length(self.corpus.examples("validation"))
        return DataLoader(encoded, size, collate_fn=self.collate)  # type: ignore[arg-type]

    def _by_length(self, examples: Sequence[Example]) -> list[Encoded]:
        inputs = self.classifier.inputs([example.texts for example in examples])
        types = inputs.get("token_type_ids")
        encoded = (
            Encoded(
                tokens,
                float(each.value) if self._is_regression else each.label,
                types[at] if types and each.pair else (),
            )
            for at, (tokens, each) in enumerate(zip(inputs["input_ids"], examples, strict=True))
        )
        return sorted(encoded, key=lambda each: len(each.tokens))


def _padded(classifier: Classifier, items: list[Encoded]) -> Batch:
    sequences, labels, types = zip(*items, strict=True)
    batch = classifier.pad(sequences) | {"labels": torch.tensor(labels)}
    if types[0]:
        batch["token_type_ids"] = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, types)), batch_first=True)
    return batch


def _validation_metrics(classes: int) -> dict[str, Any]:
    """One class stands for a regression."""
    if classes == 1:
        return {"pearson": PearsonCorrCoef()}
    if classes == 2:
        return {"accuracy": BinaryAccuracy(), "f1": BinaryF1Score(), "auc": BinaryAUROC()}
    return {"accuracy": MulticlassAccuracy(classes, average="micro"), "f1": MulticlassF1Score(classes)}


class Classification(StageModule):
    """Validation figures are logged, and never steer the training."""

    class_weights: Tensor

    def __init__(
        self, classifier: Classifier, corpus: Corpus, config: FinetuneConfig, seed: int, steps_before: int = 0
    ) -> None:
        super().__init__(classifier.model, config, seed, steps_before)
        held = corpus.counts("validation")
        if sum(held) > 1 and sum(map(bool, held)) >= min(2, len(held)):  # AUC and F1 mean nothing on one class
            self.validate_every = config.validate_every or config.steps
        counts = corpus.counts("train")
        weights = [sum(counts) / (len(counts) * count) if config.class_weights else 1.0 for count in counts]
        self.register_buffer("class_weights", torch.tensor(weights))
        self.validation_loss = MeanMetric()
        self.validation_metrics = MetricCollection(_validation_metrics(len(counts)), compute_groups=False)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        logits = self.model(**{key: given for key, given in batch.items() if key != "labels"}).logits.float()
        if logits.shape[1] == 1:
            return torch.nn.functional.mse_loss(logits[:, 0], batch["labels"].float()), logits
        losses = torch.nn.functional.cross_entropy(logits, batch["labels"], self.class_weights, reduction="none")
        # Not divided by the batch's own weights, which would undo them in a batch of one class.
        return losses.mean(), logits

    def loss(self, batch: Batch) -> tuple[Tensor, int, Tensor]:
        return self(batch)[0], len(batch["labels"]), batch["attention_mask"].sum()

    def validation_step(self, batch: Batch, batch_index: int) -> None:
        loss, logits = self(batch)
        self.validation_loss.update(loss, len(logits))
        scores = logits.softmax(-1)[:, 1] if logits.shape[1] == 2 else logits.squeeze(1)
        self.validation_metrics.update(scores, batch["labels"])

    def on_validation_epoch_end(self) -> None:
        figures = {"loss": self.validation_loss.compute(), **self.validation_metrics.compute()}
        self.progress.validation = {name: float(value) for name, value in figures.items() if not value.isnan()}
        self.validation_loss.reset()
        self.validation_metrics.reset()
        self.record({f"finetune/validation_{name}": value for name, value in self.progress.validation.items()})

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        super().on_train_batch_end(outputs, batch, batch_idx)
        if self.global_step == self.config.steps:
            self.trainer.should_stop = True  # which makes Lightning validate now, whatever the interval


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
        corpus.require_classes("train")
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
        classifier = attach_classifier(self.model, budget.max_length, seed, self.corpus.classes)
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
