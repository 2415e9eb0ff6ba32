"""What the LightningModules of every stage share: the optimiser, seeding and curves.

Losses are read from a GPU only now and then, as every reading leaves it idle.
"""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pytorch_lightning as pl
import torch
from jaxtyping import Float, Int
from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torchmetrics import Metric
from transformers import PreTrainedModel

from whatchanged import results
from whatchanged.config import PretrainConfig, StageConfig
from whatchanged.errors import UserError
from whatchanged.models.anatomy import Masks
from whatchanged.models.inference.kernels import best_kernels
from whatchanged.models.inference.lm_head import Shortcut, checked_head
from whatchanged.models.inference.modes import measuring
from whatchanged.models.language_model import LanguageModel
from whatchanged.training.kernels import (
    compiled_blocks,
    fused_activations,
    recomputed_activations,
    sparse_lookup,
    unmasked_attention,
    vocabulary_loss,
)
from whatchanged.training.trainable import confine_step

_SECONDS_BETWEEN_READINGS = 10


class Step(NamedTuple):
    number: int  # from 0
    learning_rate: float
    loss: float
    tokens: int


class StepFigures:
    def __init__(self) -> None:
        self._passes: list[Tensor] = []
        self._unread: list[tuple[int, float, Tensor]] = []
        self._last_reading = time.monotonic()

    def add_pass(self, loss: Tensor, predictions: int, tokens: Tensor) -> None:
        self._passes.append(torch.stack([loss.detach() * predictions, loss.new_full((), predictions), tokens.to(loss)]))

    def end_step(self, number: int, learning_rate: float, over_processes: Callable[[Tensor], Tensor]) -> None:
        self._unread.append((number, learning_rate, over_processes(torch.stack(self._passes).sum(0))))
        self._passes = []

    @property
    def due(self) -> bool:
        """Whether it is time to read the last steps. On a CPU that costs nothing."""
        return self._unread[-1][2].is_cpu or time.monotonic() - self._last_reading > _SECONDS_BETWEEN_READINGS

    def read(self) -> list[Step]:
        """The steps that have ended since the last reading."""
        steps = []
        for number, learning_rate, sums in self._unread:
            loss, predictions, tokens = sums.tolist()
            steps.append(Step(number, learning_rate, loss / predictions, int(tokens)))
        self._unread, self._last_reading = [], time.monotonic()
        return steps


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
    passes_per_step: int | None = None  # dropout depends on it, so a stage resumes with the same


