"""Trial passes before a stage starts: how many sequences a pass can hold, and how long the stage will take."""

import time
from typing import Any

import pytorch_lightning as pl
import torch

from whatchanged.console import duration, log
from whatchanged.errors import UserError
from whatchanged.models.inference.devices import free_bytes
from whatchanged.training.data_module import StepData
from whatchanged.training.module import StageModule

# The most tokens in a pass. More would be no faster. A CPU gets no trial, as a lack of memory there ends the process.
_CPU_TOKENS, _GPU_TOKENS = 8_192, 32_768
_SPARE_SHARE = 0.1  # of the free memory, for fragmentation and for other processes' buffers
_OPTIMISER_COPIES = 3  # of each trained weight: Adam's two moments, and the gradient of earlier passes
_TOKENS_WORTH_AN_ESTIMATE = 10**7


def passes_per_step(module: StageModule, data: StepData[Any], trainer: pl.Trainer) -> int:
    """The number of passes to accumulate in a step: the trainer's setting, or more if the device's memory needs it."""
    config, free = module.config, free_bytes(trainer.strategy.root_device)
    share = config.batch_size // trainer.world_size
    most = share // trainer.accumulate_grad_batches
    if config.micro_batch_size is None:
        most = min(most, max(1, (_CPU_TOKENS if free is None else _GPU_TOKENS) // config.max_length))
    trained = sum(weight.nbytes for weight in module.parameters() if weight.requires_grad)
    while most:
        size = max(each for each in range(1, most + 1) if share % each == 0)
        try:
            if free is not None:
                _trial_pass(module, data, trainer, size, _OPTIMISER_COPIES * trained + int(_SPARE_SHARE * free))
            return share // size
        except torch.OutOfMemoryError:
            most = size // 2
    raise UserError(
        f"The device has too little memory to train on one sequence. Set {config.key}.gradient_checkpointing"
        f"=true or {config.key}.lora_rank=8, or lower {config.key}.max_length."
    )


def announce_time(module: StageModule, data: StepData[Any], trainer: pl.Trainer, steps_done: int, what: str) -> None:
    """Log an estimate of a long stage's time. It leaves out the optimiser, checkpoints and measurements."""
    config, passes = module.config, trainer.accumulate_grad_batches
    if config.tokens < _TOKENS_WORTH_AN_ESTIMATE:
        return
    size = config.batch_size // (passes * trainer.world_size)
    # The first pass on a GPU also loads or compiles its kernels.
    trials = 1 if trainer.strategy.root_device.type == "cpu" else 3
    seconds = min(_trial_pass(module, data, trainer, size, compiled=module.compiled) for _ in range(trials))
    left = duration(seconds * passes * (config.steps - steps_done))
    log.info("%s should take about %s: an estimate from one pass of %d sequences.", what, left, size)


def _trial_pass(
    module: StageModule, data: StepData[Any], trainer: pl.Trainer, size: int, reserve: int = 0, compiled: bool = False
) -> float:
    """The seconds of a forward and a backward pass, while `reserve` bytes are kept from them. No weight changes."""
    device = trainer.strategy.root_device
    batch = {name: values.to(device) for name, values in data.collate([data.longest()] * size).items()}
    module.to(device)
    try:
        reserved = torch.empty(reserve, dtype=torch.uint8, device=device)
        start = time.perf_counter()
        with module.kernels(compiled):
            with trainer.precision_plugin.forward_context():
                loss = module.loss(batch)[0]
            loss.backward()
        loss.item()  # which waits for the device
        del reserved
        return time.perf_counter() - start
    finally:
        module.zero_grad()
