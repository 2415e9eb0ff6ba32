"""Mapping a function over a stream in worker processes, which keep ahead of the reader."""

import gc
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import torch
from torch.utils.data import DataLoader, Dataset

Item = TypeVar("Item")
Found = TypeVar("Found")

_MOST_WORKERS, _AHEAD = 12, 4


def usual_workers(device: torch.device, processes: int) -> int:
    """For each training process. On a CPU, the cores are better spent on the model."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(0, min(_MOST_WORKERS, cores // processes - 2)) if device.type == "cuda" else 0


class _Itself(Dataset[Any]):
    def __getitem__(self, item: Any) -> Any:
        return item


def in_workers(
    function: Callable[[Item], Found], items: Iterable[Item], workers: int, pinned: bool = False
) -> Iterator[Found]:
    """`map(function, items)`, in the same order for any number of workers. `pinned` readies tensors for a GPU."""
    if workers:
        gc.collect()  # a forked worker would crash if it collected an earlier stage's pinned tensors
    # A forked worker starts at once, and a spawned one imports everything again.
    ahead = {"prefetch_factor": _AHEAD, "multiprocessing_context": "fork" if sys.platform == "linux" else None}
    options: dict[str, Any] = {"collate_fn": function, "pin_memory": pinned} | (ahead if workers else {})
    return iter(DataLoader(_Itself(), batch_size=None, sampler=items, num_workers=workers, **options))
