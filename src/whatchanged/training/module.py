"""What the LightningModules of both stages share: the optimiser, seeding and curves."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torchmetrics import MeanMetric, Metric, SumMetric
from transformers import PreTrainedModel

from whatchanged.config import StageConfig
from whatchanged.errors import UserError
from whatchanged.models.anatomy import Masks
from whatchanged.models.modes import measuring
from whatchanged.training.freezing import confine_step
from whatchanged.training.kernels import fused_activations
from whatchanged.training.loggers import log_values

Batch = dict[str, Tensor]
_DROPOUT_STREAM = 2


@dataclass
class Progress:
    """All that a stage has done besides changing the weights. Primitives only, as it goes into checkpoints."""

    tokens: int = 0
    curves: list[tuple[int, dict[str, float]]] = field(default_factory=list)
    measured: list[tuple[int, dict[str, dict[str, Any]]]] = field(default_factory=list)
    validation: dict[str, float] | None = None
    data: dict[str, Any] = field(default_factory=dict)


class StageModule(pl.LightningModule, ABC):
    """`steps_before` are an earlier stage's. Loggers count them, so that a run has one axis of steps."""

    validate_every: int | None = None
    masks: Masks | None = None  # of the weights to train, if not all

    def __init__(self, model: PreTrainedModel, config: StageConfig, seed: int, steps_before: int = 0) -> None:
        super().__init__()
        self.config, self.seed, self.steps_before = config, seed, steps_before
        # `from_pretrained` leaves a model in eval mode and Lightning keeps it so: dropout would be off.
        self.model = model.train()
        self.step_loss, self.step_tokens = MeanMetric(), SumMetric()
        self.progress, self._kernels = Progress(), ExitStack()
        # Primitives only, so that a checkpoint loads with weights_only=True.
        self.save_hyperparameters({**asdict(config), "seed": seed}, logger=False)

    @abstractmethod
    def loss(self, batch: Batch) -> tuple[Tensor, int, int]:
        """The mean loss, the number of predictions behind it, and the number of tokens read."""

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        # Dropout is a function of the seed and the batch, whatever else has drawn random numbers.
        number = batch_index * self.trainer.world_size + self.global_rank
        torch.manual_seed(int(np.random.default_rng([self.seed, number, _DROPOUT_STREAM]).integers(2**62)))
        self._kernels.enter_context(fused_activations(self.model))
        loss, predictions, tokens = self.loss(batch)
        self._require_finite(loss, f"at step {self.global_step + 1}")
        self.step_loss.update(loss.detach(), predictions)
        self.step_tokens.update(tokens)
        if (batch_index + 1) % self.trainer.accumulate_grad_batches == 0:
            self.progress.tokens += int(self.step_tokens.compute())
            rate = self.trainer.optimizers[0].param_groups[0]["lr"]
            curves = {"loss": float(self.step_loss.compute()), "learning_rate": rate, "tokens": self.progress.tokens}
            if (self.global_step + 1) % self.trainer.log_every_n_steps == 0:  # type: ignore[attr-defined]
                self.record({f"{self.config.key}/{name}": value for name, value in curves.items()})
            self.step_loss.reset()
            self.step_tokens.reset()
        return loss

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        """An update shows in the next step's loss. The last has none, so its batch is read once more."""
        if self.global_step == self.config.steps:
            with measuring(self.model):
                self._require_finite(self.loss(batch)[0], f"after step {self.global_step}, the last")

    def _require_finite(self, loss: Tensor, when: str) -> None:
        if not loss.isfinite():
            raise UserError(f"The loss is not finite {when}. Lower {self.config.key}.learning_rate.")

    def on_after_backward(self) -> None:
        self._kernels.close()  # no sooner, since gradient checkpointing repeats the forward pass

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.masks is not None:
            confine_step(self.model, self.masks, optimizer.param_groups[0]["lr"] * self.config.weight_decay)

    def record(self, values: Mapping[str, float]) -> None:
        """Log a point of the curves, and keep it for the runs that resume or reuse this stage."""
        self.progress.curves.append((self.global_step, dict(values)))
        if self.trainer.is_global_zero:
            log_values(self.trainer.loggers, dict(values), self.steps_before + self.global_step)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["progress"] = asdict(self.progress)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.progress = Progress(**checkpoint["progress"])

    def on_train_start(self) -> None:
        for metric in self.modules():
            if isinstance(metric, Metric):
                metric.reset()  # spawned processes get its state in shared memory, and would all add to one total
        if self.config.gradient_checkpointing:
            self.model.activation_checkpointing_enable()

    def on_train_end(self) -> None:
        if self.config.gradient_checkpointing:
            self.model.activation_checkpointing_disable()
            self.model.disable_input_require_grads()
        self.model.zero_grad()

    def configure_optimizers(self) -> OptimizerLRScheduler:
        weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        decay = self.config.weight_decay if self.masks is None else 0.0
        groups = [
            {"params": [each for each in weights if each.ndim > 1], "weight_decay": decay},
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
