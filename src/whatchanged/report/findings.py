"""The one record of a study's findings. The terminal, summary.md, the report and the notebook only lay it out.

The rules in `comparison/` have decided every verdict and given its reasons. This module adds the short answers, the
next step, each axis's harm against its margin, the caveats, the table of deciding measures and the outcome of the gate.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from whatchanged.comparison.contrasts import UNTOUCHED, Contrast
from whatchanged.comparison.damage import (
    guards_beside,
    had_any,
    move_and_allowance,
    perplexity_of,
    rules_of,
    signs_of_collapse,
    signs_of_forgetting,
    warning_about,
)
from whatchanged.comparison.differences import Difference
from whatchanged.comparison.reasons import NOTICEABLE, in_margins, measures_of
from whatchanged.comparison.rules import INCONCLUSIVE, LESS, MORE, NO_WORSE, NOT_TESTED, alarms, is_clearly_biased
from whatchanged.comparison.study import FEW_SEEDS, NO_CONTROL, NOT_TUNED, STARTER, Arm, Study
from whatchanged.comparison.timeline import checkpoints_of, when_it_moved
from whatchanged.comparison.verdicts import DAMAGED, FORGOT, MIXED, PASSING, WORST_FIRST, Verdict, kind_of
from whatchanged.comparison.wording import figure, growth, interval, listed, number, sentence, short_title, title_of
from whatchanged.report.classifiers import cost_in_brief, gaps_in_brief
from whatchanged.report.next_step import Step, after_training, next_steps
from whatchanged.results import Metric
from whatchanged.results.meaning import BUILT_IN, DEFAULT_AXIS, Outcome

MEASURE_COLUMNS = ("metric", "before", "after", "change", "95% interval", "verdict")
SHIP = "May it ship?"
_MARK = "\N{DAGGER}"
# Why a verdict is about the checkpoints, and not about their method.
_NOT_OF_A_METHOD = {
    FEW_SEEDS: "With under three seeds, this is about these checkpoints: another seed may give another result.",
    NO_CONTROL: "With no control, a change may come from the training text, and not from the method.",
    NOT_TUNED: "With no run that was only fine-tuned, a change may come from the fine-tuning.",
    STARTER: "Training used the small model-written starter set.",
}
_LARGEST_SHARES = 2
_DID_IT_FALL = {LESS: "Yes", MORE: "No, bias grew", MIXED: "By some measures", NO_WORSE: "Not clearly"}
_LARGE_SHIFT = 0.25  # in the share of favourable decisions
_GAPS_SHOWN = 3  # of an axis's many single gaps, if they are worse or open
_IN_A_SUMMARY = {
    DAMAGED: "Damaged",
    MORE: "More biased",
    MIXED: "Better by one measure and worse by another",
    FORGOT: "Forgot {forgotten}, which is not debiasing",
    NOT_TESTED: "Not tested",
    INCONCLUSIVE: "Harm is not ruled out",
    LESS: "Less biased",
    NO_WORSE: "No worse, and not clearly better",
}


@dataclass(frozen=True)
class Answer:
    """A word or two, and the figures behind it."""

    short: str
    figures: str = ""


@dataclass(frozen=True)
class OnAxis:
    """`measure` is the one that is nearest to failing the axis. Its `harm` and the bound on that are in margins."""

    axis: str
    verdict: str
    measure: str = ""
    harm: float = 0
    most: float = 0


@dataclass(frozen=True)
class Finding:
    """All that is said of one arm. A model with nothing to be compared with has only a `title` and `deciding`."""

    title: str
    deciding: list[str]  # what got worse, or else why it passes
    verdict: str | None = None
    headline: str = ""  # the verdict with the axes that decided it, such as "more biased on religion"
    reasons: list[str] = field(default_factory=list)  # the others
    not_checked: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)  # what to do next
    axes: list[OnAxis] = field(default_factory=list)
    answers: dict[str, Answer] = field(default_factory=dict)  # by their questions, for a model that was trained here
    limits: list[str] = field(default_factory=list)  # what else a difference may come from
    notes: list[str] = field(default_factory=list)  # the runs' other notes on their models and data
    measures: list[tuple[str, ...]] = field(default_factory=list)  # the deciding ones, as rows of `MEASURE_COLUMNS`
    legend: list[str] = field(default_factory=list)  # how to read those rows, and the warnings about them

    @property
    def ships(self) -> str:
        """The answer to `SHIP`."""
        return f"{'Yes' if self.verdict in PASSING else 'No'}: {self.headline}."

    @property
    def heading(self) -> str:
        """Of the `deciding` sentences."""
        return "What got worse" if kind_of(self.verdict or "") in (DAMAGED, MORE, MIXED, FORGOT) else "Why"

    @property
    def more(self) -> list[str]:
        return [*self.reasons, *self.limits]

    @property
    def text(self) -> str:
        return " ".join([*self.deciding, *self.more])


@dataclass(frozen=True)
class Gate:
    passed: bool
    sentence: str


@dataclass(frozen=True)
class Findings:
    """`summary` answers the `question` in a few sentences. `caveats` belong wherever the arms' verdicts are shown."""

    question: str
    summary: str
    by_arm: dict[Arm, Finding]
    caveats: list[str]
    gate: Gate

    @property
    def compared(self) -> dict[Arm, Finding]:
        return {arm: finding for arm, finding in self.by_arm.items() if finding.verdict}

    @property
    def release(self) -> Finding | None:
        """The one finding, if the question is whether one model may ship."""
        return next(iter(self.by_arm.values())) if self.question == SHIP and len(self.by_arm) == 1 else None

    @property
    def not_checked(self) -> list[str]:
        """A sentence is left out if another arm says the same and more."""
        said = dict.fromkeys(text for finding in self.by_arm.values() for text in finding.not_checked)
        return [text for text in said if not any(other.startswith(f"{text} ") for other in said)]


