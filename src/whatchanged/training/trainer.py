"""Building and running a quiet Lightning `Trainer` from the `trainer` config."""

import inspect
import logging
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.loggers import Logger
from pytorch_lightning.strategies import SingleDeviceStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException

from whatchanged.config import StageConfig
from whatchanged.console import progress
from whatchanged.errors import UserError, first_line, suggest
from whatchanged.models.language_model import LanguageModel

_FIXED = {
    "enable_checkpointing": False,
    "enable_model_summary": False,
    "enable_progress_bar": False,
    "max_epochs": 1,
    "num_sanity_val_steps": 0,
}
# Options that would make a run train on something other than the budget that it reports.
_BUDGET = (
    "max_steps",
    "min_steps",
    "min_epochs",
    "max_time",
    "limit_train_batches",
    "overfit_batches",
    "fast_dev_run",
)
_VALIDATION = ("val_check_interval", "check_val_every_n_epoch", "limit_val_batches")


class StepProgress(pl.Callback):
    def __init__(self, description: str) -> None:
        self._description, self._bar = description, ExitStack()

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._advance = self._bar.enter_context(progress(self._description, trainer.num_training_batches))

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self._advance(1)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._bar.close()

    on_exception = on_train_end


class AtLastStep(pl.Callback):
    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any, **__: Any) -> None:
        if trainer.global_step == trainer.max_steps:
            self._action()


@contextmanager
def _quiet() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def build_trainer(
    options: dict[str, Any],
    steps: int = 1,
    loggers: Sequence[Logger] = (),
    callbacks: Sequence[pl.Callback] = (),
    validate_every: int | None = None,
) -> pl.Trainer:
    known = set(inspect.signature(pl.Trainer).parameters)
    for key in options:
        if key in (*_BUDGET, "max_epochs"):
            raise UserError(f"trainer.{key} cannot be set. Set the length of training with pretrain.steps.")
        if key in _VALIDATION:
            raise UserError(f"trainer.{key} cannot be set. Use finetune.validate_every and split.validation.")
        if key in (*_FIXED, "logger", "callbacks"):
            raise UserError(f"trainer.{key} cannot be set: whatchanged sets it.")
        if key not in known:
            raise UserError(f"trainer.{key} is no option of Lightning's Trainer. {suggest(key, known)}")
    arguments: dict[str, Any] = {
        **options,
        **_FIXED,
        "logger": list(loggers) or False,
        "callbacks": list(callbacks),
    }
    if validate_every is None:
        arguments["limit_val_batches"] = 0
    else:
        arguments["val_check_interval"] = min(validate_every, steps) * options.get("accumulate_grad_batches", 1)
    try:
        with _quiet():
            trainer = pl.Trainer(max_steps=steps, **arguments)
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise UserError(f"Lightning refuses the trainer options: {first_line(error)}") from error
    if not isinstance(trainer.strategy, SingleDeviceStrategy):
        raise UserError("A job runs on one device. Set trainer.devices=1, and no trainer.strategy.")
    if trainer.precision.endswith("-true") and trainer.precision != "32-true":
        raise UserError(f"trainer.precision={trainer.precision} would convert the weights. Use 32-true or bf16-mixed.")
    return trainer


def check_stage(stage: StageConfig, options: dict[str, Any], model: LanguageModel) -> None:
    accumulation = options.get("accumulate_grad_batches", 1)
    if stage.max_length > model.max_length:
        raise UserError(f"{stage.key}.max_length must be at most {model.max_length} for {model.name}.")
    if not isinstance(accumulation, int) or accumulation < 1 or stage.batch_size % accumulation:
        raise UserError(f"trainer.accumulate_grad_batches must divide {stage.key}.batch_size ({stage.batch_size}).")


def device_of(options: dict[str, Any]) -> torch.device:
    return build_trainer(options).strategy.root_device


def fit(trainer: pl.Trainer, module: pl.LightningModule, data: pl.LightningDataModule) -> None:
    """Train to the end, or exit non-zero: Lightning exits with 0 on SIGTERM, which looks like success."""
    try:
        with _quiet():
            trainer.fit(module, datamodule=data)
    except SIGTERMException:
        pass
    except SystemExit as stop:
        if trainer.interrupted:
            raise KeyboardInterrupt from stop
        raise
    if trainer.received_sigterm:
        raise SystemExit(128 + signal.SIGTERM)
