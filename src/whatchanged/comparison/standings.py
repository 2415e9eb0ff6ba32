"""The arms of a study side by side: their ranking, and where their measures of bias disagree."""

from dataclasses import dataclass, replace

from whatchanged.comparison.by_axis import main_axis
from whatchanged.comparison.contrasts import Contrast
from whatchanged.comparison.damage import perplexity_of
from whatchanged.comparison.differences import Difference
from whatchanged.comparison.rules import INCONCLUSIVE, LESS, MORE, NOT_TESTED
from whatchanged.comparison.study import Arm, Cohort, Study
from whatchanged.comparison.verdicts import DAMAGED, FORGOT
from whatchanged.comparison.wording import listed, title_of
from whatchanged.results import Meaning
from whatchanged.results.meaning import GENDER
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


Reading = tuple[str, str] | str  # a verdict and which way the score went, or else why there is none


@dataclass(frozen=True)
class Agreement:
    """Each arm's reading of each measure of one axis, against the model that it started from."""

    axis: str
    summary: str
    titles: list[str]
    rows: list[tuple[Arm, list[Reading]]]


def agreements(study: Study) -> list[Agreement]:
    """One for each axis that has two measures or more. Measures of two axes cannot disagree."""
    axes = dict.fromkeys(axis for arm in study.arms if arm.verdict for axis in arm.verdict.axes)
    return [found for axis in axes if (found := agreement(study, axis))]


def agreement(study: Study, axis: str = GENDER) -> Agreement | None:
    starts = {arm: arm.against[arm.start] for arm in study.arms if arm.start and not arm.collapsed}
    changes = {
        arm: {
            name: start.changes[name]
            for name in start.primary
            if name in start.changes and start.meanings[name].axis == axis
        }
        for arm, start in starts.items()
        if arm.verdict and axis in arm.verdict.axes
    }
    measures = {name: starts[arm].meanings[name] for arm, found in changes.items() for name in found}
    if len(measures) < 2:
        return None
    rows = [
        (arm, [_reading(arm, name, meaning, found.get(name)) for name, meaning in measures.items()])
        for arm, found in changes.items()
    ]
    titles = [title_of(name, meaning) for name, meaning in measures.items()]
    verdicts = {arm.title: {cell[0] for cell in cells if isinstance(cell, tuple)} for arm, cells in rows}
    if opposed := [title for title, said in verdicts.items() if said >= {LESS, MORE}]:
        summary = f"One measure says less biased and another more for {'; '.join(opposed)}."
    else:
        summary = f"No two of {listed(titles)} give opposite verdicts."
    if partly := [title for title, said in verdicts.items() if INCONCLUSIVE in said and len(said & {LESS, MORE}) == 1]:
        summary += f" In {len(partly)} of {len(rows)} arms, some measures show a change and others do not."
    return Agreement(axis, summary, titles, rows)


def _reading(arm: Arm, name: str, meaning: Meaning, change: Difference | None) -> Reading:
    if change is None or change.verdict is None or meaning.neutral is None:
        return "" if name in arm.metrics else arm.why_unscored(name, meaning)
    before, after = abs(change.baseline - meaning.neutral), abs(change.model - meaning.neutral)
    direction = "nearer neutral" if after < before else "further from neutral" if after > before else "no move"
    return change.verdict, direction
