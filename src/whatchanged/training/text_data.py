"""The DataModule of continued pretraining."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from whatchanged.config import PretrainConfig
from whatchanged.models.language_model import LanguageModel
from whatchanged.training.packing import Passages, mask, pack

_MASKING_STREAM = 1


class _Sequences(IterableDataset[dict[str, Tensor]]):
    """Sequence i is a function of the seed and i alone."""

    def __init__(self, model: LanguageModel, passages: Passages, config: PretrainConfig) -> None:
        self.model, self.passages, self.config = model, passages, config
        self.tally: Counter[str] = Counter()

    def __len__(self) -> int:
        return self.config.steps * self.config.batch_size

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        self.tally.clear()
        sequences = pack(self.passages.stream(self.tally), self.model, self.config.max_length)
        for index, sequence in enumerate(islice(sequences, len(self))):
            inputs = labels = np.array(sequence)
            if self.model.masked:
                rng = np.random.default_rng([self.passages.seed, index, _MASKING_STREAM])
                inputs, labels = mask(sequence, self.model, rng)
            yield {"tokens": torch.from_numpy(inputs), "labels": torch.from_numpy(labels)}


class TextDataModule(pl.LightningDataModule):
    """One step's `batch_size` sequences are split over `accumulation` forward passes."""

    def __init__(self, model: LanguageModel, passages: Passages, config: PretrainConfig, accumulation: int) -> None:
        super().__init__()
        self.sequences = _Sequences(model, passages, config)
        self.batch_size = config.batch_size // accumulation

    def train_dataloader(self) -> DataLoader[dict[str, Tensor]]:
        return DataLoader(self.sequences, batch_size=self.batch_size)
