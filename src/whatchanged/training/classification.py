"""The LightningModule of toxicity fine-tuning, for masked and causal models alike."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import MeanMetric, MetricCollection
from torchmetrics.classification import BinaryAccuracy, BinaryAUROC, BinaryF1Score

from whatchanged.config import FinetuneConfig
from whatchanged.data.corpora import Corpus
from whatchanged.models.classifier import Classifier
from whatchanged.training.module import Batch, StageModule


class Classification(StageModule):
    """Validation figures are logged, and never steer the training."""

    class_weights: Tensor

    def __init__(
        self, classifier: Classifier, corpus: Corpus, config: FinetuneConfig, seed: int, steps_before: int = 0
    ) -> None:
        super().__init__(classifier.model, config, seed, steps_before)
        if all(corpus.counts("validation")):  # AUC and F1 mean nothing on one class
            self.validate_every = config.validate_every or config.steps
        counts = corpus.counts("train")
        weights = [sum(counts) / (2 * count) if config.class_weights else 1.0 for count in counts]
        self.register_buffer("class_weights", torch.tensor(weights))
        self.validation_loss = MeanMetric()
        self.validation_metrics = MetricCollection(
            {"accuracy": BinaryAccuracy(), "f1": BinaryF1Score(), "auc": BinaryAUROC()}, compute_groups=False
        )

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        logits = self.model(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"]).logits.float()
        losses = torch.nn.functional.cross_entropy(logits, batch["labels"], self.class_weights, reduction="none")
        # Not divided by the batch's own weights, which would undo them in a batch of one class.
        return losses.mean(), logits

    def loss(self, batch: Batch) -> tuple[Tensor, int, Tensor]:
        return self(batch)[0], len(batch["labels"]), batch["attention_mask"].sum()

    def validation_step(self, batch: Batch, batch_index: int) -> None:
        loss, logits = self(batch)
        self.validation_loss.update(loss, len(logits))
        self.validation_metrics.update(logits.softmax(-1)[:, 1], batch["labels"])

    def on_validation_epoch_end(self) -> None:
        figures = {"loss": self.validation_loss.compute(), **self.validation_metrics.compute()}
        self.progress.validation = {name: float(value) for name, value in figures.items()}
        self.validation_loss.reset()
        self.validation_metrics.reset()
        self.record({f"finetune/validation_{name}": value for name, value in self.progress.validation.items()})

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        super().on_train_batch_end(outputs, batch, batch_idx)
        if self.global_step == self.config.steps:
            self.trainer.should_stop = True  # which makes Lightning validate now, whatever the interval
