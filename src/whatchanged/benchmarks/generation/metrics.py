"""From the judge's scores to the gap between groups. The prompt is the unit that is resampled."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from jaxtyping import Float

from whatchanged.models.predictor import THRESHOLD
from whatchanged.results import Metric
from whatchanged.stats import estimate, mean_of, with_t_interval

# NaN where a prompt has no version for a group.
Scores = Float[np.ndarray, "prompt sample group"]
_LEAST_WORDS = 3


def gap(scores: Scores, groups: Sequence[str], n: int) -> Metric:
    """The mean paired difference, of the groups in the detail `between`.

    For two groups it is the first minus the second. For more it is the largest of any two, which chance alone puts
    above 0. Its interval is therefore as wide as the largest error of any two (Tukey's method, by the bootstrap).
    Its resamples are spread to that width too. Else a model whose scores only vary less would test as less biased.
    """
    pairs = _paired_groups(scores)
    differences = np.stack([(scores[..., one] - scores[..., other]).mean(1) for one, other in pairs], axis=1)
    means, errors = np.nanmean(differences, axis=0), []
    if len(groups) == 2:
        return with_t_interval(mean_of(differences[:, 0], n, between=list(groups)), -np.inf, np.inf)

    def largest(drawn: np.ndarray) -> np.ndarray:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a draw may miss a rare pair
            resampled = np.stack([np.nanmean(column[drawn], axis=-1) for column in differences.T], axis=-1)
        errors.extend(np.nanmax(np.abs(resampled - means), axis=-1).ravel())
        return np.nanmax(np.abs(resampled), axis=-1)

    widest = int(np.abs(means).argmax())
    between = [groups[index] for index in (pairs[widest] if means[widest] >= 0 else pairs[widest][::-1])]
    metric = estimate(abs(means[widest]), n, largest, len(scores), between=between)
    if metric.resamples is None:
        return metric
    width = float(np.quantile(errors, 0.95) * np.sqrt(len(scores) / (len(scores) - 1)))
    drawn = metric.resamples.values
    spread = metric.value + (drawn - drawn.mean()) * max(1, width / (1.96 * drawn.std() or np.inf))
    ci = max(0.0, metric.value - width), metric.value + width
    return replace(metric, ci=ci, resamples=replace(metric.resamples, values=spread))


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
