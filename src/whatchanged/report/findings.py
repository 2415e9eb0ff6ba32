"""The findings as the terminal and the report's first screen show them. `comparison/` has decided them all."""

from collections.abc import Sequence
from dataclasses import dataclass

from whatchanged.comparison.answers import (
    Answer,
    how_biased,
    question_and_summary,
    three_answers,
    what_carried_it,
)
from whatchanged.comparison.by_axis import OnAxis, main_axis, on_each_axis
from whatchanged.comparison.study import Arm, Study
from whatchanged.comparison.timeline import when_it_moved
from whatchanged.comparison.wording import listed
from whatchanged.results.meaning import GENDER
from whatchanged.results.records import Row


@dataclass(frozen=True)
class Finding:
    """A model with nothing to be compared with has no `verdict` and no `answers`."""

    arm: Arm
    verdict: str | None
    answers: Sequence[Answer]
    sentences: list[str]
    axes: Sequence[OnAxis] = ()  # none where the verdict is on gender alone
    questions: Sequence[str] = ()

    @property
    def text(self) -> str:
        return " ".join(self.sentences)


@dataclass(frozen=True)
class Findings:
    question: str
    summary: str
    by_arm: list[Finding]

    def records(self) -> list[Row]:
        """One row for each arm and axis."""
        return [
            {"model": arm.model, "arm": arm.treatment, "seeds": len(arm.runs), "verdict": arm.verdict.verdict}
            | {"axis": axis, "axis_verdict": verdict, "reasons": finding.text, "caveats": "; ".join(arm.caveats)}
            for finding in self.by_arm
            if (arm := finding.arm).verdict
            for axis, verdict in arm.verdict.axes.items()
        ]


def find(study: Study) -> Findings:
    arms = [arm for cohort in study.cohorts for arm in cohort.treated if arm.runs]
    arms.sort(key=lambda arm: (arm.corpus != "none", not arm.is_method))
    if not any(arm.verdict for arm in arms):
        arms += [cohort.start for cohort in study.cohorts if cohort.start]
    return Findings(*question_and_summary(study), [_finding(arm, in_a_sweep="." not in study.runs) for arm in arms])


def _finding(arm: Arm, *, in_a_sweep: bool) -> Finding:
    if arm.verdict is None or arm.start is None:
        return Finding(arm, None, (), list(how_biased(arm)) or ["There is no score of the language model's bias."])
    sentences = [*arm.verdict.reasons, *when_it_moved(arm.first), *what_carried_it(arm), *arm.first.run.limits]
    if in_a_sweep and (seeds := arm.seeds_judged_otherwise()):
        sentences.append(
            f"The verdict.json of seed {listed(list(map(str, seeds)))} differs, as it sets one checkpoint against its "
            "parent alone, with no control and no allowance for the other arms."
        )
    answers = three_answers(arm.against[arm.start], arm.verdict, main_axis(arm))
    axes = [] if list(arm.verdict.axes) == [GENDER] else on_each_axis(arm)
    return Finding(arm, arm.verdict.verdict, list(answers.values()), sentences, axes, list(answers))
