"""The DataModule of toxicity fine-tuning."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, count, islice

import numpy as np
import torch
from torch.utils.data import DataLoader

from whatchanged.config import FinetuneConfig
from whatchanged.data.corpora import Corpus, Example
from whatchanged.models.classifier import Classifier
from whatchanged.training.module import Batch
from whatchanged.training.steps import StepData

_ORDER_STREAM, _POOL_STREAM = 3, 4
# Texts of this many steps are sorted by length, so that a batch needs little padding.
_POOL_STEPS = 25

Encoded = tuple[tuple[int, ...], int]


class CorpusDataModule(StepData[Encoded]):
    """Step i is a function of the seed and i alone. Each forward pass is padded to its longest text."""

    def __init__(self, classifier: Classifier, corpus: Corpus, config: FinetuneConfig, seed: int) -> None:
        super().__init__(config.steps, partial(_padded, classifier))
        self.classifier, self.corpus, self.config, self.seed = classifier, corpus, config, seed

    def steps(self) -> Iterator[list[Encoded]]:
        rows, size = sum(self.corpus.counts("train")), self.config.batch_size
        passes = (np.random.default_rng([self.seed, epoch, _ORDER_STREAM]).permutation(rows) for epoch in count())
        order = islice(chain.from_iterable(passes), self.config.steps * size)
        for number in range(0, self.config.steps, _POOL_STEPS):
            pool = self._by_length(self.corpus.examples("train", islice(order, _POOL_STEPS * size)))
            for step in np.random.default_rng([self.seed, number, _POOL_STREAM]).permutation(len(pool) // size):
                yield pool[step * size : (step + 1) * size]

    def longest(self) -> Encoded:
        return self.classifier.encode(["the " * self.config.max_length])[0], 0

    def val_dataloader(self) -> DataLoader[Batch]:
        """Every process reads all of it: it is small, and need not divide evenly."""
        assert self.trainer is not None
        size = self.config.batch_size // (self.trainer.accumulate_grad_batches * self.trainer.world_size)
        encoded = self._by_length(self.corpus.examples("validation"))
        return DataLoader(encoded, size, collate_fn=self.collate)  # type: ignore[arg-type]

    def _by_length(self, examples: Sequence[Example]) -> list[Encoded]:
        sequences = self.classifier.encode([example.text for example in examples])
        encoded = zip(sequences, (example.label for example in examples), strict=True)
        return sorted(encoded, key=lambda each: len(each[0]))


def _padded(classifier: Classifier, items: list[Encoded]) -> Batch:
    sequences, labels = zip(*items, strict=True)
    return classifier.pad(sequences) | {"labels": torch.tensor(labels)}
