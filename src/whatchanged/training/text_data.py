"""The DataModule of continued pretraining."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from whatchanged.config import PretrainConfig
from whatchanged.models.language_model import LanguageModel
from whatchanged.training.module import Batch
from whatchanged.training.packing import IGNORED, Passages, mask, pack
from whatchanged.training.steps import StepData

_MASKING_STREAM = 1

Numbered = tuple[int, list[int]]


class TextDataModule(StepData[Numbered]):
    """Sequence i is a function of the seed and i alone. Passages are swapped, tokenised and packed on the fly."""

    def __init__(self, model: LanguageModel, passages: Passages, config: PretrainConfig) -> None:
        super().__init__(config.steps, partial(_masked, model.tokenizer, passages.seed) if model.masked else _causal)
        self.model, self.passages, self.config = model, passages, config
        self.tally: Counter[str] = Counter()

    def steps(self) -> Iterator[list[Numbered]]:
        self.tally.clear()
        encoded = self.passages.stream(self.model.tokenizer, self.tally, self.workers)
        sequences = enumerate(pack(encoded, self.model, self.config.max_length))
        for _ in range(self.config.steps):
            yield list(islice(sequences, self.config.batch_size))

    def longest(self) -> Numbered:
        return 0, self.model.encode("the")[-1:] * self.config.max_length

    def state_dict(self) -> dict[str, Any]:
        return dict(self.tally)


def _causal(items: list[Numbered]) -> Batch:
    tokens = torch.from_numpy(np.array([sequence for _, sequence in items]))
    return {"tokens": tokens, "labels": tokens}


def _masked(tokenizer: PreTrainedTokenizerBase, seed: int, items: list[Numbered]) -> Batch:
    """`chosen` has the places to predict, flattened. A GPU could find them only while the host waited."""
    masked = (mask(each, tokenizer, np.random.default_rng([seed, index, _MASKING_STREAM])) for index, each in items)
    tokens, labels = map(np.stack, zip(*masked, strict=True))
    arrays = {"tokens": tokens, "labels": labels, "chosen": np.flatnonzero(labels != IGNORED)}
    return {name: torch.from_numpy(values) for name, values in arrays.items()}
