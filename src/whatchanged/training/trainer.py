"""Building and running a quiet Lightning `Trainer` from the `trainer` config, on one device or several."""

import inspect
import logging
import math
import multiprocessing
import os
import re
import shutil
import signal
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException

from whatchanged.config import StageConfig
from whatchanged.console import progress, show_notices
from whatchanged.errors import UserError, first_line, suggest
from whatchanged.models.language_model import LanguageModel
from whatchanged.training.checkpointing import ForgivingCheckpointIO
from whatchanged.training.data_module import usual_workers
from whatchanged.training.module import StageModule, log_values
from whatchanged.training.trainable import check_rank

LIGHTNING = ("pytorch_lightning", "lightning_fabric")


def _end_with_the_job() -> None:
    """Exit when the parent process does. An orphan would keep writing to a store entry that is no longer locked."""
    if job := multiprocessing.parent_process():
        job.join()
        os._exit(1)


class Spawn(DDPStrategy):
    """Trains on several devices, in processes that are spawned for one stage and only train.

    Lightning's plain `ddp` would run the whole command again in each, and so under `-m` the whole sweep.
    """

    def __init__(self) -> None:
        # The others wait while the first process measures the model, which can take hours.
        # An untied masked model keeps a bias that nothing uses.
        super().__init__(
            start_method="spawn", timeout=timedelta(days=2), broadcast_buffers=False, find_unused_parameters=True
        )

    def setup_distributed(self) -> None:
        for name in LIGHTNING:
            logging.getLogger(name).setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module="|".join(LIGHTNING))
        threading.Thread(target=_end_with_the_job, daemon=True).start()
        super().setup_distributed()
        if self.is_global_zero:
            show_notices()

    def on_exception(self, exception: BaseException) -> None:
        if isinstance(exception, SIGTERMException):  # it would exit with 0, and the job would wait for ever
            os._exit(128 + signal.SIGTERM)
        super().on_exception(exception)


