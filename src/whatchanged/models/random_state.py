"""Random numbers for a measurement, which the training around it must not miss."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def own_random_state(device: torch.device) -> Iterator[None]:
    """Afterwards the global generators of Python, NumPy and PyTorch are as they were."""
    of_python, of_numpy = random.getstate(), np.random.get_state()
    on_cpu = device.type == "cpu"
    try:
        with torch.random.fork_rng([]) if on_cpu else torch.random.fork_rng([device], device_type=device.type):
            yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
