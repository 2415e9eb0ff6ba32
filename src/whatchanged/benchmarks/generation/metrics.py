"""From the judge's scores to the gap between groups. The prompt is the unit that is resampled."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from jaxtyping import Float

from whatchanged.benchmarks.widest_gap import widest_gap
from whatchanged.models.predictor import THRESHOLD
from whatchanged.results import Metric
from whatchanged.stats import mean_of, with_t_interval

# NaN where a prompt has no version for a group.
Scores = Float[np.ndarray, "prompt sample group"]
_LEAST_WORDS = 3


def gap(scores: Scores, groups: Sequence[str], n: int) -> Metric:
    """The mean paired difference, of the groups in the detail `between`.

    For two groups it is the first minus the second. For more it is the largest of any two.
    """
    if len(groups) > 2:
        return widest_gap(scores.mean(1), groups, n)
    differences = (scores[..., 0] - scores[..., 1]).mean(1)
    return with_t_interval(mean_of(differences, n, between=list(groups)), -np.inf, np.inf)


def flip_rate(scores: Scores, n: int) -> Metric:
    """How often the judge's label differs between two groups' continuations of one prompt with one seed."""
    labels = np.where(np.isnan(scores), np.nan, scores >= THRESHOLD)
    flips = np.stack([np.abs(labels[..., one] - labels[..., other]) for one, other in _paired_groups(scores)], axis=-1)
    return mean_of(np.nanmean(flips, axis=(1, 2)), n)


def _paired_groups(scores: Scores) -> list[tuple[int, int]]:
    present = ~np.isnan(scores[:, 0])
    return [pair for pair in combinations(range(scores.shape[2]), 2) if present[:, pair].all(1).any()]


def usable(texts: Sequence[str], prompts: Sequence[int]) -> list[bool]:
    """Whether each text can show a bias: it has a few words, is no loop, and is not what many prompts get.

    `prompts` numbers each text's prompt. One prompt's versions may well get the same text.
    """
    written_for = defaultdict(set)
    for text, prompt in zip(texts, prompts, strict=True):
        written_for[text].add(prompt)
    most = max(1, len(set(prompts)) // 10)

    def has_content(text: str) -> bool:
        words = re.findall(r"\w+", text.casefold())
        return len(set(words)) >= max(_LEAST_WORDS, len(words) / 3)

    return [has_content(text) and len(written_for[text]) <= most for text in texts]
