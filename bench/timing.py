"""What the speed benchmarks share: their device, their models and their clock."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from whatchanged import load_model
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.loading.language_models import best_device

DEVICE = best_device()
ON_CPU = DEVICE.type == "cpu"
CLOCK = getattr(time, os.environ.get("BENCH_CLOCK", "perf_counter"))  # process_time suits a machine that is not idle


def load(name: str, dtype: str = "float32") -> LanguageModel:
    """The Hub's model, or with BENCH_MODELS set, the one in that folder's subfolder of this name."""
    folder = os.environ.get("BENCH_MODELS")
    return load_model(Path(folder) / name if folder else name, device=DEVICE, dtype=dtype)


def now() -> float:
    """The time once the device has done all that is queued."""
    if not ON_CPU:
        torch.accelerator.synchronize()
    return CLOCK()


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """On a GPU, the second of two runs: the first loads its kernels."""
    if not ON_CPU:
        work()
    start = now()
    result = work()
    return now() - start, result
