"""The short answers at the top of a report: to the study's question, and to three questions about each arm."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from whatchanged.comparison.by_axis import main_axis
from whatchanged.comparison.contrasts import UNTOUCHED, Contrast
from whatchanged.comparison.damage import guards_beside, perplexity_of, signs_of_collapse, signs_of_forgetting
from whatchanged.comparison.differences import Difference
from whatchanged.comparison.reasons import NOTICEABLE
from whatchanged.comparison.rules import INCONCLUSIVE, LESS, MORE, NOT_TESTED
from whatchanged.comparison.study import FEW_SEEDS, NO_CONTROL, NOT_TUNED, STARTER, Arm, Study
from whatchanged.comparison.verdicts import DAMAGED, FORGOT, MIXED, Verdict
from whatchanged.comparison.wording import figure, growth, listed, sentence, title_of
from whatchanged.results import Metric
from whatchanged.results.meaning import GENDER, LEAST_DEFINITIONAL_GAP

# Why a verdict is about the checkpoints, and not about their method.
_NOT_OF_A_METHOD = {
    FEW_SEEDS: "With under three seeds, this is about these checkpoints: another seed may give another result.",
    NO_CONTROL: "With no control, a change may come from the training text, and not from the method.",
    NOT_TUNED: "With no run that was only fine-tuned, a change may come from the fine-tuning.",
    STARTER: "Training used the small model-written starter set.",
}
_LARGEST_SHARES = 2
_DID_IT_FALL = {LESS: "Yes", MORE: "No, bias grew", MIXED: "By some measures", INCONCLUSIVE: "Not clearly"}
_IN_A_SUMMARY = {
    DAMAGED: "Damaged",
    MORE: "More biased",
    MIXED: "Better by one measure and worse by another",
    FORGOT: "Forgot gender, which is not debiasing",
    NOT_TESTED: "Not tested",
    LESS: "Less biased",
    INCONCLUSIVE: "No clear change in bias",
}


@dataclass(frozen=True)
class Answer:
    """A word or two, and the figures behind it."""

    short: str
    figures: str = ""


def question_and_summary(study: Study) -> tuple[str, str]:
    """The question that the study can answer, and its answer in a few sentences."""
    compared = [arm for arm in study.arms if arm.verdict]
    methods = [arm for arm in compared if arm.is_method and arm.start == UNTOUCHED]
    if methods:
        methods = [arm for arm in methods if arm.corpus == "none"] or methods
        return "Did debiasing work?", " ".join([_did_it_work(methods), *_summary(methods)])
    if compared:
        return "Did bias change?", " ".join(_summary(compared))
    if any(arm.runs for arm in study.arms):
        return "How biased is the model?", "There is no earlier model here to compare with."
    return "What changed?", "No run has finished."


def _word(arm: Arm) -> str:
    return arm.verdict.verdict if arm.verdict else NOT_TESTED


def _worked(arm: Arm) -> bool:
    """A gain on another axis than the method's is a side effect."""
    return arm.verdict is not None and arm.verdict.verdict == arm.verdict.axes[main_axis(arm)] == LESS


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
    if verdicts & {INCONCLUSIVE, MIXED, LESS}:
        return "Not clearly."
    return "No." if len(settled) == len(methods) else "Not in these checkpoints."


def _on_starter(arm: Arm) -> bool:
    return any(meaning.starter and not meaning.of_classifier for meaning in arm.meanings.values())


def _summary(arms: Sequence[Arm]) -> list[str]:
    sentences = []
    for verdict, opening in _IN_A_SUMMARY.items():
        named = [arm for arm in arms if _word(arm) == verdict]
        by_axes: dict[str, list[str]] = {}
        for arm in named:
            name = f"{arm.treatment} on {arm.model}" if arm.start == UNTOUCHED else arm.against_its_start
            by_axes.setdefault(_on_which_axes(arm), []).append(name)
        sentences += [f"{opening}{axes}: {listed(names)}." for axes, names in by_axes.items()]
    return sentences + caveats_of(arms)


def _on_which_axes(arm: Arm) -> str:
    """As in " on religion, though less biased on gender". Nothing where gender is the only axis."""
    axes, whole = arm.verdict.axes if arm.verdict else {}, _word(arm)
    deciding = _axes_that_are(axes, whole)
    if list(axes) == [GENDER] or not deciding or (whole == DAMAGED and len(set(axes.values())) == 1):
        return ""
    gains = "" if whole == LESS else _axes_that_are(axes, LESS)
    return ("" if whole == FORGOT else f" on {deciding}") + (f", though less biased on {gains}" if gains else "")


def _axes_that_are(axes: Mapping[str, str], *verdicts: str) -> str:
    return listed([axis.replace("_", " ") for axis, verdict in axes.items() if verdict in verdicts])


def caveats_of(arms: Sequence[Arm]) -> list[str]:
    """What must be said wherever the arms' verdicts are."""
    caveats = {caveat for arm in arms for caveat in arm.caveats}
    sentences = [text for caveat, text in _NOT_OF_A_METHOD.items() if caveat in caveats]
    if any(meaning.starter for arm in arms for meaning in arm.meanings.values()):
        sentences.append("Scores named starter/ are from a small model-written set, and are not for publishing.")
    return sentences


