"""A trained classifier's predictions, in batches of one length: families differ in the side that they pad."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np
import torch

from whatchanged.console import progress
from whatchanged.errors import NotFinite
from whatchanged.models.batching import Automatic, Batches, token_bytes
from whatchanged.models.classifier import Classifier
from whatchanged.models.modes import measuring
from whatchanged.models.transfers import upload

# A text is predicted toxic from this probability up.
THRESHOLD = 0.5
_BATCH_TOKENS = Automatic(1_024)


class Predictor:
    """Remembers its answers, so that analyses of the same texts share the work. Make it after training."""

    def __init__(self, classifier: Classifier, batch_tokens: int = _BATCH_TOKENS) -> None:
        self.classifier, self._batch_tokens = classifier, batch_tokens
        self._known: dict[tuple[int, ...], float] = {}

    def __call__(self, texts: Sequence[str], description: str) -> np.ndarray:
        """Each text's probability of being toxic."""
        classifier = self.classifier
        inputs = classifier.inputs(texts)
        sequences = list(map(tuple, inputs["input_ids"]))
        row_of = {tokens: row for row, tokens in enumerate(sequences) if tokens not in self._known}
        # Longest first, so that a lack of memory shows at once.
        new, found = sorted(row_of, key=lambda tokens: (-len(tokens), tokens)), []
        with measuring(classifier.model), progress(description, sum(map(len, new))) as advance:
            for length, alike in groupby(new, len):
                for logits in self._logits(inputs, [row_of[tokens] for tokens in alike], length):
                    found.append(logits)
                    advance(length * len(logits))
        if found:
            if not (logits := torch.cat(found)).isfinite().all():
                raise NotFinite(f"{classifier.name} gives outputs that are not finite: its weights are damaged.")
            self._known.update(zip(new, classifier.probabilities(logits).tolist(), strict=True))
        return np.array([self._known[tokens] for tokens in sequences])

    def _logits(self, inputs: Mapping[str, list[list[int]]], rows: list[int], length: int) -> Iterator[torch.Tensor]:
        """Of the `rows` of `inputs`, which all have this length, a batch at a time."""
        model = self.classifier.model

        def run(batch: slice) -> torch.Tensor:
            given = {key: upload([values[row] for row in rows[batch]], model.device) for key, values in inputs.items()}
            return model(**given).logits

        tokens = Batches.of(self._batch_tokens, model.device, token_bytes(model, length)).size
        return (logits for _, logits in Batches(max(1, tokens // length)).map(run, len(rows)))