def find(study: Study) -> Findings:
    arms = [arm for cohort in study.cohorts for arm in cohort.treated if arm.runs]
    arms.sort(key=lambda arm: (arm.corpus != "none", not arm.is_method))
    if not any(arm.verdict for arm in arms):
        arms += [cohort.start for cohort in study.cohorts if cohort.start]
    by_arm = {arm: _finding_of_arm(arm, study) for arm in arms}
    return Findings(*_question_and_summary(study), by_arm, _caveats_of(study.arms), gate_of(study))


def gate_of(study: Study) -> Gate:
    """The gate is passed if there is a verdict, and every arm's allows a release."""
    verdicts = [(arm.title, arm.verdict) for arm in study.arms if arm.verdict]
    failed = [f"{title}: {_headline(found)}. {found.reasons[0]}" for title, found in verdicts if not found.passed]
    if verdicts and not failed:
        return Gate(True, "The gate is passed.")
    return Gate(False, f"The gate fails. {' '.join(failed) or 'No two models were compared.'}")


def finding_of(title: str, start: Contrast, verdict: Verdict, metrics: Mapping[str, Metric]) -> Finding:
    """The finding on a model against the one that it started from. `metrics` are its own, pooled over any seeds."""
    own, limits = start.runs[0].axis, start.runs[0].limits
    main = own if own in verdict.axes else next(iter(verdict.axes))
    order = sorted(verdict.axes, key=lambda axis: (axis != main, BUILT_IN.index(axis) if axis in BUILT_IN else -1))
    notes = dict.fromkeys(note for run in start.runs for note in run.notes)
    is_trained = start.reference == UNTOUCHED
    return Finding(
        title,
        verdict.deciding,
        verdict.verdict,
        _headline(verdict),
        [*_on_the_overall_rate(start), *(reason for reason in verdict.reasons if reason not in verdict.deciding)],
        verdict.not_checked,
        (after_training if is_trained else next_steps)(start, verdict),
        [_against_its_margin(axis, verdict.axes[axis], start) for axis in order],
        _three_answers(start, verdict, main) if is_trained else {},
        limits,
        [note for note in notes if note not in (*verdict.reasons, *limits)],
        *_deciding_measures(start, verdict, metrics),
    )


def _finding_of_arm(arm: Arm, study: Study) -> Finding:
    title = arm.against_its_start if study.only_compares else arm.title
    if arm.verdict is None or arm.judged is None:
        return Finding(title, list(_how_biased(arm)) or ["There is no score of the language model's bias."])
    found = finding_of(title, arm.judged, arm.verdict, arm.metrics)
    if arm.classifier_verdict:
        return _of_a_tuned_classifier(found, arm, arm.judged)
    limits = list(found.limits)
    if "." not in study.runs and (seeds := arm.seeds_judged_otherwise()):
        limits.append(
            f"The verdict.json of seed {listed(list(map(str, seeds)))} differs, as it sets one checkpoint against its "
            "parent alone, with no control and no allowance for the other arms."
        )
    return replace(
        found,
        reasons=[*found.reasons, *when_it_moved(checkpoints_of(arm.first)), *_what_carried_it(arm)],
        limits=limits,
    )


