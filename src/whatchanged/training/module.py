"""What the LightningModules of both stages share: the optimiser, seeding and curves."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torchmetrics import MeanMetric
from transformers import PreTrainedModel

from whatchanged.config import StageConfig
from whatchanged.errors import UserError

Batch = dict[str, Tensor]
_DROPOUT_STREAM = 2


class StageModule(pl.LightningModule, ABC):
    """`steps_before` are an earlier stage's. Curves count them, so that a run has one axis of steps."""

    def __init__(self, model: PreTrainedModel, config: StageConfig, seed: int, steps_before: int = 0) -> None:
        super().__init__()
        self.config, self.seed, self.steps_before = config, seed, steps_before
        # `from_pretrained` leaves a model in eval mode and Lightning keeps it so: dropout would be off.
        self.model = model.train()
        self.step_loss = MeanMetric()
        self.tokens_seen = 0
        # Primitives only, so that a checkpoint loads with weights_only=True.
        self.save_hyperparameters({**asdict(config), "seed": seed}, logger=False)

    @abstractmethod
    def loss(self, batch: Batch) -> tuple[Tensor, int, int]:
        """The mean loss, the number of predictions behind it, and the number of tokens read."""

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        # Dropout is a function of the seed and the batch, whatever else has drawn random numbers.
        torch.manual_seed(int(np.random.default_rng([self.seed, batch_index, _DROPOUT_STREAM]).integers(2**62)))
        loss, predictions, tokens = self.loss(batch)
        if not loss.isfinite():
            step = self.global_step + 1
            raise UserError(f"The loss is not finite at step {step}. Lower {self.config.key}.learning_rate.")
        self.tokens_seen += tokens
        self.step_loss.update(loss.detach(), predictions)
        if (batch_index + 1) % self.trainer.accumulate_grad_batches == 0:
            rate = self.trainer.optimizers[0].param_groups[0]["lr"]
            self.log_curves({"loss": self.step_loss.compute(), "learning_rate": rate, "tokens": self.tokens_seen})
            self.step_loss.reset()
        return loss

    def log_curves(self, curves: Mapping[str, Tensor | float]) -> None:
        named = {f"{self.config.key}/{name}": float(value) for name, value in curves.items()}
        self.log_dict(named | {"step": float(self.steps_before + self.global_step)})

    def configure_optimizers(self) -> OptimizerLRScheduler:
        weights = list(self.model.parameters())
        groups = [
            {"params": [each for each in weights if each.ndim > 1], "weight_decay": self.config.weight_decay},
            {"params": [each for each in weights if each.ndim <= 1], "weight_decay": 0.0},
        ]
        # Lightning cannot clip the gradients of a fused optimiser under mixed precision.
        fused = self.trainer.precision == "32-true"
        optimizer = torch.optim.AdamW(groups, lr=self.config.learning_rate, fused=fused)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, self._rate_factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _rate_factor(self, step: int) -> float:
        steps, warmup = self.config.steps, self.config.warmup_steps
        if step < warmup:
            return (step + 1) / (warmup + 1)
        return (steps - step) / (steps - warmup) if self.config.schedule == "linear" else 1.0
