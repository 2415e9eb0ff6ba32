"""A stage's checkpoints and final weights, in its entry of the store."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins import TorchCheckpointIO
from pytorch_lightning.utilities.exceptions import SIGTERMException

from whatchanged.console import log
from whatchanged.errors import first_line
from whatchanged.store import Entry
from whatchanged.store.entries import is_intact, remove_checked, writing_checked
from whatchanged.training.module import StageModule

CHECKPOINT, WEIGHTS = "checkpoint.pt", "weights.pt"


def save_tensors(content: Any, path: Path) -> None:
    with writing_checked(path) as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # how PyTorch reports a write that fell short
            raise (error.__context__ if isinstance(error.__context__, OSError) else error) from None


def load_tensors(path: Path) -> Any | None:
    """Memory-map a saved file. Return None if it is missing or damaged."""
    return torch.load(path, map_location="cpu", weights_only=True, mmap=True) if is_intact(path) else None


class ForgivingCheckpointIO(TorchCheckpointIO):
    """If a checkpoint cannot be written, the previous one is kept and training goes on."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        try:
            save_tensors(checkpoint, Path(path))
        except OSError as error:
            log.warning("Could not write a checkpoint, and training goes on: %s", first_line(error))


class CheckpointSaver(pl.Callback):
    """Saves a checkpoint every `checkpoint_every` steps and on SIGTERM, and finishes the entry at the end."""

    def __init__(self, entry: Entry) -> None:
        self._entry = entry

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        assert isinstance(pl_module, StageModule)
        validating = pl_module.validate_every and trainer.global_step % pl_module.validate_every == 0
        if (batch_idx + 1) % trainer.accumulate_grad_batches == 0 and not validating:
            self._save_if_due(trainer, pl_module)

    def on_validation_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        """Save after validation, so that the checkpoint's curves include it."""
        assert isinstance(pl_module, StageModule)
        self._save_if_due(trainer, pl_module)

    def _save_if_due(self, trainer: pl.Trainer, module: StageModule) -> None:
        step, every = trainer.global_step, module.config.checkpoint_every
        # Several processes could each see the signal at another step, and would wait for one another.
        due = (every and step % every == 0) or (trainer.received_sigterm and trainer.world_size == 1)
        if due and step < trainer.max_steps:
            trainer.save_checkpoint(self._entry.folder / CHECKPOINT, weights_only=False)

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        assert isinstance(pl_module, StageModule)
        if trainer.is_global_zero and trainer.global_step == trainer.max_steps:
            pl_module.progress.data = trainer.datamodule.state_dict()  # type: ignore[attr-defined]
            try:
                save_tensors(pl_module.state_to_store(pl_module.model), self._entry.folder / WEIGHTS)
                self._entry.finish(asdict(pl_module.progress))
                remove_checked(self._entry.folder / CHECKPOINT)
            except OSError as error:
                if trainer.world_size > 1:  # the store is the only way back to the job's process
                    raise
                log.warning("Could not store the finished stage, and the run goes on: %s", first_line(error))

    def on_exception(self, trainer: pl.Trainer, pl_module: pl.LightningModule, exception: BaseException) -> None:
        if isinstance(exception, SIGTERMException):  # during the last step, it comes before `on_train_end`
            self.on_train_end(trainer, pl_module)