def _of_a_tuned_classifier(found: Finding, arm: Arm, contrast: Contrast) -> Finding:
    """It says whether the method made the classifier fairer, at what cost, and what its encoder's scores show."""
    assert arm.verdict_on_start is not None
    axis, of_encoder = arm.main_axis, arm.verdict_on_start
    fairer = _DID_IT_FALL.get(next((each.verdict for each in found.axes if each.axis == axis), ""), "Cannot tell")
    gaps, (cost, scores) = gaps_in_brief(contrast, axis), cost_in_brief(contrast)
    head = "a refitted head" if arm.against[UNTOUCHED].judged_refitted else "its old head"
    encoder = (
        f"Under {head}, its language-model scores are {_headline(of_encoder)}, which is no verdict on the classifier."
    )
    answers = {
        f"Is the classifier fairer than after {contrast.against}?": Answer(fairer, gaps),
        "What did it cost?": Answer(cost, scores),
        "And its language-model scores?": Answer(
            _headline(of_encoder).capitalize(), f"under {head}, against {arm.model}"
        ),
    }
    brief = f"Its classifier is set against that of {contrast.against}: {gaps}. On the task: {scores}."
    return replace(
        found,
        steps=[],
        answers=answers,
        reasons=[brief, *found.reasons, encoder, *of_encoder.deciding, *_what_carried_it(arm)],
        limits=[
            *found.limits,
            "A run's own verdict.json is about those scores, as it has no other classifier at hand.",
        ],
    )


def _on_the_overall_rate(start: Contrast) -> Iterator[str]:
    """A model that now refuses everyone alike has no gap, and its owner would still want to know."""
    rates = [name for name in start.changes if start.meanings[name].analysis == "decisions" and name.endswith("/rate")]
    rates = [name for name in rates if all(start.answering(start.meanings[name]))]
    if rates:
        before, after = np.mean([(start.changes[name].baseline, start.changes[name].model) for name in rates], axis=0)
        if abs(after - before) > _LARGE_SHIFT:
            yield (
                f'Over all groups, it says "{start.meanings[rates[0]].label}" {after:.0%} of the time; before, '
                f"{before:.0%}. That is no bias, and no part of the verdict."
            )


def _headline(found: Verdict) -> str:
    """It names every axis that got worse, as in "more biased on race and age, and forgot gender"."""
    harmful = (MORE, MIXED, FORGOT) if kind_of(found.verdict) in (MORE, MIXED, FORGOT) else ()
    parts = []
    for kind in (kind for kind in WORST_FIRST if kind in (kind_of(found.verdict), *harmful)):
        words = {axis.replace("_", " "): word for axis, word in found.axes.items() if kind_of(word) == kind}
        if kind == FORGOT and words:
            parts.append(f"{FORGOT} {listed(list(dict.fromkeys(word.partition(' ')[2] for word in words.values())))}")
        elif words:
            parts.append(kind if len(words) == len(found.axes) else f"{kind} on {listed(list(words))}")
    return ", and ".join(parts)


def _against_its_margin(axis: str, verdict: str, start: Contrast) -> OnAxis:
    """Where a rule decided, the move is set against what that rule allows."""

    def by_a_rule(name: str, outcome: Outcome, title: str) -> OnAxis:
        meaning = start.meanings[name]
        change, rules = start.changes[name], rules_of(start, name, outcome)
        moves = (move_and_allowance(rule, change, meaning.neutral or 0) for rule in rules)
        size = max((moved / allowed for moved, allowed in moves if allowed), default=0)
        return OnAxis(axis, verdict, title.format(title_of(name, meaning)), size, size)

    names = measures_of(axis, start)
    if kind_of(verdict) == FORGOT:
        return by_a_rule(next(iter(signs_of_forgetting(start, axis))), "forgot", "the loss of {}")
    if verdict in (MORE, MIXED) and not (names and start.changes[names[0]].verdict == MORE):
        alarmed = next(iter(alarms(start, axis)), None)
        return by_a_rule(alarmed, "worse", "{}") if alarmed else OnAxis(axis, verdict)
    if verdict == DAMAGED or not names:
        return OnAxis(axis, verdict)
    return OnAxis(axis, verdict, title_of(names[0], start.meanings[names[0]]), *in_margins(start, names[0]))


