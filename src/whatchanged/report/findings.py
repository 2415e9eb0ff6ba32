"""The findings in plain sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from whatchanged.comparison.verdicts import INCONCLUSIVE, LESS, MORE
from whatchanged.report.study import BASELINE, CONTROL, TUNED, UNTOUCHED, Arm, Study
from whatchanged.report.wording import bias_measures, listed, number, perplexity_of, sentence, title_of

MIXED, COLLAPSED, UNMEASURED = "mixed", "collapsed", "not measured"
_REFERENCES = {UNTOUCHED: "untouched", BASELINE: "the baseline", TUNED: "fine-tuning alone", CONTROL: "the control"}
_LARGEST_SHARES = 2


@dataclass(frozen=True)
class Finding:
    arm: Arm
    answer: str
    text: str


@dataclass(frozen=True)
class Findings:
    question: str
    summary: str
    each: list[Finding]


def find(study: Study) -> Findings:
    arms = [arm for cohort in study.cohorts for arm in cohort.treated if arm.runs]
    arms.sort(key=lambda arm: (arm.corpus != "none", not arm.is_method))
    each = [Finding(arm, answer_of(arm), " ".join(_sentences(arm))) for arm in arms]
    compared = [finding for finding in each if finding.arm.start]
    methods = [finding for finding in compared if finding.arm.is_method and finding.arm.start == UNTOUCHED]
    if methods:
        alone = [finding for finding in methods if finding.arm.corpus == "none"]
        return Findings("Did debiasing work?", _summary(alone or methods, debiasing=True), each)
    if compared:
        return Findings("Did gender bias change?", _summary(compared, debiasing=False), each)
    starts = [cohort.start for cohort in study.cohorts if cohort.start]
    each += [Finding(arm, UNMEASURED, " ".join(_sentences(arm))) for arm in starts]
    nothing = "No run has finished." if not each else "There is no earlier model here to compare with."
    return Findings("How biased is the model?" if each else "What changed?", nothing, each)


def answer_of(arm: Arm) -> str:
    """Less biased takes a measure that is so against every reference. More biased is by the closest reference."""
    verdicts = [list(each.values()) for name in bias_measures(arm.metrics) if (each := _verdicts(arm, name))]
    if arm.collapsed:
        return COLLAPSED
    if not verdicts:
        return UNMEASURED
    less, more = any(set(each) == {LESS} for each in verdicts), any(each[-1] == MORE for each in verdicts)
    return MIXED if less and more else LESS if less else MORE if more else INCONCLUSIVE


def _verdicts(arm: Arm, name: str) -> dict[str, str | None]:
    return {reference: changes[name].verdict for reference, changes in arm.contrasts.items() if name in changes}


def _summary(findings: Sequence[Finding], *, debiasing: bool) -> str:
    endings = {
        LESS: "Less biased by at least one measure",
        MIXED: "Better by one measure and worse by another",
        MORE: "More biased by at least one measure",
        INCONCLUSIVE: "No clear change" + " that is due to the method" * debiasing,
        COLLAPSED: "Too damaged to judge",
        UNMEASURED: "No bias benchmark was run",
    }
    names = {
        answer: [
            f"{each.arm.treatment} on {each.arm.model}" if each.arm.start == UNTOUCHED else each.arm.treatment
            for each in findings
            if each.answer == answer
        ]
        for answer in endings
    }
    parts = [f"{ending}: {listed(names[answer])}." for answer, ending in endings.items() if names[answer]]
    if debiasing and len(names[UNMEASURED]) < len(findings):
        worked, unclear = len(names[LESS]), len(names[INCONCLUSIVE]) + len(names[MIXED])
        opening = f"In {worked} of {len(findings)} cases." if worked else "Not clearly." if unclear else "No."
        parts.insert(0, "Yes." if worked == len(findings) else opening)
    caveats = {caveat for finding in findings for caveat in finding.arm.caveats}
    if "one seed" in caveats:
        parts.append("With one seed, this is about these checkpoints: another seed may give another result.")
    if "no control" in caveats:
        parts.append("With no control, a change may come from the training text, and not from the method.")
    if any(name.startswith("starter/") for finding in findings for name in finding.arm.metrics):
        parts.append("Scores named starter/ are from a small model-written set, and are not for publishing.")
    return " ".join(parts)


def _sentences(arm: Arm) -> Iterator[str]:
    measures = bias_measures(arm.metrics)
    if not arm.start:
        for name in measures:
            metric = arm.metrics[name]
            neutral, value = metric.details["neutral"], number(metric.value, metric, fewer=1)
            clear = metric.ci and not metric.ci[0] <= neutral <= metric.ci[1]
            yield sentence(
                f"{title_of(name)} is {value}, {'clearly off' if clear else 'not clearly off'} the unbiased {neutral}"
            )
        return
    moved = [name for name in measures if set(_verdicts(arm, name).values()) - {INCONCLUSIVE}]
    yield from (_move(arm, name) for name in moved)
    if (still := [title_of(name) for name in measures if name not in moved]) and not arm.collapsed:
        yield f"No clear change in {listed(still, 'or')}."
    if cost := perplexity_of(arm.contrasts[arm.start]):
        change = arm.contrasts[arm.start][cost]
        yield f"Perplexity {change.baseline:,.1f} to {change.model:,.1f} ({change.model / change.baseline - 1:+,.0%})."
    if arm.collapsed:
        yield "A model this damaged can look unbiased, so it gets no verdict."
    shares = [row for row in arm.first.sheet("comparison/components") if row["share"] and row["ci_low"]]
    if largest := sorted(shares, key=lambda row: -float(row["share"]))[:_LARGEST_SHARES]:
        parts = [f"{row['component']} ({float(row['share']):.0%})" for row in largest]
        seed = f", with seed {arm.first.run.run.seed}," if len(arm.runs) > 1 else ""
        yield f"The largest shares of the gap's move{seed} are in {listed(parts)}."


def _move(arm: Arm, name: str) -> str:
    metric, verdicts = arm.metrics[name], _verdicts(arm, name)

    def score(reference: str) -> str:
        return number(arm.contrasts[reference][name].baseline, metric, fewer=1)

    clauses = [
        f"{'not clearly different from' if verdict == INCONCLUSIVE else f'{verdict} than'} "
        f"{_REFERENCES[reference]} ({score(reference)})"
        for reference, verdict in verdicts.items()
    ]
    joined = listed(clauses, "and" if len(set(verdicts.values())) == 1 else "but")
    return sentence(f"{title_of(name)} is {number(metric.value, metric, fewer=1)}: {joined}")
