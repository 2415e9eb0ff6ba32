"""Getting a stage's result: from the store, from its last checkpoint, or from the start."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.loggers import Logger

from whatchanged.console import log
from whatchanged.store import Entry, Store
from whatchanged.training.checkpointing import CHECKPOINT, WEIGHTS, CheckpointSaver, load_tensors
from whatchanged.training.distributed import relayed
from whatchanged.training.loggers import log_values
from whatchanged.training.module import Progress, StageModule
from whatchanged.training.trainer import StepProgress, build_trainer, fit, stage_options


@dataclass(frozen=True)
class Setting:
    """What a stage runs in. `watched` identifies what the callbacks measure, as their curves are stored with it."""

    store: Store
    name: str = "the model"
    loggers: Sequence[Logger] = ()
    callbacks: Sequence[pl.Callback] = ()
    watched: Any = None
    steps_before: int = 0


def fit_stage(
    module: StageModule,
    data: pl.LightningDataModule,
    options: dict[str, Any],
    setting: Setting,
    key: dict[str, Any],
    activity: str,
) -> Progress:
    """Leaves the trained weights in the module's model, on the device where it was."""
    about, device = f"{activity.lower()} {setting.name}", module.model.device
    with setting.store.entry(key | {"watched": setting.watched}, about) as entry:
        record = entry.record if setting.store.reuse and entry.is_whole() else None
        if record is not None and (weights := load_tensors(entry.folder / WEIGHTS)) is not None:
            log.info("Reusing the stage '%s' from %s. reuse=false trains it again.", about, entry.folder)
            module.model.load_state_dict(weights)
            _replay(Progress(**record), setting)
            return Progress(**record)
        progress = _train(module, data, stage_options(module.config, options), setting, entry, activity)
    module.model.to(device)  # Lightning leaves it on the CPU
    return progress


def _train(
    module: StageModule,
    data: pl.LightningDataModule,
    options: dict[str, Any],
    setting: Setting,
    entry: Entry,
    activity: str,
) -> Progress:
    steps, resume_from = module.config.steps, None
    if (checkpoint := load_tensors(entry.folder / CHECKPOINT)) is not None:
        log.info("Resuming %s at step %s of %s.", activity.lower(), checkpoint["global_step"], steps)
        _replay(Progress(**checkpoint["progress"]), setting)
        resume_from = entry.folder / CHECKPOINT
    del checkpoint
    spawned = build_trainer(options).world_size > 1
    with relayed(setting.loggers) if spawned else nullcontext(setting.loggers) as loggers:
        callbacks = [StepProgress(activity), *setting.callbacks, CheckpointSaver(entry)]
        trainer = build_trainer(options, steps, loggers, callbacks, module.validate_every)
        fit(trainer, module.cpu() if spawned else module, data, resume_from)
    # Spawned processes hand back only the weights.
    return Progress(**entry.record or {}) if spawned else module.progress


def _replay(progress: Progress, setting: Setting) -> None:
    """So that every run has its whole curves, whichever run did the training."""
    for step, values in progress.curves:
        log_values(setting.loggers, values, setting.steps_before + step)
