"""Whether an arm is less biased, from its verdicts against each of its references."""

from collections.abc import Mapping

from whatchanged.comparison.study import Arm
from whatchanged.comparison.verdicts import INCONCLUSIVE, LESS, MORE
from whatchanged.results import Metric

MIXED, COLLAPSED, UNMEASURED = "mixed", "collapsed", "not measured"


def bias_measures(metrics: Mapping[str, Metric]) -> list[str]:
    """The language model's primary measures of gender bias. The stereotype gap, as the most sensitive, comes first."""
    meanings = {name: metric.meaning for name, metric in metrics.items() if not metric.meaning.of_classifier}
    names = [
        name
        for name, meaning in meanings.items()
        if meaning.primary and meaning.axis == "gender" and meaning.neutral is not None
    ]
    return sorted(names, key=lambda name: meanings[name].analysis != "total_effect")


def verdicts_on(arm: Arm, metric: str) -> dict[str, str | None]:
    """By reference, with the closest one last: the control, if there is one."""
    return {reference: changes[metric].verdict for reference, changes in arm.contrasts.items() if metric in changes}


def improved(arm: Arm, metric: str) -> bool:
    """Whether the metric is less biased against every reference."""
    return set(verdicts_on(arm, metric).values()) == {LESS}


def worsened(arm: Arm, metric: str) -> bool:
    """Whether the metric is more biased against the closest reference."""
    return list(verdicts_on(arm, metric).values())[-1:] == [MORE]


def answer_of(arm: Arm) -> str:
    """An arm is less biased if one primary measure improved and none worsened, and more biased the other way round."""
    if arm.collapsed:
        return COLLAPSED
    measures = [name for name in bias_measures(arm.metrics) if verdicts_on(arm, name)]
    if not measures:
        return UNMEASURED
    better, worse = (any(moved(arm, name) for name in measures) for moved in (improved, worsened))
    if better and worse:
        return MIXED
    return LESS if better else MORE if worse else INCONCLUSIVE


def is_clearly_biased(metric: Metric) -> bool:
    """Whether the interval of one model's score leaves out the unbiased value."""
    neutral = metric.meaning.neutral
    return neutral is not None and metric.ci is not None and not metric.ci[0] <= neutral <= metric.ci[1]