class StageModule(pl.LightningModule, ABC):
    """The base of every stage's module. Logged steps are offset by `steps_before`, those of earlier stages."""

    validate_every: int | None = None
    masks: Masks | None = None  # of the weights to train, if not all
    compiled = False
    betas = (0.9, 0.999)  # of Adam

    def __init__(self, model: PreTrainedModel, config: StageConfig, seed: int, steps_before: int = 0) -> None:
        super().__init__()
        self.config, self.seed, self.steps_before = config, seed, steps_before
        # `from_pretrained` leaves a model in eval mode and Lightning keeps it so: dropout would be off.
        self.model = model.train()
        self.progress, self._figures, self._kernels = Progress(), StepFigures(), ExitStack()
        # Primitives only, so that a checkpoint loads with weights_only=True.
        self.save_hyperparameters({**asdict(config), "seed": seed}, logger=False)

    @abstractmethod
    def loss(self, batch: Batch) -> tuple[Tensor, int, Tensor]:
        """The mean loss, the number of predictions behind it, and the number of tokens read."""

    @contextmanager
    def kernels(self, compiled: bool) -> Iterator[None]:
        """How the model is computed in a forward and a backward pass. Between passes it is the stock model."""
        recomputing = recomputed_activations(self.model) if self.config.gradient_checkpointing else nullcontext()
        with best_kernels(self.model.device, self.config.max_length), fused_activations(self.model), recomputing:
            yield

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        # Dropout is a function of the seed and the batch, whatever else has drawn random numbers.
        number = batch_index * self.trainer.world_size + self.global_rank
        torch.manual_seed(int(np.random.default_rng([self.seed, number, _DROPOUT_STREAM]).integers(2**62)))
        self._kernels.enter_context(self.kernels(self.compiled))
        loss, predictions, tokens = self.loss(batch)
        self._figures.add_pass(loss, predictions, tokens)
        if (batch_index + 1) % self.trainer.accumulate_grad_batches == 0:
            rate = self.trainer.optimizers[0].param_groups[0]["lr"]
            self._figures.end_step(self.global_step, rate, partial(self.trainer.strategy.reduce, reduce_op="sum"))
            if self._figures.due or self.global_step + 1 == self.config.steps:
                self._read_figures()
        return loss

    def _read_figures(self) -> None:
        """Check and log the steps since the last reading."""
        for step in self._figures.read():
            self._require_finite(step.loss, f"at step {step.number + 1}")
            self.progress.tokens += step.tokens
            curves = {"loss": step.loss, "learning_rate": step.learning_rate, "tokens": self.progress.tokens}
            if (step.number + 1) % self.trainer.log_every_n_steps == 0:  # type: ignore[attr-defined]
                self._log(step.number, {f"{self.config.key}/{name}": value for name, value in curves.items()})

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        """A bad update shows in the next step's loss. The last step has no next, so its batch is evaluated again."""
        if self.global_step == self.config.steps:
            with measuring(self.model):
                self._require_finite(self.loss(batch)[0].item(), f"after step {self.global_step}, the last")

    def _require_finite(self, loss: float, when: str) -> None:
        if not math.isfinite(loss):
            raise UserError(f"The loss is not finite {when}. Lower {self.config.key}.learning_rate.")

    def on_after_backward(self) -> None:
        self.end_pass()  # no sooner, since gradient checkpointing repeats the forward pass

    def end_pass(self) -> None:
        self._kernels.close()

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.masks is not None:
            confine_step(self.model, self.masks, optimizer.param_groups[0]["lr"] * self.config.weight_decay)

    def record(self, values: Mapping[str, float]) -> None:
        """Log a point of the curves, and keep it for the runs that resume or reuse this stage."""
        self._read_figures()
        self._log(self.global_step, dict(values))

    def _log(self, step: int, values: dict[str, float]) -> None:
        self.progress.curves.append((step, values))
        if self.trainer.is_global_zero:
            log_values(self.trainer.loggers, dict(values), self.steps_before + step)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._read_figures()
        checkpoint["progress"] = asdict(self.progress)
        checkpoint["state_dict"] = self.state_to_store(self)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.progress = Progress(**checkpoint["progress"])
        checkpoint["state_dict"] = self.whole_state(self, checkpoint["state_dict"])

    def state_to_store(self, part: nn.Module) -> dict[str, Tensor]:
        """The state of this module or of its model. With LoRA, it lacks the frozen weights."""
        state = part.state_dict()
        if self.config.lora_rank is None:
            return state
        frozen = {name for name, weight in part.named_parameters(remove_duplicate=False) if not weight.requires_grad}
        return {name: values for name, values in state.items() if name not in frozen}

    def whole_state(self, part: nn.Module, stored: dict[str, Tensor]) -> dict[str, Tensor]:
        """`stored` with what `state_to_store` left out, so that loading it can still be strict."""
        expected = self.state_to_store(part)
        return {name: values for name, values in part.state_dict().items() if name not in expected} | stored

    def on_train_start(self) -> None:
        for metric in self.modules():
            if isinstance(metric, Metric):
                metric.reset()  # spawned processes get its state in shared memory, and would all add to one total
        self.progress.passes_per_step = self.trainer.accumulate_grad_batches

    def on_train_end(self) -> None:
        self.model.zero_grad()

    def configure_optimizers(self) -> OptimizerLRScheduler:
        weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        decay = self.config.weight_decay if self.masks is None else 0.0
        groups = [
            {"params": [each for each in weights if each.ndim > 1], "weight_decay": decay},
            {"params": [each for each in weights if each.ndim <= 1], "weight_decay": 0.0},
        ]
        fused = self.trainer.precision != "16-mixed"  # whose gradients a fused optimiser unscales too late to clip
        optimizer = torch.optim.AdamW(groups, lr=self.config.learning_rate, betas=self.betas, fused=fused)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, self._rate_factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def configure_gradient_clipping(
        self, optimizer: torch.optim.Optimizer, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        """Lightning's own clipping refuses a fused optimiser under any mixed precision, bf16-mixed too."""
        plugin = self.trainer.precision_plugin
        if gradient_clip_val:
            clip = plugin.clip_grad_by_value if gradient_clip_algorithm == "value" else plugin.clip_grad_by_norm
            clip(optimizer, gradient_clip_val)

    def _rate_factor(self, step: int) -> float:
        steps, warmup = self.config.steps, self.config.warmup_steps
        if step < warmup:
            return (step + 1) / (warmup + 1)
        return (steps - step) / (steps - warmup) if self.config.schedule == "linear" else 1.0


def log_metrics(loggers: Iterable[Logger], metrics: Mapping[str, results.Metric], step: int) -> None:
    log_values(loggers, {name: metric.value for name, metric in metrics.items()}, step)


def log_values(loggers: Iterable[Logger], values: dict[str, float], step: int) -> None:
    for logger in loggers if values else ():
        logger.log_metrics(values, step=step)


class Pretraining(StageModule):
    def __init__(self, language_model: LanguageModel, config: PretrainConfig, seed: int) -> None:
        super().__init__(language_model.model, config, seed)
        self.language_model, self._compiled_loss = language_model, False
        self._head = checked_head(self.model, language_model.family.head if language_model.family else ())

    @abstractmethod
    def predictions(self, batch: Batch) -> tuple[Float[Tensor, "row neuron"], Int[Tensor, " row"]]:
        """The states that predict a token, and those tokens. A shortcut runs the head on no other row."""

    @contextmanager
    def kernels(self, compiled: bool) -> Iterator[None]:
        family = self.language_model.family
        blocks = self.model.base_model.get_submodule(family.blocks) if family and compiled else []
        fast_attention = family and (compiled or self.model.device.type == "cuda")
        attention = unmasked_attention(self.model) if fast_attention else nullcontext()
        self._compiled_loss = compiled
        try:
            with super().kernels(compiled), attention, compiled_blocks(blocks):
                yield
        finally:
            self._compiled_loss = False

    def loss(self, batch: Batch) -> tuple[Tensor, int, Tensor]:
        head = self._head
        if isinstance(head, Shortcut) and not head.cap:
            with sparse_lookup(self.model):
                hidden, targets = self.predictions(batch)
            loss = vocabulary_loss(head.features(hidden), head.projection, targets, self._compiled_loss)
        else:
            states, targets = self.predictions(batch)
            loss = nn.functional.cross_entropy(head.logits(states).float(), targets)
        return loss, len(targets), targets.new_full((), batch["tokens"].numel())


class MaskedPretraining(Pretraining):
    def predictions(self, batch: Batch) -> tuple[Float[Tensor, "row neuron"], Int[Tensor, " row"]]:
        hidden = self._head.states(batch["tokens"]).flatten(0, 1)
        return hidden.index_select(0, batch["chosen"]), batch["labels"].flatten()[batch["chosen"]]


class CausalPretraining(Pretraining):
    def predictions(self, batch: Batch) -> tuple[Float[Tensor, "row neuron"], Int[Tensor, " row"]]:
        # The last token predicts nothing. A GPU reads it all the same, as its kernels want a round length.
        tokens, targets = batch["tokens"], batch["labels"][:, 1:]
        hidden = self._head.states(tokens[:, :-1] if tokens.is_cpu else tokens)
        return hidden[:, : targets.shape[1]].flatten(0, 1), targets.flatten()
