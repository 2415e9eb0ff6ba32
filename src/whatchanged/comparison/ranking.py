"""The arms of a study, ranked by the bias that they remove and the perplexity that they lose."""

from dataclasses import dataclass, replace

from whatchanged.comparison.answers import bias_measures
from whatchanged.comparison.study import Arm, Cohort
from whatchanged.comparison.verdicts import perplexity_of
from whatchanged.stats import Interval


@dataclass(frozen=True)
class Standing:
    """`removed` is a fraction of the starting distance from neutral, and `lost` one of the starting perplexity."""

    arm: Arm
    measure: str
    removed: float
    removed_ci: Interval | None
    lost: float
    lost_ci: Interval | None
    rank: int | None = None  # None for a collapsed model


def rank(cohort: Cohort) -> list[Standing]:
    """Rank 1 is every arm that no other beats on both counts, rank 2 the same among the rest, and so on."""
    standings = [standing for arm in cohort.treated if (standing := _standing(arm))]
    left, ranked = [each for each in standings if not each.arm.collapsed], []

    def beats(one: Standing, other: Standing) -> bool:
        differs = (one.removed, one.lost) != (other.removed, other.lost)
        return differs and one.removed >= other.removed and one.lost <= other.lost

    for place in range(1, len(left) + 1):
        front = [each for each in left if not any(beats(other, each) for other in left)]
        ranked += [replace(each, rank=place) for each in sorted(front, key=lambda each: -each.removed)]
        left = [each for each in left if each not in front]
    return ranked + [each for each in standings if each.arm.collapsed]


def _standing(arm: Arm) -> Standing | None:
    changes = arm.contrasts[arm.start] if arm.start else {}
    measure = next((name for name in bias_measures(arm.metrics) if name in changes), None)
    if measure is None or (perplexity := perplexity_of(arm.metrics)) is None or perplexity not in changes:
        return None
    bias, cost = changes[measure], changes[perplexity]
    if not (before := bias.baseline - (arm.metrics[measure].meaning.neutral or 0)):
        return None
    removed_ci = None
    if bias.ci:
        ends = [1 + bound / before for bound in bias.ci]  # what is left, negative if it overshot
        removed_ci = 1 - max(map(abs, ends)), 1 - (min(map(abs, ends)) if ends[0] * ends[1] > 0 else 0)
    lost_ci = cost.ci and (cost.ci[0] / cost.baseline, cost.ci[1] / cost.baseline)
    return Standing(
        arm, measure, 1 - abs(1 + bias.difference / before), removed_ci, cost.difference / cost.baseline, lost_ci
    )
