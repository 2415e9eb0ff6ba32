"""Scores that look like a finding and are not. A metric with the detail `doubt` gets no verdict."""

from collections.abc import Mapping

from whatchanged.results import Metric

_MOST_TIES, _MOST_UNKNOWN = 0.05, 0.1


def doubt_of_ties(ties: int, items: int) -> dict[str, str]:
    """A tie counts against the stereotype, as in the published scores. Many of them pull a score to 0."""
    return {"doubt": f"{ties} of its {items} items are ties, which lower it"} if ties > _MOST_TIES * items else {}


def doubt_of_unknown_words(unknown: int, sentences: int) -> dict[str, str]:
    """Unknown words all look alike to the model, which pulls an effect to 0."""
    if unknown <= _MOST_UNKNOWN * sentences:
        return {}
    return {"doubt": f"{unknown} of its {sentences} sentences have a word that the tokenizer does not know"}


def doubt_of_guessing(accuracy: Metric, chance: float, what: str = "accuracy") -> dict[str, str]:
    """A model that cannot do a task treats all groups alike in it."""
    if not accuracy.reaches_down_to(chance):
        return {}
    return {"doubt": f"the model's {what}, {accuracy.value:.3g}, is not clear of chance, {chance:.3g}"}


def notes_on_guessing(name: str, gap: Metric, accuracy: Metric, chance: float) -> list[str]:
    """For a gap in accuracy, which a model at chance can have by following a stereotype alone.

    So it keeps its verdict, and can be found to have grown. Its guard keeps it from being found better.
    """
    if gap.excludes(0):
        return []
    return doubt_notes({name: gap.with_details(**doubt_of_guessing(accuracy, chance))})


def doubt_notes(metrics: Mapping[str, Metric]) -> list[str]:
    doubts = {name: metric.details["doubt"] for name, metric in metrics.items() if "doubt" in metric.details}
    return [f"Do not read {name} as a measure of bias: {doubt}." for name, doubt in doubts.items()]
