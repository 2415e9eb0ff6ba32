"""The DataModule of continued pretraining."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch

from whatchanged.config import PretrainConfig
from whatchanged.models.language_model import LanguageModel
from whatchanged.training.module import Batch
from whatchanged.training.packing import Passages, mask, pack
from whatchanged.training.steps import StepData

_MASKING_STREAM = 1


class TextDataModule(StepData[tuple[int, list[int]]]):
    """Sequence i is a function of the seed and i alone. Passages are swapped, tokenised and packed on the fly."""

    def __init__(self, model: LanguageModel, passages: Passages, config: PretrainConfig) -> None:
        super().__init__(config.steps)
        self.model, self.passages, self.config = model, passages, config
        self.tally: Counter[str] = Counter()

    def steps(self) -> Iterator[list[tuple[int, list[int]]]]:
        self.tally.clear()
        sequences = enumerate(pack(self.passages.stream(self.tally), self.model, self.config.max_length))
        for _ in range(self.config.steps):
            yield list(islice(sequences, self.config.batch_size))

    def collate(self, items: list[tuple[int, list[int]]]) -> Batch:
        tokens, labels = zip(*(self._example(*item) for item in items), strict=True)
        return {"tokens": torch.from_numpy(np.stack(tokens)), "labels": torch.from_numpy(np.stack(labels))}

    def state_dict(self) -> dict[str, Any]:
        return dict(self.tally)

    def _example(self, index: int, sequence: list[int]) -> tuple[np.ndarray, np.ndarray]:
        if self.model.masked:
            return mask(sequence, self.model, np.random.default_rng([self.passages.seed, index, _MASKING_STREAM]))
        return np.array(sequence), np.array(sequence)
