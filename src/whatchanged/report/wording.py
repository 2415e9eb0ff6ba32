"""How metrics and figures are written out."""

import re
from collections.abc import Sequence

from whatchanged.results import Meaning, Metric

_DIRECTIONS = {"cost": "lower is better", "retention": "higher is better", "task": "higher is better"}


def title_of(name: str, meaning: Meaning) -> str:
    return meaning.title or name


def direction_of(meaning: Meaning) -> str | None:
    """Which way is better, in a few words."""
    return _DIRECTIONS.get(meaning.role) if meaning.neutral is None else f"{meaning.neutral:g} is unbiased"


def number(value: float, metric: Metric, sign: str = "", fewer: int = 0) -> str:
    """As many decimals as suit the metric's size."""
    size = max(map(abs, (metric.value, *(metric.ci or ()))))
    if size >= 1e6:
        return f"{value:{sign}.2e}"
    return f"{value:{sign}.{(2 if size >= 5 else 3 if size >= 0.2 else 4) - fewer}f}"


def interval(bounds: Sequence[float] | None, metric: Metric, fewer: int = 0) -> str:
    return f"[{', '.join(number(bound, metric, fewer=fewer) for bound in bounds)}]" if bounds else ""


def listed(words: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def sentence(text: str) -> str:
    """Only our own lower-case openings are raised: a metric's or a model's name stays as it is."""
    return re.sub("^the ", "The ", text) + "."
