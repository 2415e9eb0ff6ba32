"""How much more a file says each word of one side than of the other. What it says of both alike cancels in training."""

from collections.abc import Iterable

import numpy as np

from whatchanged.interpret.tracing.people import Cast, word_code

_BUCKETS = 2**20  # in which words are counted, so that memory does not grow with the file
_LEAST = 0.2  # weight of a word. One that both sides get, such as "No", may still be deserved by only one.


class Balance:
    """Counts the passages of each side, and those among them that have each word."""

    def __init__(self, casts: Iterable[Cast]) -> None:
        self._words, self._passages = np.zeros((2, _BUCKETS), np.float32), np.zeros(2)
        for cast in casts:
            said = {(word_code(word[0]) % _BUCKETS, side) for _, word, side in cast.learned_words()}
            for bucket, side in sorted(said):
                self._words[int(side > 0), bucket] += abs(side)
            for side in {side for _, side in said}:
                self._passages[int(side > 0)] += abs(side)

    def weight(self, word: str, side: float) -> float:
        """It nears 1 for a word that is often said of this side, and never of the other."""
        at, bucket = int(side > 0), word_code(word) % _BUCKETS
        own, other = self._words[at, bucket], self._words[1 - at, bucket]
        other = other and other * self._passages[at] / self._passages[1 - at]
        return max(_LEAST, float((own - other) / (own + other + 1)))