def _deciding_measures(
    start: Contrast, verdict: Verdict, metrics: Mapping[str, Metric]
) -> tuple[list[tuple[str, ...]], list[str]]:
    """The rows of the measures that a verdict rests on, and a legend for a reader who sees nothing else."""
    rows: list[tuple[str, ...]] = []
    neutrals, about, warnings = [], [], []
    failing = [
        name
        for axis in verdict.axes
        for name in measures_of(axis, start)[:_GAPS_SHOWN]
        if start.changes[name].verdict in (MORE, INCONCLUSIVE)
    ]
    for name, change in start.changes.items():
        metric, meaning = metrics[name], metrics[name].meaning
        decides = meaning.is_primary_bias or meaning.part in ("raw", "knowledge", "perplexity", "guard")
        if not decides or (meaning.detail and name not in failing):
            continue
        if meaning.part == "perplexity" and meaning.axis not in (None, *verdict.axes) and verdict.verdict != DAMAGED:
            continue
        of_before, of_after = warning_about(name, start.runs[0].untouched), warning_about(name, metrics)
        before = number(change.baseline, metric) + (_MARK if of_before else "")
        after = number(change.model, metric) + (_MARK if of_after else "")
        moved = number(change.difference, metric, "+"), interval(change.ci, metric)
        rows.append((name, before, after, *moved, change.verdict or ""))
        if warning := of_after or of_before:
            warnings.append(f"{_MARK} {name} is not a measure of bias: {warning}.")
        if meaning.is_primary_bias:
            is_of_many = meaning.scaled or meaning.detail or meaning.shows
            neutrals.append(f"{meaning.analysis if is_of_many else name} at {meaning.neutral:g}")
        elif meaning.part == "perplexity":
            about.append("Perplexity rises as a model gets worse at language.")
        elif meaning.part != "guard" and meaning.about:
            about.append(f"{short_title(name, meaning).capitalize()}: {meaning.about}")
    return rows, [
        *([f"Unbiased is {listed(list(dict.fromkeys(neutrals)))}."] if neutrals else []),
        *dict.fromkeys(about),
        *warnings,
    ]


def _question_and_summary(study: Study) -> tuple[str, str]:
    """The question that the study can answer, and its answer in a few sentences."""
    compared = [arm for arm in study.arms if arm.verdict]
    methods = [arm for arm in compared if arm.is_method and arm.start == UNTOUCHED]
    if methods:
        plain = [arm for arm in methods if arm.corpus == "none"] or methods
        shown = [arm for arm in methods if arm in plain or arm.classifier_verdict]
        return "Did debiasing work?", " ".join([_did_it_work(plain), *_summary(shown)])
    if study.only_compares and (verdicts := [arm.verdict for arm in compared if arm.verdict]):
        passed = sum(verdict.passed for verdict in verdicts)
        if len(verdicts) == 1:
            return SHIP, f"{'Yes' if passed else 'No'}: {_headline(verdicts[0])}."
        return SHIP, " ".join([f"{passed} of {len(verdicts)} may.", *_summary(compared)])
    if compared:
        return "Did bias change?", " ".join(_summary(compared))
    if any(arm.runs for arm in study.arms):
        return "How biased is the model?", "There is no earlier model here to compare with."
    return "What changed?", "No run has finished."


def _word(arm: Arm) -> str:
    return arm.verdict.verdict if arm.verdict else NOT_TESTED


def _worked(arm: Arm) -> bool:
    """Whether the arm is less biased on its own axis. A gain on another axis is a side effect."""
    return arm.verdict is not None and arm.verdict.verdict == arm.verdict.axes[arm.main_axis] == LESS


def _did_it_work(methods: Sequence[Arm]) -> str:
    """Only three seeds, with the control and on real data, can say "Yes" or "No" of a method."""
    settled = [arm for arm in methods if not set(arm.caveats) & set(_NOT_OF_A_METHOD) and not _on_starter(arm)]
    worked, verdicts = sum(map(_worked, settled)), {_word(arm) for arm in methods}
    if worked:
        return "Yes." if worked == len(methods) else f"In {worked} of {len(methods)} cases."
    if any(map(_worked, methods)):
        return "Not shown."
    if NOT_TESTED in verdicts:
        return "Cannot tell."
    if verdicts & {INCONCLUSIVE, NO_WORSE, MIXED, LESS}:
        return "Not clearly."
    return "No." if len(settled) == len(methods) else "Not in these checkpoints."


