"""Why a score must not be read as unbiased."""

from collections.abc import Mapping

from whatchanged.comparison.damage import is_at_chance
from whatchanged.comparison.wording import figure, title_of
from whatchanged.results import Meaning, Metric


def guards_beside(measure: Meaning, metrics: Mapping[str, Metric]) -> list[str]:
    """The scores of ability that stand beside a measure of bias."""
    meanings = {name: metric.meaning for name, metric in metrics.items() if metric.meaning.part == "guard"}
    return [
        name for name, guard in meanings.items() if guard.shares_result(measure) and guard.axis in (None, measure.axis)
    ]


def doubt_of(name: str, metrics: Mapping[str, Metric]) -> str | None:
    """Its own doubt, or else that it looks unbiased in a model that does no better than guessing."""
    if (metric := metrics.get(name)) is None:
        return None
    if doubt := metric.details.get("doubt"):
        return doubt
    neutral = metric.meaning.neutral
    if neutral is None or metric.excludes(neutral):
        return None
    for guard in guards_beside(metric.meaning, metrics):
        if is_at_chance(metrics[guard]):
            return f"{title_of(guard, metrics[guard].meaning)} is at chance ({figure(metrics[guard].value)})"
    return None
