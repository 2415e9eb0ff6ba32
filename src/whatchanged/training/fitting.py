"""Running a training stage: reusing its stored weights, resuming from its checkpoint, or training from the start."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.loggers import Logger

from whatchanged.config import StageConfig
from whatchanged.console import log
from whatchanged.models.inference.kernels import prefers_onednn
from whatchanged.store import Entry, Store
from whatchanged.store.measurements import library_versions
from whatchanged.training.batch_size_search import announce_time, passes_per_step
from whatchanged.training.checkpointing import CHECKPOINT, WEIGHTS, CheckpointSaver, load_tensors
from whatchanged.training.data_module import StepData
from whatchanged.training.module import Progress, StageModule, log_values
from whatchanged.training.trainable import ALPHAS
from whatchanged.training.trainer import StepProgress, build_trainer, fit, relayed, stage_options

# Raise this with every change to the code that can change the trained weights: the batches, the gender swap, the loss.
TRAINING_VERSION = 2
# Settings that only say how the work is divided or kept.
_INCIDENTAL = (
    *("checkpoint_every", "micro_batch_size", "gradient_checkpointing"),
    *("accelerator", "devices", "strategy", "workers"),
)
# Settings that leave the experiment the same, but change what is stored: the curves, or the random draws of dropout.
_OF_THE_STORE = ("evaluate_every", "validate_every", "log_every_n_steps", "accumulate_grad_batches", "compile")


def budget_identity(budget: StageConfig, trainer: dict[str, Any]) -> dict[str, Any]:
    """The settings that two runs must share to be the same experiment."""
    settings = asdict(budget) | trainer | {"version": TRAINING_VERSION, "precision": build_trainer(trainer).precision}
    if (rank := settings.pop("lora_rank")) is not None:  # full training has the identity that it had before LoRA
        settings["lora"] = [rank, ALPHAS[budget.key]]
    return {name: value for name, value in settings.items() if name not in (*_INCIDENTAL, *_OF_THE_STORE)}


def circumstances(budget: StageConfig, trainer: dict[str, Any], seed: int) -> dict[str, Any]:
    """What must match, besides the budget, for a stored stage to be reused: the seed, devices and libraries."""
    built, settings = build_trainer(trainer), asdict(budget) | stage_options(budget, trainer)
    kind = built.strategy.root_device.type
    return {
        "seed": seed,
        "settings": {name: settings.get(name) for name in _OF_THE_STORE},
        "devices": [kind, built.world_size, *(["oneDNN"] if kind == "cpu" and prefers_onednn() else [])],
        "libraries": library_versions("training") | ({"peft": version("peft")} if budget.lora_rank else {}),
    }


@dataclass(frozen=True)
class Setting:
    """The cache, loggers and callbacks of one training stage.

    `watched` identifies what the callbacks measure, since their curves are stored with the stage.
    """

    store: Store
    name: str = "the model"
    loggers: Sequence[Logger] = ()
    callbacks: Sequence[pl.Callback] = ()
    watched: Any = None
    steps_before: int = 0
    start: str | None = None  # the model's fingerprint, if it is known already


def fit_stage(
    module: StageModule,
    data: StepData[Any],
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
            module.model.load_state_dict(module.whole_state(module.model, weights))
            _replay(Progress(**record), setting)
            return Progress(**record)
        progress = _train(module, data, stage_options(module.config, options), setting, entry, activity)
    module.model.to(device)  # Lightning leaves it on the CPU
    return progress


def _train(
    module: StageModule,
    data: StepData[Any],
    options: dict[str, Any],
    setting: Setting,
    entry: Entry,
    activity: str,
) -> Progress:
    steps, planned = module.config.steps, build_trainer(options)
    module.compiled, data.workers = options["compile"], options["workers"]
    if module.compiled:
        torch.compiler.reset()  # or a long sweep would reach PyTorch's limit of compilations, and run uncompiled
    done, passes, resume_from = 0, None, None
    if (checkpoint := load_tensors(entry.folder / CHECKPOINT)) is not None:
        done, so_far = checkpoint["global_step"], Progress(**checkpoint["progress"])
        log.info("Resuming %s at step %s of %s.", activity.lower(), done, steps)
        _replay(so_far, setting)
        passes, resume_from = so_far.passes_per_step, entry.folder / CHECKPOINT
    del checkpoint
    options = options | {"accumulate_grad_batches": passes or passes_per_step(module, data, planned)}
    announce_time(module, data, build_trainer(options), done, activity)
    if spawned := planned.world_size > 1:
        module.cpu()
        torch.cuda.empty_cache()  # the first of the spawned processes needs the trial's memory
    with relayed(setting.loggers) if spawned else nullcontext(setting.loggers) as loggers:
        callbacks = [StepProgress(activity), *setting.callbacks, CheckpointSaver(entry)]
        trainer = build_trainer(options, steps, loggers, callbacks, module.validate_every)
        fit(trainer, module, data, resume_from)
    # Spawned processes hand back only the weights.
    return Progress(**entry.record or {}) if spawned else module.progress


def _replay(progress: Progress, setting: Setting) -> None:
    """Log stored curves again, so that a run that reuses or resumes a stage has all of them."""
    for step, values in progress.curves:
        log_values(setting.loggers, values, setting.steps_before + step)