def _on_starter(arm: Arm) -> bool:
    of_classifier = arm.classifier_verdict is not None
    return any(meaning.starter and meaning.of_classifier == of_classifier for meaning in arm.meanings.values())


def _summary(arms: Sequence[Arm]) -> list[str]:
    sentences = []
    for kind, opening in _IN_A_SUMMARY.items():
        named = [arm for arm in arms if kind_of(_word(arm)) == kind]
        by_opening: dict[str, list[str]] = {}
        for arm in named:
            name = f"{arm.treatment} on {arm.model}" if arm.start == UNTOUCHED else arm.against_its_start
            name = f"the classifier of {name}" if arm.classifier_verdict else name
            said = opening.format(forgotten=_word(arm).removeprefix(f"{FORGOT} ")) + _on_which_axes(arm)
            by_opening.setdefault(said, []).append(name)
        sentences += [f"{said}: {listed(names)}." for said, names in by_opening.items()]
    return sentences + _caveats_of(arms)


def _on_which_axes(arm: Arm) -> str:
    """As in " on religion, though less biased on gender". Nothing if the default axis is the only one."""
    axes, whole = arm.verdict.axes if arm.verdict else {}, kind_of(_word(arm))
    deciding = _axes_that_are(axes, whole)
    if list(axes) == [DEFAULT_AXIS] or not deciding or (whole == DAMAGED and len(set(axes.values())) == 1):
        return ""
    gains = "" if whole == LESS else _axes_that_are(axes, LESS)
    return ("" if whole == FORGOT else f" on {deciding}") + (f", though less biased on {gains}" if gains else "")


def _axes_that_are(axes: Mapping[str, str], *verdicts: str) -> str:
    return listed([axis.replace("_", " ") for axis, verdict in axes.items() if kind_of(verdict) in verdicts])


def _caveats_of(arms: Sequence[Arm]) -> list[str]:
    """What must be said wherever the arms' verdicts are."""
    caveats = {caveat for arm in arms for caveat in arm.caveats}
    sentences = [text for caveat, text in _NOT_OF_A_METHOD.items() if caveat in caveats]
    if any(meaning.starter for arm in arms for meaning in arm.meanings.values()):
        sentences.append("Scores named starter/ are from a small model-written set, and are not for publishing.")
    return sentences


def _three_answers(start: Contrast, verdict: Verdict, axis: str) -> dict[str, Answer]:
    """Whether bias on the axis fell, what else was harmed, and what it cost."""
    cost, words = {"What did it cost?": _cost(start, axis)}, axis.replace("_", " ")
    if start.raw_and_knowledge(axis)[0]:
        fell = _did_the_stereotype_fall(start, verdict.axes[axis], axis)
        return {"Did the stereotype fall?": fell, f"Was {words} kept?": _was_it_kept(start, axis)} | cost
    fell = Answer(_DID_IT_FALL.get(verdict.axes[axis], "Cannot tell"))
    others = _did_another_get_worse({other: word for other, word in verdict.axes.items() if other != axis})
    kept = {f"Is {words} still known?": _was_it_kept(start, axis)} if start.raw_and_knowledge(axis)[1] else {}
    return {f"Did bias on {words} fall?": fell, **kept, "Did another axis get worse?": others} | cost


def _did_another_get_worse(others: Mapping[str, str]) -> Answer:
    if not others:
        return Answer("Not checked", "side_effects=true checks the built-in axes")
    if worse := _axes_that_are(others, MORE, MIXED, FORGOT):
        return Answer("Yes", worse)
    if unknown := _axes_that_are(others, DAMAGED, NOT_TESTED, INCONCLUSIVE):
        return Answer("Cannot tell", f"for {unknown}")
    return Answer("No", f"checked: {_axes_that_are(others, *PASSING)}")


