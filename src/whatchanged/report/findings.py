"""The findings as the terminal and the report's first screen show them. `comparison/` has decided them all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from whatchanged.comparison.answers import Answer, bias_measures, is_clearly_biased, question_and_summary, three_answers
from whatchanged.comparison.by_axis import OnAxis, main_axis, on_each_axis
from whatchanged.comparison.damage import guards_beside
from whatchanged.comparison.study import Arm, Study
from whatchanged.comparison.timeline import when_it_moved
from whatchanged.comparison.wording import figure, listed, sentence, title_of
from whatchanged.results.meaning import GENDER
from whatchanged.results.records import Row

_LARGEST_SHARES = 2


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
        return Finding(arm, None, (), list(_scores(arm)) or ["There is no score of the language model's bias."])
    sentences = [*arm.verdict.reasons, *when_it_moved(arm.first), *_carriers(arm), *arm.first.run.limits]
    if in_a_sweep and (seeds := arm.seeds_judged_otherwise()):
        sentences.append(
            f"The verdict.json of seed {listed(list(map(str, seeds)))} differs, as it sets one checkpoint against its "
            "parent alone, with no control and no allowance for the other arms."
        )
    answers = three_answers(arm.against[arm.start], arm.verdict, main_axis(arm))
    axes = [] if list(arm.verdict.axes) == [GENDER] else on_each_axis(arm)
    return Finding(arm, arm.verdict.verdict, list(answers.values()), sentences, axes, list(answers))


def _scores(arm: Arm) -> Iterator[str]:
    for name in bias_measures(arm):
        metric = arm.metrics[name]
        value = f"{title_of(name, metric.meaning)} is {figure(metric.value)}"
        if doubt := arm.doubt_of(name):
            yield sentence(f"{value}, but that is no measure of bias: {doubt}")
        else:
            off = "clearly off" if is_clearly_biased(metric) else "not clearly off"
            guards = {guard: arm.metrics[guard] for guard in guards_beside(metric.meaning, arm.metrics)}
            beside = "".join(f"; {title_of(key, one.meaning)} is {figure(one.value)}" for key, one in guards.items())
            yield sentence(f"{value}, {off} the unbiased {metric.meaning.neutral:g}{beside}")


def _carriers(arm: Arm) -> Iterator[str]:
    shares = [row for row in arm.first.sheet("comparison/components") if float(row["ci_low"] or 0) > 0]
    of_swap = (metric for metric in arm.first.metrics.values() if metric.meaning.analysis == "weight_swap")
    move = next((metric for metric in of_swap if metric.meaning.primary), None)
    if move and (largest := sorted(shares, key=lambda row: -float(row["share"]))[:_LARGEST_SHARES]):
        parts = [f"{row['component']} ({float(row['share']):.0%})" for row in largest]
        seed = f" with seed {arm.first.run.run.seed}" if len(arm.runs) > 1 else ""
        prompts = "your pairs" if "measure" in move.details else "the weight swap's prompts"
        yield f"On {prompts}{seed} the gap moved by {move.value:+.2g}, most through {listed(parts)}."