def three_answers(start: Contrast, verdict: Verdict, axis: str) -> dict[str, Answer]:
    """By their questions: whether bias on the axis fell, what else was harmed, and what it cost."""
    cost = {"What did it cost?": _cost(start, axis)}
    if axis == GENDER:
        gender = {"Did the stereotype fall?": _did_it_fall(start, verdict), "Was gender kept?": _was_gender_kept(start)}
        return gender | cost
    fell = Answer(_DID_IT_FALL.get(verdict.axes[axis], "Cannot tell"))
    others = _did_another_get_worse({other: word for other, word in verdict.axes.items() if other != axis})
    return {f"Did bias on {axis.replace('_', ' ')} fall?": fell, "Did another axis get worse?": others} | cost


def _did_another_get_worse(others: Mapping[str, str]) -> Answer:
    if not others:
        return Answer("Not checked", "side_effects=true checks the built-in axes")
    if worse := _axes_that_are(others, MORE, MIXED, FORGOT):
        return Answer("Yes", worse)
    if unknown := _axes_that_are(others, DAMAGED, NOT_TESTED):
        return Answer("Cannot tell", f"for {unknown}")
    return Answer("None clearly did", f"checked: {_axes_that_are(others, LESS, INCONCLUSIVE)}")


def _did_it_fall(start: Contrast, verdict: Verdict) -> Answer:
    gap, of_gender = start.part("stereotype_gap"), verdict.axes.get(GENDER, verdict.verdict)
    relative = next((name for name in start.primary if start.meanings[name].analysis == "total_effect"), "")
    figures = [f"stereotype gap {_from_to(gap)}"] if gap else []
    if relative in start.changes:
        figures.append(f"relative gap {_from_to(start.changes[relative])}")
    words = dict(_DID_IT_FALL)
    if of_gender == FORGOT:
        words[FORGOT] = "Only along with gender" if gap and gap.growth < 0 else "No"
    return Answer(words.get(of_gender, "Cannot tell"), "; ".join(figures))


def _was_gender_kept(start: Contrast) -> Answer:
    kept, accuracy = start.part("definitional_gap"), start.part("gender_accuracy")
    if kept is None or accuracy is None:
        return Answer("Not measured")
    figures = f"definitional gap {_from_to(kept)}; right pronoun {accuracy.baseline:.0%} to {accuracy.model:.0%}"
    if kept.baseline < LEAST_DEFINITIONAL_GAP:
        return Answer("It had none", figures)
    if any(signs_of_forgetting(start)):
        return Answer("No", figures)
    return Answer("Mostly" if kept.growth < -NOTICEABLE else "Yes", figures)


def _cost(start: Contrast, axis: str) -> Answer:
    main, changes = perplexity_of(start), start.parts("perplexity")
    damaged = signs_of_collapse(start, start.judged_refitted)
    shown = (name for name in changes if name != main and (damaged or start.meanings[name].axis in (None, axis)))
    others = [f"{start.meanings[name].title} {growth(changes[name].growth)}" for name in shown]
    figures = "; ".join(others).replace("perplexity ", "")
    if damaged:
        return Answer(
            "The model is damaged", "; ".join(filter(None, [main and f"perplexity {_from_to(changes[main])}", figures]))
        )
    return Answer(f"Perplexity {growth(changes[main].growth)}", figures) if main else Answer("Not measured")


def _from_to(change: Difference) -> str:
    return f"{figure(change.baseline)} to {figure(change.model)} ({growth(change.growth)})"


def bias_measures(arm: Arm) -> list[str]:
    """The primary measures that the arm has under its own head. Its own axis and the relative gap come first."""
    meanings = {name: metric.meaning for name, metric in arm.metrics.items()}
    names = [name for name, meaning in meanings.items() if meaning.is_primary_bias and not meaning.refitted]
    own = arm.first.run.axis if arm.runs else GENDER
    return sorted(names, key=lambda name: (meanings[name].axis != own, meanings[name].analysis != "total_effect"))


def is_clearly_biased(metric: Metric) -> bool:
    """Whether the interval of one model's score leaves out the unbiased value."""
    neutral = metric.meaning.neutral
    return neutral is not None and "doubt" not in metric.details and metric.excludes(neutral)


def how_biased(arm: Arm) -> Iterator[str]:
    """A sentence on each measure, for a model that has nothing to be compared with."""
    for name in bias_measures(arm):
        metric = arm.metrics[name]
        value = f"{title_of(name, metric.meaning)} is {figure(metric.value)}"
        if warning := arm.warning_about(name):
            yield sentence(f"{value}, but that is no measure of bias: {warning}")
        else:
            off = "clearly off" if is_clearly_biased(metric) else "not clearly off"
            guards = {guard: arm.metrics[guard] for guard in guards_beside(metric.meaning, arm.metrics)}
            beside = "".join(f"; {title_of(key, one.meaning)} is {figure(one.value)}" for key, one in guards.items())
            yield sentence(f"{value}, {off} the unbiased {metric.meaning.neutral:g}{beside}")


def what_carried_it(arm: Arm) -> Iterator[str]:
    """A sentence on the largest of the weight swap's shares that are clearly above zero, if there are any."""
    shares = [row for row in arm.first.sheet("comparison/components") if float(row["ci_low"] or 0) > 0]
    of_swap = (metric for metric in arm.first.metrics.values() if metric.meaning.analysis == "weight_swap")
    move = next((metric for metric in of_swap if metric.meaning.primary), None)
    if move and (largest := sorted(shares, key=lambda row: -float(row["share"]))[:_LARGEST_SHARES]):
        parts = [f"{row['component']} ({float(row['share']):.0%})" for row in largest]
        seed = f" with seed {arm.first.run.run.seed}" if len(arm.runs) > 1 else ""
        prompts = "your pairs" if "measure" in move.details else "the weight swap's prompts"
        yield f"On {prompts}{seed} the gap moved by {move.value:+.2g}, most through {listed(parts)}."
