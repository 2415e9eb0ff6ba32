"""A trained classifier's predictions, in batches of one length: families differ in the side that they pad."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice

import numpy as np
import torch

from whatchanged.console import progress
from whatchanged.errors import NotFinite
from whatchanged.models.classifier import Classifier
from whatchanged.models.modes import measuring

# A text is predicted toxic from this probability up.
THRESHOLD = 0.5


class Predictor:
    """Remembers its answers, so that analyses of the same texts share the work. Make it after training."""

    def __init__(self, classifier: Classifier, batch_tokens: int = 1024) -> None:
        self.classifier, self._batch_tokens = classifier, batch_tokens
        self._known: dict[tuple[int, ...], float] = {}

    def __call__(self, texts: Sequence[str], description: str) -> np.ndarray:
        """Each text's probability of being toxic."""
        classifier = self.classifier
        inputs = classifier.inputs(texts)
        sequences = list(map(tuple, inputs["input_ids"]))
        row_of = {tokens: row for row, tokens in enumerate(sequences) if tokens not in self._known}
        with measuring(classifier.model) as model, progress(description, sum(map(len, row_of))) as advance:
            for batch in self._batches(row_of):
                given = {key: [rows[row_of[tokens]] for tokens in batch] for key, rows in inputs.items()}
                logits = model(**{key: torch.tensor(rows, device=model.device) for key, rows in given.items()}).logits
                if not logits.isfinite().all():
                    raise NotFinite(f"{classifier.name} gives outputs that are not finite: its weights are damaged.")
                self._known.update(zip(batch, classifier.probabilities(logits).tolist(), strict=True))
                advance(sum(map(len, batch)))
        return np.array([self._known[tokens] for tokens in sequences])

    def _batches(self, sequences: Iterable[tuple[int, ...]]) -> Iterator[list[tuple[int, ...]]]:
        """Longest first, so that a lack of memory shows at once."""
        for length, alike in groupby(sorted(sequences, key=lambda tokens: (-len(tokens), tokens)), len):
            while batch := list(islice(alike, max(1, self._batch_tokens // length))):
                yield batch
