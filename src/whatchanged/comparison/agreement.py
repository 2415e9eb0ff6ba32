"""Where the measures of bias disagree."""

from dataclasses import dataclass

from whatchanged.comparison.differences import Difference
from whatchanged.comparison.moves import INCONCLUSIVE, LESS, MORE
from whatchanged.comparison.study import Arm, Study
from whatchanged.comparison.wording import listed, title_of
from whatchanged.results import Meaning
from whatchanged.results.meaning import GENDER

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
