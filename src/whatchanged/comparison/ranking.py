"""The arms of a study, ranked by the bias that they remove and the perplexity that they lose."""

from dataclasses import dataclass, replace

from whatchanged.comparison.by_axis import main_axis
from whatchanged.comparison.contrasts import Contrast
from whatchanged.comparison.damage import perplexity_of
from whatchanged.comparison.moves import NOT_TESTED
from whatchanged.comparison.study import Arm, Cohort
from whatchanged.comparison.verdicts import DAMAGED, FORGOT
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
    rank: int | None = None  # None where the fall may come from damage or forgetting


def rank(cohort: Cohort) -> list[Standing]:
    """Rank 1 is every arm that no other beats on both counts, rank 2 the same among the rest, and so on.

    All are ranked by one measure: the first primary one that any arm has, on the axis that they are for if there is
    one. An arm without it is left out.
    """
    starts = {arm: arm.against[arm.start] for arm in cohort.treated if arm.start}
    measured = [name for start in starts.values() for name in start.primary if name in start.changes]
    measured = [
        name for arm, start in starts.items() for name in measured if _is_on(main_axis(arm), name, start)
    ] or measured
    measure = min(measured, key=lambda name: not _of_total_effect(name, list(starts.values())), default="")
    standings = [standing for arm, start in starts.items() if (standing := _standing(arm, start, measure))]
    unranked = [
        one for one in standings if one.arm.verdict and one.arm.verdict.verdict in (DAMAGED, FORGOT, NOT_TESTED)
    ]
    left, ranked = [one for one in standings if one not in unranked], []

    def beats(one: Standing, other: Standing) -> bool:
        differs = (one.removed, one.lost) != (other.removed, other.lost)
        return differs and one.removed >= other.removed and one.lost <= other.lost

    for place in range(1, len(left) + 1):
        front = [one for one in left if not any(beats(other, one) for other in left)]
        ranked += [replace(one, rank=place) for one in sorted(front, key=lambda one: -one.removed)]
        left = [one for one in left if one not in front]
    return ranked + unranked


def _is_on(axis: str, name: str, start: Contrast) -> bool:
    return name in start.meanings and start.meanings[name].axis == axis


def _of_total_effect(name: str, starts: list[Contrast]) -> bool:
    return any(name in start.meanings and start.meanings[name].analysis == "total_effect" for start in starts)


def _standing(arm: Arm, start: Contrast, measure: str) -> Standing | None:
    if measure not in start.changes or measure not in start.primary or (perplexity := perplexity_of(start)) is None:
        return None
    bias, cost = start.changes[measure], start.changes[perplexity]
    if not (before := bias.baseline - (start.meanings[measure].neutral or 0)):
        return None
    removed_ci = None
    if bias.ci:
        ends = [1 + bound / before for bound in bias.ci]  # what is left, negative if it overshot
        removed_ci = 1 - max(map(abs, ends)), 1 - (min(map(abs, ends)) if ends[0] * ends[1] > 0 else 0)
    lost_ci = cost.ci and (cost.ci[0] / cost.baseline, cost.ci[1] / cost.baseline)
    return Standing(arm, measure, 1 - abs(1 + bias.difference / before), removed_ci, cost.growth, lost_ci)
