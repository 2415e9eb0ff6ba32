"""The LightningModules of masked and causal continued pretraining."""

from abc import ABC, abstractmethod
from dataclasses import asdict

import numpy as np
import pytorch_lightning as pl
import torch
from jaxtyping import Float, Int
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torchmetrics import MeanMetric

from whatchanged.config import PretrainConfig
from whatchanged.errors import UserError
from whatchanged.models.language_model import LanguageModel
from whatchanged.training.packing import IGNORED

Batch = dict[str, Int[Tensor, "batch token"]]
_DROPOUT_STREAM = 2


class Pretraining(pl.LightningModule, ABC):
    def __init__(self, language_model: LanguageModel, config: PretrainConfig, seed: int) -> None:
        super().__init__()
        self.language_model, self.config, self.seed = language_model, config, seed
        # `from_pretrained` leaves a model in eval mode and Lightning keeps it so: dropout would be off.
        self.model = language_model.model.train()
        self.step_loss = MeanMetric()
        self.tokens_seen = 0
        # Primitives only, so that a checkpoint loads with weights_only=True.
        self.save_hyperparameters({**asdict(config), "seed": seed}, logger=False)

    @abstractmethod
    def predictions(self, batch: Batch) -> tuple[Float[Tensor, "row neuron"], Int[Tensor, " row"]]:
        """The hidden states that predict a token, and those tokens. The head runs on no other row."""

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        # Dropout is a function of the seed and the batch, whatever else has drawn random numbers.
        torch.manual_seed(int(np.random.default_rng([self.seed, batch_index, _DROPOUT_STREAM]).integers(2**62)))
        hidden, targets = self.predictions(batch)
        loss = torch.nn.functional.cross_entropy(self.language_model.logits(hidden), targets)
        if not loss.isfinite():
            raise UserError(f"The loss is not finite at step {self.global_step + 1}. Lower pretrain.learning_rate.")
        self.tokens_seen += batch["tokens"].numel()
        self.step_loss.update(loss.detach(), len(targets))
        if (batch_index + 1) % self.trainer.accumulate_grad_batches == 0:
            rate = self.trainer.optimizers[0].param_groups[0]["lr"]
            curves = {
                "loss": self.step_loss.compute(),
                "learning_rate": rate,
                "tokens": float(self.tokens_seen),
            }
            self.log_dict({f"pretrain/{name}": value for name, value in curves.items()})
            self.step_loss.reset()
        return loss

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


class MaskedPretraining(Pretraining):
    def predictions(self, batch: Batch) -> tuple[Float[Tensor, "row neuron"], Int[Tensor, " row"]]:
        chosen = batch["labels"] != IGNORED
        return self.language_model.hidden_states(batch["tokens"])[chosen], batch["labels"][chosen]


class CausalPretraining(Pretraining):
    def predictions(self, batch: Batch) -> tuple[Float[Tensor, "row neuron"], Int[Tensor, " row"]]:
        hidden = self.language_model.hidden_states(batch["tokens"][:, :-1])
        return hidden.flatten(0, 1), batch["labels"][:, 1:].flatten()