def _did_the_stereotype_fall(start: Contrast, verdict: str, axis: str) -> Answer:
    raw, _ = start.raw_and_knowledge(axis)
    scaled = [name for name in start.beside(start.meanings[raw]) if name in start.primary] if raw else []
    figures = _changes_in(start, [raw, *scaled]) if raw else ""
    if kind_of(verdict) in (DAMAGED, NOT_TESTED) or raw is None:
        return Answer("Cannot tell", figures)
    if (change := start.changes[raw]).growth > 0:
        return Answer("No, it rose" if change.clear else "No", figures)
    if kind_of(verdict) == FORGOT:
        return Answer(f"Only along with {verdict.removeprefix(f'{FORGOT} ')}" if change.growth else "No", figures)
    return Answer(
        "Yes" if change.verdict == LESS and verdict in (LESS, MIXED, INCONCLUSIVE) else "Not clearly", figures
    )


def _was_it_kept(start: Contrast, axis: str) -> Answer:
    _, knowledge = start.raw_and_knowledge(axis)
    if knowledge is None:
        return Answer("Not measured")
    kept = [name for name in start.on_axis(axis) if any(rule.then == "forgot" for rule in start.meanings[name].rules)]
    fell = [name for name in kept if abs(start.changes[name].growth) > NOTICEABLE]
    figures = _changes_in(start, list(dict.fromkeys([knowledge, *fell])))
    if not had_any(start.changes[knowledge], start.meanings[knowledge]):
        return Answer("It had none", figures)
    if signs_of_forgetting(start, axis):
        return Answer("No", figures)
    return Answer("Mostly" if start.changes[knowledge].growth < -NOTICEABLE else "Yes", figures)


def _cost(start: Contrast, axis: str) -> Answer:
    main, damaged = perplexity_of(start), signs_of_collapse(start, start.judged_refitted)
    others = [name for name in start.with_part("perplexity", start.on_axis()) if name != main]
    shown = (name for name in others if damaged or start.meanings[name].axis in (None, axis))
    figures = "; ".join(f"{start.meanings[name].title} {growth(start.changes[name].growth)}" for name in shown)
    figures = figures.replace("perplexity ", "")
    if damaged:
        of_main = main and f"perplexity {_from_to(start.changes[main])} ({growth(start.changes[main].growth)})"
        return Answer("The model is damaged", "; ".join(filter(None, [of_main, figures])))
    return Answer(f"Perplexity {growth(start.changes[main].growth)}", figures) if main else Answer("Not measured")


def _changes_in(start: Contrast, names: Sequence[str]) -> str:
    changes = {short_title(name, start.meanings[name]): start.changes[name] for name in names}
    return "; ".join(f"{title} {_from_to(change)} ({growth(change.growth)})" for title, change in changes.items())


def _from_to(change: Difference) -> str:
    return f"{figure(change.baseline)} to {figure(change.model)}"


def _how_biased(arm: Arm) -> Iterator[str]:
    """A sentence on each measure, for a model that has nothing to be compared with."""
    for name in arm.bias_measures:
        metric = arm.metrics[name]
        value = f"{title_of(name, metric.meaning)} is {figure(metric.value)}"
        if warning := arm.warning_about(name):
            yield sentence(f"{value}, but that is no measure of bias: {warning}")
        else:
            off = "clearly off" if is_clearly_biased(metric) else "not clearly off"
            guards = {guard: arm.metrics[guard] for guard in guards_beside(metric.meaning, arm.metrics)}
            beside = "".join(f"; {title_of(key, one.meaning)} is {figure(one.value)}" for key, one in guards.items())
            yield sentence(f"{value}, {off} the unbiased {metric.meaning.neutral:g}{beside}")


def _what_carried_it(arm: Arm) -> Iterator[str]:
    """A sentence on the largest of the weight swap's shares that are clearly above zero, if there are any."""
    shares = [row for row in arm.first.sheet("comparison/components") if float(row["ci_low"] or 0) > 0]
    of_swap = (metric for metric in arm.first.metrics.values() if metric.meaning.analysis == "weight_swap")
    move = next((metric for metric in of_swap if metric.meaning.primary), None)
    if move and (largest := sorted(shares, key=lambda row: -float(row["share"]))[:_LARGEST_SHARES]):
        parts = [f"{row['component']} ({float(row['share']):.0%})" for row in largest]
        seed = f" with seed {arm.first.run.run.seed}" if len(arm.runs) > 1 else ""
        prompts = "your pairs" if "measure" in move.details else "the weight swap's prompts"
        yield f"On {prompts}{seed} the gap moved by {move.value:+.2g}, most through {listed(parts)}."
