"""What the DataModules of both stages share: resuming, and dividing a step among passes and processes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Generic, TypeVar

import pytorch_lightning as pl
from torch.utils.data import DataLoader, IterableDataset

from whatchanged.training.module import Batch
from whatchanged.training.workers import in_workers

Item = TypeVar("Item")


class StepData(pl.LightningDataModule, ABC, Generic[Item]):
    """`collate` makes a batch of some items. If there are `workers`, one of them runs it."""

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
