"""The state in which every model is measured."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from transformers import PreTrainedModel

from whatchanged.models.placement import input_device
from whatchanged.models.speedups import without_speedups
from whatchanged.models.widening import float32_arithmetic


@contextmanager
def measuring(model: PreTrainedModel) -> Iterator[PreTrainedModel]:
    """Float32 arithmetic in plain PyTorch, no dropout, no gradients. All is as it was afterwards."""
    no_autocast = torch.autocast(input_device(model).type, enabled=False)
    with (
        in_mode(model, training=False),
        without_speedups(model),
        _exact_products(),
        torch.inference_mode(False),
        torch.no_grad(),
        no_autocast,
        float32_arithmetic(model),  # half precision flips close pairs
    ):
        yield model


@contextmanager
def in_mode(model: PreTrainedModel, *, training: bool) -> Iterator[None]:
    """Each module gets its own mode back. `model.eval()` would fetch Hub kernels for a model that has them on."""
    modes = {module: module.training for module in model.modules()}
    try:
        for module in modes:
            module.training = training
        yield
    finally:
        for module, before in modes.items():
            module.training = before


@contextmanager
def _exact_products() -> Iterator[None]:
    """No TF32. PyTorch has an old and a new switch for it, and refuses to read the old once the new was set."""
    backends: list[Any] = [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]  # type: ignore[attr-defined]
    new_switches, old_switch = [backend.fp32_precision for backend in backends], "highest"
    with suppress(RuntimeError):
        old_switch = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")  # which sets both
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(old_switch)
        for backend, precision in zip(backends, new_switches, strict=True):
            backend.fp32_precision = "none"  # it follows the global switch again
            if backend.fp32_precision != precision:
                backend.fp32_precision = precision
