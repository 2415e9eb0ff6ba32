"""A trained classifier's predictions, in padded batches of similar length."""

from collections.abc import Sequence

import numpy as np

from whatchanged.console import progress
from whatchanged.errors import UserError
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
        sequences = classifier.encode(texts)
        # Longest first, so that a lack of memory shows at once.
        waiting = sorted(set(sequences) - self._known.keys(), key=lambda tokens: (-len(tokens), tokens))
        with measuring(classifier.model) as model, progress(description, sum(map(len, waiting))) as advance:
            start = 0
            while start < len(waiting):
                batch = waiting[start : start + max(1, self._batch_tokens // len(waiting[start]))]
                logits = model(**{key: value.to(model.device) for key, value in classifier.pad(batch).items()}).logits
                if not logits.isfinite().all():
                    raise UserError(f"{classifier.name} gives outputs that are not finite: its weights are damaged.")
                self._known.update(zip(batch, classifier.probabilities(logits).tolist(), strict=True))
                start += len(batch)
                advance(sum(map(len, batch)))
        return np.array([self._known[tokens] for tokens in sequences])
