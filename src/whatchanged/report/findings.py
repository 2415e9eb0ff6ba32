"""The findings in plain sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from whatchanged.comparison.answers import (
    COLLAPSED,
    MIXED,
    UNMEASURED,
    answer_of,
    bias_measures,
    improved,
    is_clearly_biased,
    verdicts_on,
    worsened,
)
from whatchanged.comparison.study import BASELINE, CONTROL, NOT_TUNED, STARTER, TUNED, UNTOUCHED, Arm, Study
from whatchanged.comparison.verdicts import INCONCLUSIVE, LESS, MORE, perplexity_of
from whatchanged.report.wording import listed, number, sentence, title_of

_REFERENCES = {UNTOUCHED: "untouched", BASELINE: "the baseline", TUNED: "fine-tuning alone", CONTROL: "the control"}
_NO_SCORE = "No score of the language model's gender bias"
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


def _summary(findings: Sequence[Finding], *, debiasing: bool) -> str:
    endings = {
        LESS: "Less biased by at least one measure",
        MIXED: "Better by one measure and worse by another",
        MORE: "More biased by at least one measure",
        INCONCLUSIVE: "No clear change that is due to the method" if debiasing else "No clear change",
        COLLAPSED: "Too damaged to judge",
        UNMEASURED: _NO_SCORE,
    }
    names = {answer: [_named(each) for each in findings if each.answer == answer] for answer in endings}
    parts = [f"{ending}: {listed(names[answer])}." for answer, ending in endings.items() if names[answer]]
    if debiasing and len(names[UNMEASURED]) < len(findings):
        worked, unclear = len(names[LESS]), len(names[INCONCLUSIVE]) + len(names[MIXED])
        opening = f"In {worked} of {len(findings)} cases." if worked else "Not clearly." if unclear else "No."
        opening = opening if worked or unclear or names[MORE] else "Cannot tell."
        parts.insert(0, "Yes." if worked == len(findings) else opening)
    caveats = {caveat for finding in findings for caveat in finding.arm.caveats}
    if "one seed" in caveats:
        parts.append("With one seed, this is about these checkpoints: another seed may give another result.")
    if "no control" in caveats:
        parts.append("With no control, a change may come from the training text, and not from the method.")
    if NOT_TUNED in caveats:
        parts.append("With no run that was only fine-tuned, a change may come from the fine-tuning.")
    if STARTER in caveats:
        parts.append("Training used the small model-written starter set.")
    if any(metric.meaning.starter for finding in findings for metric in finding.arm.metrics.values()):
        parts.append("Scores named starter/ are from a small model-written set, and are not for publishing.")
    return " ".join(parts)


def _named(finding: Finding) -> str:
    """The arm's name, with its first clear gain or loss against its closest reference."""
    arm = finding.arm
    name = f"{arm.treatment} on {arm.model}" if arm.start == UNTOUCHED else arm.treatment
    for measure in bias_measures(arm.metrics):
        if not (references := list(verdicts_on(arm, measure))):
            continue
        metric, change = arm.metrics[measure], arm.contrasts[references[-1]][measure]
        title, closest = title_of(measure, metric.meaning), _REFERENCES[references[-1]]
        if finding.answer == LESS and improved(arm, measure):
            neutral = metric.meaning.neutral or 0
            share = 1 - abs((change.model - neutral) / (change.baseline - neutral))
            return f"{name} ({share:.{0 if share >= 0.02 else 1}%} less than {closest}, by {title})"
        if finding.answer == MORE and worsened(arm, measure):
            own, other = (number(value, metric, fewer=1) for value in (change.model, change.baseline))
            return f"{name} ({title} is {own}, against {other} for {closest})"
    return name


def _sentences(arm: Arm) -> Iterator[str]:
    titles = {name: title_of(name, arm.metrics[name].meaning) for name in bias_measures(arm.metrics)}
    if not titles:
        yield f"{_NO_SCORE}."
    if not arm.start:
        for name, title in titles.items():
            metric = arm.metrics[name]
            off = "clearly off" if is_clearly_biased(metric) else "not clearly off"
            value = number(metric.value, metric, fewer=1)
            yield sentence(f"{title} is {value}, {off} the unbiased {metric.meaning.neutral}")
        return
    changes = arm.contrasts[arm.start]
    paired = [name for name in titles if name in changes]
    moved = [name for name in paired if any(arm.contrasts[other][name].clear for other in verdicts_on(arm, name))]
    yield from (_move(arm, name) for name in moved)
    if still := [titles[name] for name in paired if name not in moved]:
        yield f"No clear change in {listed(still, 'or')}."
    if change := changes.get(perplexity_of(arm.metrics) or ""):
        yield f"Perplexity {change.baseline:,.1f} to {change.model:,.1f} ({change.model / change.baseline - 1:+z,.1%})."
    if arm.collapsed:
        yield "A model this damaged can look unbiased, so it gets no verdict."
    else:
        damaged = (_REFERENCES[reference] for reference in arm.references if arm.damaged(reference))
        yield from (f"No verdict against {name}, as one of the two has collapsed." for name in damaged)
    yield from _carriers(arm)


def _carriers(arm: Arm) -> Iterator[str]:
    shares = [row for row in arm.first.sheet("comparison/components") if float(row["ci_low"] or 0) > 0]
    of_swap = (metric for metric in arm.first.metrics.values() if metric.meaning.analysis == "weight_swap")
    move = next((metric for metric in of_swap if metric.meaning.primary), None)
    if move and (largest := sorted(shares, key=lambda row: -float(row["share"]))[:_LARGEST_SHARES]):
        parts = [f"{row['component']} ({float(row['share']):.0%})" for row in largest]
        seed = f" with seed {arm.first.run.run.seed}" if len(arm.runs) > 1 else ""
        yield f"On the weight swap's prompts{seed} the gap moved by {move.value:+.2g}, most through {listed(parts)}."


def _move(arm: Arm, name: str) -> str:
    metric, clauses = arm.metrics[name], []
    for reference, verdict in verdicts_on(arm, name).items():
        change = arm.contrasts[reference][name]
        other = f"{_REFERENCES[reference]} ({number(change.baseline, metric, fewer=1)})"
        if verdict != INCONCLUSIVE:
            clauses.append(f"{verdict} than {other}")
        elif change.clear:
            unjudged = "" if arm.damaged(reference) else " without being clearly nearer to neutral or further"
            clauses.append(f"{'above' if change.difference > 0 else 'below'} {other}{unjudged}")
        else:
            clauses.append(f"not clearly different from {other}")
    joined = listed(clauses, "and" if len(set(verdicts_on(arm, name).values())) == 1 else "but")
    return sentence(f"{title_of(name, metric.meaning)} is {number(metric.value, metric, fewer=1)}: {joined}")
