"""The DataModule of toxicity fine-tuning."""

from collections.abc import Iterator, Sequence
from itertools import chain, count, islice

import numpy as np
import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader, IterableDataset

from whatchanged.config import FinetuneConfig
from whatchanged.data.corpora import Corpus, Example
from whatchanged.models.classifier import Classifier
from whatchanged.training.module import Batch

_ORDER_STREAM, _POOL_STREAM = 3, 4
# Texts of this many steps are sorted by length, so that a batch needs little padding.
_POOL_STEPS = 25

Encoded = tuple[tuple[int, ...], int]


class _Batches(IterableDataset[Batch]):
    """Batch i is a function of the seed and i alone."""

    def __init__(self, data: "CorpusDataModule") -> None:
        self.data = data

    def __len__(self) -> int:
        return self.data.config.steps * self.data.accumulation

    def __iter__(self) -> Iterator[Batch]:
        data, size = self.data, self.data.config.batch_size
        rows = sum(data.corpus.counts("train"))
        passes = (np.random.default_rng([data.seed, epoch, _ORDER_STREAM]).permutation(rows) for epoch in count())
        order = islice(chain.from_iterable(passes), data.config.steps * size)
        for number in range(0, data.config.steps, _POOL_STEPS):
            pool = data.by_length(data.corpus.examples("train", islice(order, _POOL_STEPS * size)))
            for step in np.random.default_rng([data.seed, number, _POOL_STREAM]).permutation(len(pool) // size):
                for start in range(step * size, (step + 1) * size, data.batch_size):
                    yield data.collate(pool[start : start + data.batch_size])


class CorpusDataModule(pl.LightningDataModule):
    """One step's `batch_size` texts are split over `accumulation` forward passes, each padded to its longest."""

    def __init__(
        self, classifier: Classifier, corpus: Corpus, config: FinetuneConfig, seed: int, accumulation: int
    ) -> None:
        super().__init__()
        self.classifier, self.corpus, self.config, self.seed = classifier, corpus, config, seed
        self.accumulation, self.batch_size = accumulation, config.batch_size // accumulation

    def by_length(self, examples: Sequence[Example]) -> list[Encoded]:
        sequences = self.classifier.encode([example.text for example in examples])
        encoded = zip(sequences, (example.label for example in examples), strict=True)
        return sorted(encoded, key=lambda each: len(each[0]))

    def collate(self, encoded: Sequence[Encoded]) -> Batch:
        sequences, labels = zip(*encoded, strict=True)
        return self.classifier.pad(sequences) | {"labels": torch.tensor(labels)}

    def train_dataloader(self) -> DataLoader[Batch]:
        return DataLoader(_Batches(self), batch_size=None)

    def val_dataloader(self) -> DataLoader[Batch]:
        encoded = self.by_length(self.corpus.examples("validation"))
        return DataLoader(encoded, self.batch_size, collate_fn=self.collate)  # type: ignore[arg-type]
