"""What the DataModules of every stage share: resuming, worker processes, and dividing a step among passes."""

import gc
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, Generic, TypeVar

import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset

from whatchanged.training.module import Batch

Input = TypeVar("Input")
Found = TypeVar("Found")

_MOST_WORKERS, _AHEAD = 12, 4


def usual_workers(device: torch.device, processes: int) -> int:
    """The default number of data workers for each training process. It is 0 on a CPU, whose cores the model needs."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(0, min(_MOST_WORKERS, cores // processes - 2)) if device.type == "cuda" else 0


class _IdentityDataset(Dataset[Any]):
    def __getitem__(self, item: Any) -> Any:
        return item


def in_workers(
    function: Callable[[Input], Found], items: Iterable[Input], workers: int, pinned: bool = False
) -> Iterator[Found]:
    """`map(function, items)`, in the same order for any number of workers. `pinned` readies tensors for a GPU."""
    if workers:
        gc.collect()  # a forked worker would crash if it collected an earlier stage's pinned tensors
    # A forked worker starts at once, and a spawned one imports everything again.
    ahead = {"prefetch_factor": _AHEAD, "multiprocessing_context": "fork" if sys.platform == "linux" else None}
    options: dict[str, Any] = {"collate_fn": function, "pin_memory": pinned} | (ahead if workers else {})
    return iter(DataLoader(_IdentityDataset(), batch_size=None, sampler=items, num_workers=workers, **options))


Item = TypeVar("Item")


class StepData(pl.LightningDataModule, ABC, Generic[Item]):
    """The data of `count` training steps. `collate` makes a batch of items, in a worker if there are `workers`."""

    workers = 0

    def __init__(self, count: int, collate: Callable[[list[Item]], Batch]) -> None:
        super().__init__()
        self.count, self.collate = count, collate

    @abstractmethod
    def steps(self) -> Iterator[list[Item]]:
        """Each step's items, from the first step. They depend on the seed alone, and so are alike in every process."""

    @abstractmethod
    def longest(self) -> Item:
        """A made-up item that takes as much memory as any real one."""

    def batches(self, first_step: int, passes: int, rank: int, processes: int, pinned: bool) -> Iterator[Batch]:
        """One process's batches, `passes` to a step. No item is in two processes."""

        def parts() -> Iterator[list[Item]]:
            for items in islice(self.steps(), first_step, None):
                size = len(items) // (passes * processes)
                yield from (items[start : start + size] for start in range(rank * size, len(items), processes * size))

        return in_workers(self.collate, parts(), min(self.workers, 1), pinned)

    def train_dataloader(self) -> DataLoader[Batch]:
        assert self.trainer is not None
        return DataLoader(_OwnBatches(self, self.trainer), batch_size=None)


class _OwnBatches(IterableDataset[Batch]):
    """This process's batches, from the step that training has reached."""

    def __init__(self, data: StepData[Any], trainer: pl.Trainer) -> None:
        self._data, self._trainer = data, trainer

    def __len__(self) -> int:
        return self._data.count * self._trainer.accumulate_grad_batches

    def __iter__(self) -> Iterator[Batch]:
        trainer = self._trainer
        share = trainer.accumulate_grad_batches, trainer.global_rank, trainer.world_size
        yield from self._data.batches(trainer.global_step, *share, trainer.strategy.root_device.type == "cuda")