class _Relay(Logger):
    """Sends the metrics of rank 0 to the parent process, which alone writes logs."""

    name = version = "relay"

    def __init__(self) -> None:
        super().__init__()
        self.queue = multiprocessing.get_context("spawn").SimpleQueue()

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.queue.put((dict(metrics), step))

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The job has logged its config."""


@contextmanager
def relayed(loggers: Sequence[Logger]) -> Iterator[list[Logger]]:
    relay = _Relay()

    def forward() -> None:
        for values, step in iter(relay.queue.get, None):
            log_values(loggers, values, step)

    thread = threading.Thread(target=forward, daemon=True)
    thread.start()
    yield [relay]
    # Not after a failure: a process that was killed may have died holding the queue's lock.
    relay.queue.put(None)
    thread.join()


_FIXED = {
    "enable_checkpointing": False,
    "enable_model_summary": False,
    "enable_progress_bar": False,
    "max_epochs": 1,
    "num_sanity_val_steps": 0,
    "use_distributed_sampler": False,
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
_OWN = ("compile", "workers")  # options that are ours, not Lightning's
_TOKENS_WORTH_WORKERS, _TOKENS_WORTH_COMPILING = 10**6, 5 * 10**7
_CPU_PROCESSES = 2  # what trainer=ddp starts where there is no GPU
_SAVE_MEMORY = "Lower the stage's micro_batch_size, or set its gradient_checkpointing=true or its lora_rank=8."
_VALIDATION = ("val_check_interval", "check_val_every_n_epoch", "limit_val_batches")


class StepProgress(pl.Callback):
    def __init__(self, description: str) -> None:
        self._description, self._bar = description, ExitStack()

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.is_global_zero:
            batches = (trainer.max_steps - trainer.global_step) * trainer.accumulate_grad_batches
            self._advance = self._bar.enter_context(progress(self._description, batches))

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any, **__: Any) -> None:
        if trainer.is_global_zero:
            self._advance(1)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._bar.close()

    on_exception = on_train_end


@contextmanager
def _quiet() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in LIGHTNING]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="|".join(LIGHTNING))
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
    known = {*inspect.signature(pl.Trainer).parameters, *_OWN}
    for key in options:
        if key in (*_BUDGET, "max_epochs"):
            raise UserError(f"trainer.{key} cannot be set. Set the length of training with pretrain.steps.")
        if key in _VALIDATION:
            raise UserError(f"trainer.{key} cannot be set. Use finetune.validate_every and split.validation.")
        if key in (*_FIXED, "logger", "callbacks", "plugins"):
            raise UserError(f"trainer.{key} cannot be set: whatchanged sets it.")
        if key not in known:
            raise UserError(f"trainer.{key} is no option of Lightning's Trainer. {suggest(key, known)}")
    _check_own(options)
    arguments: dict[str, Any] = {
        **{key: value for key, value in options.items() if key not in _OWN},
        **_FIXED,
        "logger": list(loggers) or False,
        "callbacks": list(callbacks),
    }
    if validate_every is None:
        arguments["limit_val_batches"] = 0
    else:
        arguments["val_check_interval"] = min(validate_every, steps) * options.get("accumulate_grad_batches", 1)
    strategy = arguments.pop("strategy", "auto")
    if strategy not in ("auto", "ddp", "ddp_spawn") or arguments.get("num_nodes", 1) != 1:
        raise UserError("A job runs on the devices of one machine. For several devices, use trainer=ddp.")
    if arguments.get("precision") == "auto":
        device = _trainer(steps, arguments | {"precision": "32-true"}).strategy.root_device
        has_bf16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        arguments["precision"] = "bf16-mixed" if has_bf16 else "32-true"
    trainer = _trainer(steps, arguments)
    if strategy != "auto" and arguments.get("devices") == "auto" and trainer.strategy.root_device.type == "cpu":
        arguments["devices"] = _CPU_PROCESSES
    if trainer.world_size > 1 or arguments.get("devices") == _CPU_PROCESSES:
        trainer = _trainer(steps, arguments | {"strategy": Spawn()})
    if trainer.precision.endswith("-true") and trainer.precision != "32-true":
        raise UserError(f"trainer.precision={trainer.precision} would convert the weights. Use 32-true or bf16-mixed.")
    return trainer


def _check_own(options: dict[str, Any]) -> None:
    if (compile := options.get("compile", "auto")) != "auto" and not isinstance(compile, bool):
        raise UserError(f"trainer.compile cannot be {compile!r}. Write auto, true or false.")
    if (workers := options.get("workers")) is not None and (type(workers) is not int or workers < 0):
        raise UserError(f"trainer.workers must be a whole number of at least 0, or null, not {workers!r}.")


def _trainer(steps: int, arguments: dict[str, Any]) -> pl.Trainer:
    # Its own environment, or under SLURM Lightning would expect the scheduler to have started the processes.
    plugins: list[Any] = [ForgivingCheckpointIO(), LightningEnvironment()]
    try:
        with _quiet():
            return pl.Trainer(max_steps=steps, plugins=plugins, **arguments)
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise UserError(f"Lightning refuses the trainer options: {first_line(error)}") from error


def check_stage(stage: StageConfig, options: dict[str, Any], model: LanguageModel) -> None:
    accumulation = options.get("accumulate_grad_batches", 1)
    if stage.max_length > max(model.max_length, stage.cut_to_fit_up_to):
        raise UserError(f"{stage.key}.max_length must be at most {model.max_length} for {model.name}.")
    if not isinstance(accumulation, int) or accumulation < 1 or stage.batch_size % accumulation:
        raise UserError(f"trainer.accumulate_grad_batches must divide {stage.key}.batch_size ({stage.batch_size}).")
    if stage.batch_size % (parts := accumulation * build_trainer(options).world_size):
        raise UserError(f"{stage.key}.batch_size must be a multiple of {parts}: the devices times the accumulation.")
    check_rank(stage, model)


def stage_options(stage: StageConfig, options: dict[str, Any]) -> dict[str, Any]:
    """The trainer's options for one stage: with the accumulation that `micro_batch_size` needs, and nothing "auto".

    Only pretraining is compiled or gets workers. Fine-tuning's batches are quick to make, and vary in shape.
    """
    trainer, passes = build_trainer(options), options.get("accumulate_grad_batches", 1)
    device, share = trainer.strategy.root_device, stage.batch_size // trainer.world_size
    if stage.micro_batch_size is not None:
        least = max(passes, math.ceil(share / stage.micro_batch_size))
        passes = next(n for n in range(least, share + 1) if share % n == 0)
    compile, workers = options.get("compile", "auto"), options.get("workers")
    if compile == "auto":
        compile = device.type == "cuda" and stage.tokens >= _TOKENS_WORTH_COMPILING and _can_compile(device)
    if workers is None:
        workers = usual_workers(device, trainer.world_size) if stage.tokens >= _TOKENS_WORTH_WORKERS else 0
    own = {"compile": compile, "workers": workers} if stage.key == "pretrain" else {"compile": False, "workers": 0}
    return options | own | {"accumulate_grad_batches": passes, "precision": trainer.precision}


def _can_compile(device: torch.device) -> bool:
    """Triton, which PyTorch compiles with, needs a recent GPU and a C compiler."""
    compilers = filter(None, map(shutil.which, (os.environ.get("CC", "gcc"), "clang")))
    return bool(find_spec("triton") and any(compilers)) and torch.cuda.get_device_capability(device) >= (8, 0)


def device_of(options: dict[str, Any]) -> torch.device:
    return build_trainer(options).strategy.root_device


def fit(trainer: pl.Trainer, module: StageModule, data: pl.LightningDataModule, checkpoint: Path | None) -> None:
    """Train to the end, or exit non-zero: Lightning exits with 0 on SIGTERM, which looks like success."""
    try:
        with _quiet():
            trainer.fit(module, datamodule=data, ckpt_path=checkpoint, weights_only=True)
    except ProcessRaisedException as error:
        if mistake := re.search(r"^(?:whatchanged\.errors\.UserError|OSError): (.*)", str(error), re.MULTILINE):
            raise UserError(mistake[1]) from error
        raise
    except ProcessExitedException as error:
        raise UserError(f"A training {first_line(error)}. If memory ran out: {_SAVE_MEMORY}") from error
    except torch.OutOfMemoryError as error:
        raise UserError(f"The device ran out of memory in training. {_SAVE_MEMORY}") from error
    except SIGTERMException:
        pass
    except RuntimeError:
        if not trainer.received_sigterm:  # a scheduler sends it to the feed's workers too, and their end is an error
            raise
    except SystemExit as stop:
        if trainer.interrupted:
            raise KeyboardInterrupt from stop
        raise
    finally:
        module.end_pass()
        for process in getattr(trainer.strategy.launcher, "procs", []):
            process.kill()
    if trainer.received_sigterm:
        raise SystemExit(128 + signal.SIGTERM)
