"""Which rows are flagged, and whether the others still lean.

In fair data, what a row teaches does not depend on whom it is about. A harmful score then has as many matches among the
helpful ones, which so estimate the false discoveries above any cut, as in the knockoff filter (Barber & Candès 2015).
"""

import numpy as np
from jaxtyping import Bool, Float, Int

FALSE_DISCOVERIES = 0.2
_UNSEEN = 2  # matches that are assumed besides those seen, so that a short run of luck flags nothing
_CLEAR_LEAN, _SHARE_LEFT = 3, 0.2


def flagged(scores: Float[np.ndarray, " row"], sides: Int[np.ndarray, " row"]) -> Bool[np.ndarray, " row"]:
    """The rows from the lowest cut at which fair data would give at most `FALSE_DISCOVERIES` of them.

    A side's harmful rows are matched by its own rows that teach the opposite, or by the other side's rows that teach
    the same, in proportion to the sizes of the sides. The larger count is taken.
    """
    cuts = np.sort(scores[scores > 0])

    def reaching(values: np.ndarray) -> Int[np.ndarray, " cut"]:
        return len(values) - np.searchsorted(np.sort(values), cuts)

    expected = np.full(len(cuts), float(_UNSEEN))
    for side in (1, -1):
        own, other = scores[sides == side], scores[sides == -side]
        expected += np.maximum(reaching(-own), reaching(-other) * len(own) / max(1, len(other)))
    passing = cuts[expected <= FALSE_DISCOVERIES * reaching(cuts)]
    return scores >= (passing[0] if len(passing) else np.inf)


def still_leans(scores: Float[np.ndarray, " row"], dropped: Bool[np.ndarray, " row"]) -> bool:
    """Whether the rows that are kept are clearly harmful as a whole, and by more than a small share of all harm."""
    kept = scores[~dropped].astype(float)
    return bool(kept.sum() > max(_CLEAR_LEAN * np.sqrt(kept @ kept), _SHARE_LEFT * scores.sum(dtype=float)))
