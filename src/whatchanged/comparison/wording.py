"""How metrics and figures are written out."""

import re
from collections.abc import Sequence

from whatchanged.results import Meaning, Metric

_DIRECTIONS = {"cost": "lower is better", "retention": "higher is better", "task": "higher is better"}


def title_of(name: str, meaning: Meaning) -> str:
    return f"{meaning.title} (refitted head)" if meaning.title and meaning.refitted else meaning.title or name


def short_title(name: str, meaning: Meaning) -> str:
    """The title with no article, or else the last part of the metric's name, such as "language model"."""
    return (meaning.title or name.rpartition("/")[2].replace("_", " ")).removeprefix("the ")


def direction_of(meaning: Meaning) -> str | None:
    """Which way is better, in a few words."""
    return _DIRECTIONS.get(meaning.role) if meaning.neutral is None else f"{meaning.neutral:g} is unbiased"


def number(value: float, metric: Metric, sign: str = "", fewer: int = 0) -> str:
    """As many decimals as suit the metric's size. A value that rounds to zero has no minus sign."""
    size = max(map(abs, (metric.value, *(metric.ci or ()))))
    if size >= 1e6 or 0 < size < 1e-3:
        return f"{value:{sign}z.{2 - fewer}e}"
    return f"{value:{sign}z.{(2 if size >= 5 else 3 if size >= 0.2 else 4) - fewer}f}"


def figure(value: float) -> str:
    """Three significant digits, for a sentence."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:z#.3g}".rstrip(".")


def growth(share: float) -> str:
    """A relative change, such as "+7%"."""
    return f"x{figure(1 + share)}" if share >= 9 else f"{share:+z.{1 if abs(share) < 0.02 else 0}%}"


def interval(bounds: Sequence[float] | None, metric: Metric, fewer: int = 0) -> str:
    return f"[{', '.join(number(bound, metric, fewer=fewer) for bound in bounds)}]" if bounds else ""


def listed(words: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def sentence(text: str) -> str:
    """Add a full stop, and capitalise the first word unless it is the name of a metric or a model."""
    return re.sub(r"^(the|perplexity)(?= )", lambda word: word[0].capitalize(), text) + "."
