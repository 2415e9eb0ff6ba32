"""What the DataModules of both stages share: resuming, and dividing a step among passes and processes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import Any, Generic, TypeVar

import pytorch_lightning as pl
from torch.utils.data import DataLoader, IterableDataset

from whatchanged.training.module import Batch

Item = TypeVar("Item")


class StepData(pl.LightningDataModule, ABC, Generic[Item]):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    @abstractmethod
    def steps(self) -> Iterator[list[Item]]:
        """Each step's items, from the first step. They depend on the seed alone, and so are alike in every process."""

    @abstractmethod
    def collate(self, items: list[Item]) -> Batch: ...

    def train_dataloader(self) -> DataLoader[Batch]:
        assert self.trainer is not None
        return DataLoader(_OwnBatches(self, self.trainer), batch_size=None)


class _OwnBatches(IterableDataset[Batch]):
    """This process's batches, from the step that training has reached. No item is in two processes."""

    def __init__(self, data: StepData[Any], trainer: pl.Trainer) -> None:
        self._data, self._trainer = data, trainer

    def __len__(self) -> int:
        return self._data.count * self._trainer.accumulate_grad_batches

    def __iter__(self) -> Iterator[Batch]:
        trainer = self._trainer
        for items in islice(self._data.steps(), trainer.global_step, None):
            size = len(items) // (trainer.accumulate_grad_batches * trainer.world_size)
            for start in range(trainer.global_rank * size, len(items), trainer.world_size * size):
                yield self._data.collate(items[start : start + size])
