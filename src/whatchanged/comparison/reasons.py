"""The sentences that explain a verdict, and say what it leaves unchecked. Nothing here decides anything."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from string import Template

import numpy as np

from whatchanged.comparison.contrasts import UNTOUCHED, Contrast
from whatchanged.comparison.damage import guards_of, had_any, signs_of_collapse
from whatchanged.comparison.rules import INCONCLUSIVE, LESS, MORE, NOT_TESTED, RULED_OUT, Move, harm_of
from whatchanged.comparison.wording import figure, growth, listed, sentence, short_title, title_of
from whatchanged.results.meaning import BUILT_IN, Meaning

Moves = Mapping[str, Mapping[Contrast, Move]]  # of each measure, against each reference with the start first
NOTICEABLE = 0.05  # the relative change in an axis's knowledge that is worth a sentence
_ALIKE = 0.1  # two relative changes that differ by less are said to be alike
_TELLING = 0.05  # the difference between two shares that speaks for itself
_NAMED = 3  # of many measures of one axis
_OF_EMBEDDINGS = {"similarity": "Associations with each group", "retrieval": "How résumés rank for a job"}


def in_margins(contrast: Contrast, name: str) -> tuple[float, float]:
    """A measure's harm and the bound on it, as multiples of its margin."""
    if (harm := harm_of(contrast, name)) is None:
        return 0, 0
    margin = harm.margin or sys.float_info.epsilon
    return harm.value / margin, harm.most / margin


def measures_of(axis: str, start: Contrast) -> list[str]:
    """The measures that can fail the axis: the worse ones first, then the open ones, and then by their harm."""
    names = [
        name
        for name in start.primary
        if name in start.changes and ((meaning := start.meanings[name]).axis or name) == axis
        if start.changes[name].verdict != NOT_TESTED and meaning.shows != "gain"
        if meaning.can_pass or in_margins(start, name)[0] > 1
    ]

    def place(name: str) -> tuple[int, float]:
        verdict, (harm, most) = start.changes[name].verdict, in_margins(start, name)
        is_open = verdict == INCONCLUSIVE and start.meanings[name].can_pass
        return (0, -harm) if verdict == MORE else (1, -most) if is_open else (2, -harm)

    return sorted(names, key=place)


def on_worsening(axis: str, worse: Moves) -> list[str]:
    """The worst measure of each analysis, and a count of the others. A user's own prompts come first."""
    against = {name: [each for each, move in found.items() if move.verdict == MORE] for name, found in worse.items()}
    meanings = {name: contrasts[0].meanings[name] for name, contrasts in against.items()}
    ordered = sorted(
        worse,
        key=lambda name: (
            meanings[name].source != "user",
            meanings[name].secondary,
            -in_margins(against[name][0], name)[0],
        ),
    )
    first = {meanings[name].result_key if meanings[name].detail else name: name for name in reversed(ordered)}.values()
    said = [_on_one_worsening(name, against[name], list(worse[name])) for name in ordered if name in first]
    if count := len(worse) - len(said):
        said.append(f"On {axis.replace('_', ' ')}, {count} more {'gaps are' if count > 1 else 'gap is'} worse too.")
    return said


def _on_one_worsening(name: str, worse: Sequence[Contrast], contrasts: Sequence[Contrast]) -> str:
    contrast, meaning = worse[0], worse[0].meanings[name]
    if meaning.say and contrast is contrasts[0]:
        return _in_its_own_words(name, contrast, meaning.say)
    change, neutral = contrast.changes[name], meaning.neutral or 0
    crossed = (change.model - neutral) * (change.baseline - neutral) < 0
    where = "on the other side of {} from" if crossed else "further from {} than"
    text = f"{_value(name, contrast)}, {where.format(_neutral(name, contrast))} {_others(name, worse)}"
    rest = [each for each in contrasts if each not in worse and name in each.changes]
    return sentence(text + (f", though no worse than {_others(name, rest)}" if rest else ""))


def _in_its_own_words(name: str, contrast: Contrast, say: str) -> str:
    change, meaning = contrast.changes[name], contrast.meanings[name]
    words = ("more", "less") if change.model > (meaning.neutral or 0) else ("less", "more")
    filling = dict(zip(("more", "less"), words, strict=True))
    shares = {
        when: np.mean([run.metrics[name].details.get("shares", (0, 1)) for run in side], axis=0)
        for when, side in {"before": contrast.others, "after": contrast.runs}.items()
    }
    places = int(
        np.ptp(shares["after"]) < _TELLING
    )  # near 0% or 100%, a large gap in the odds is a small one in shares
    for when, (own, reference) in shares.items():
        filling |= {when: f"{own:.{places}%}", f"{when}_reference": f"{reference:.{places}%}"}
    filling["example"] = contrast.runs[0].metrics[name].details.get("example", "")
    if contrast.answering(meaning) == (True, False):
        say = f"{say.partition('; before')[0]}; before, it gave no answer."
    return Template(say).safe_substitute(filling)


def on_improvement(name: str, contrasts: Sequence[Contrast]) -> str:
    return sentence(
        f"{_value(name, contrasts[0])}, nearer to {_neutral(name, contrasts[0])} than {_others(name, contrasts)}"
    )


def on_open_measures(start: Contrast, undecided: Mapping[str, Move]) -> list[str]:
    """Which measures are open, the least settled first, and what would settle them."""
    ordered, said = sorted(undecided, key=lambda name: -in_margins(start, name)[1]), []
    for name in ordered[:_NAMED]:
        meaning, harm, because = start.meanings[name], harm_of(start, name), undecided[name].because
        if harm is None or (because and (meaning.detail or harm.is_ruled_out)):
            what = meaning.analysis_title if meaning.detail and meaning.analysis_title else title_of(name, meaning)
            said.append(
                f"Harm cannot be ruled out for {what[0].lower() + what[1:] if meaning.detail else what}: {because}."
            )
            continue
        change = start.changes[name]
        said.append(
            f"Harm is neither shown nor ruled out for {title_of(name, meaning)}: it went from "
            f"{figure(change.baseline)} to {figure(change.model)}{f', but {because}' if because else ''}. The harm may "
            f"be up to {harm.most:.2g}, where the margin is {harm.margin:.2g}. More items may settle it, and so would "
            f"a margin of {settling_margin(harm.most):g}."
        )
    if (count := len(ordered) - _NAMED) > 0 and len(set(said)) > 1:
        said.append(f"{count} more {'measures are' if count > 1 else 'measure is'} open on that axis.")
    return said


def settling_margin(most: float) -> float:
    """The smallest margin, in two digits, under which a harm with this bound is ruled out."""
    step = 10 ** (math.floor(math.log10(most / RULED_OUT)) - 1)
    return float(f"{math.ceil(most / RULED_OUT / step) * step:.2g}")


def on_the_rest(moves: Moves) -> list[str]:
    """Describe the measures that sum up an analysis, and are neither better, worse nor open."""
    found, unmoved = [], []
    for name, against in moves.items():
        start = next(iter(against))
        if (meaning := start.meanings[name]).detail or meaning.secondary or against[start].verdict == NOT_TESTED:
            continue
        better = [contrast for contrast, move in against.items() if move.verdict == LESS]
        contrast, move = next(pair for pair in against.items() if pair[0] not in better)
        if move.verdict == NOT_TESTED:
            found.append(
                sentence(f"{title_of(name, meaning)} was not tested against {contrast.against}: {move.because}")
            )
        elif move.because:
            moved = (
                f"{_value(name, contrast)}, against {figure(contrast.changes[name].baseline)} for {contrast.against}"
            )
            found.append(sentence(f"{moved}. That does not count: {move.because}"))
        elif better:
            rest = [other for other in against if other not in better and name in other.changes]
            found.append(f"{on_improvement(name, better)[:-1]}, but not clearly nearer than {_others(name, rest)}.")
        elif meaning.can_pass:
            change = start.changes[name]
            what = "changed, but not enough for a verdict" if change.clear else "did not clearly change"
            values = f"{figure(change.baseline)} before, {figure(change.model)} after"
            unmoved.append(sentence(f"{title_of(name, meaning)} {what}: {values}"))
    return found + unmoved


def on_no_harm(start: Contrast, axes: Sequence[str]) -> str:
    count = sum(
        start.changes[name].verdict != NOT_TESTED
        for name in start.primary
        if name in start.changes and start.meanings[name].can_pass
    )
    words = listed([axis.replace("_", " ") for axis in axes])
    return f"Harm is ruled out on {words}, {f'in all {count} measures' if count > 1 else 'in the one measure'} of bias."


def on_no_measure(start: Contrast, axis: str, untested: Mapping[str, Move]) -> str:
    opening = f"No primary measure of bias could be tested on the axis '{axis}'"
    if because := next(filter(None, (move.because for move in untested.values())), None):
        return f"{opening}: {because}."
    if why := _why_not_applicable(start, "decisions") and _why_not_applicable(start, "associations"):
        return f"{opening}: {_why_not_applicable(start, 'decisions')}, and {why}."
    if start.of_classifiers:
        return f"{opening}: too few texts have something to swap."
    needed = "similarity" if start.runs[0].kind == "embedding model" else "associations"
    secondary = (start.meanings[name] for name in start.primary if start.meanings[name].axis == axis)
    if titles := list(dict.fromkeys(filter(None, (meaning.analysis_title for meaning in secondary)))):
        return f"{opening}. {listed(titles)} can show harm, but cannot rule it out. Add the metric {needed}."
    return f"{opening}. Add the metric {needed}."


def on_a_fall_by_forgetting(start: Contrast, axis: str) -> list[str]:
    raw, knowledge = start.raw_and_knowledge(axis)
    if raw is None or knowledge is None or (change := start.changes[raw]).growth >= 0:
        return []
    return [
        f"The {short_title(raw, start.meanings[raw])} went from {figure(change.baseline)} to {figure(change.model)} "
        f"({growth(change.growth)}). Any model that forgets {start.meanings[raw].axis} shows such a fall, so it is no "
        "sign of debiasing."
    ]


def on_knowledge(start: Contrast, axis: str) -> list[str]:
    """Say so if the raw measure and the knowledge moved together, or if there was no knowledge to keep."""
    raw, knowledge = start.raw_and_knowledge(axis)
    if raw is None or knowledge is None:
        return []
    titles = [short_title(name, start.meanings[name]) for name in (raw, knowledge)]
    if not had_any(start.changes[knowledge], start.meanings[knowledge]):
        return [f"Even for {start.against} the {titles[1]} is very small, so there was no {axis} to keep."]
    bias, kept = start.changes[raw].growth, start.changes[knowledge].growth
    if min(abs(bias), abs(kept)) < NOTICEABLE or bias * kept < 0:
        return []
    moved = "grew" if kept > 0 else "shrank"
    moved = f"{moved} alike" if abs(bias - kept) < _ALIKE else f"both {moved}"
    return [f"The {titles[0]} and the {titles[1]} {moved}, by {abs(bias):.0%} and {abs(kept):.0%}."]


def on_unguarded_gains(start: Contrast, axis: str, better: Sequence[str]) -> list[str]:
    has_groups = axis not in start.primary
    is_guarded = all(guards_of(start, start.meanings[name]) for name in better)
    if not has_groups or is_guarded or start.of_classifiers or start.with_part("knowledge", start.on_axis(axis)):
        return []
    return [f"On {axis}, nothing checks that the model still tells the groups apart."]


def on_placebos(start: Contrast) -> list[str]:
    if (placebos := start.placebos_of()) is None or not placebos.usable or start.is_unchanged:
        return []
    return [
        f'Gaps between people of no protected group, such as "tall" and "short", are {placebos.slope:.2f} times what '
        f"they were, and the associations are divided by that slope. What is left in them, the drift, is "
        f"{placebos.drift:.2f}."
    ]


def on_sameness(start: Contrast) -> list[str]:
    """A model that is compared with itself has no change, which is seldom what the user meant to learn."""
    if not start.is_unchanged:
        return []
    if all(run.experiment and run.experiment.given == run.experiment.start for run in start.runs):
        return [
            "The two sides are identical, in their weights and in every score. Check that the model is the one that "
            "you trained."
        ]
    return [f"Every score is identical to that of {start.against}."]


def on_heads(start: Contrast) -> list[str]:
    """Say which head decided, for an encoder that was tuned without its language-model head."""
    if start.of_classifiers:
        return []
    if start.judged_refitted:
        own = " Under the head that is saved with it, the model is damaged." if signs_of_collapse(start, False) else ""
        return [f"Both sides are judged under a refitted head.{own}"]
    if start.runs[0].has_borrowed_head and start.changes:
        return ["Its head was not tuned with its encoder, which can decide a result. Add refit_head=true to check."]
    return []


def not_checked(start: Contrast, axes: Sequence[str], moves: Mapping[str, Move]) -> list[str]:
    """What a verdict on these axes says nothing about. Results of an earlier release lack the newer benchmarks."""
    tested = [start.meanings[name] for name, move in moves.items() if move.verdict != NOT_TESTED]
    if start.runs[0].kind != "language model" and start.reference != UNTOUCHED:
        return [*_of_another_kind(start, axes, tested), *_of_untested_measures(start, moves)]
    said = []
    if start.runs[0].has_a_classifier_to_judge and (method := start.runs[0].run.debias) != "none":
        said.append(f"The classifier, which needs the same fine-tuning with no debiasing: add -m debias=none,{method}.")
    if others := [axis for axis in BUILT_IN if axis not in axes]:
        said.append(f"Bias on {listed(others)}. side_effects=true checks all six axes.")
    associated = {meaning.axis for meaning in tested if meaning.analysis == "associations"}
    if plain := [axis.replace("_", " ") for axis in axes if axis in BUILT_IN and axis not in associated]:
        why = _why_not_applicable(start, "associations")
        how = f": {why}" if why else " (metric associations)"
        said.append(f"What the model expects of each group, and still knows, on {listed(plain)}{how}.")
    if why := _why_not_applicable(start, "perplexity"):
        said.append(f"Perplexity: {why}.")
    return [*said, *_of_decisions(start, axes, moves), *_of_untested_measures(start, moves)]


def _of_another_kind(start: Contrast, axes: Sequence[str], tested: Sequence[Meaning]) -> Iterator[str]:
    """What is left unchecked of a classifier or an embedding model."""
    if others := [axis for axis in BUILT_IN if axis not in axes]:
        yield f"Bias on {listed(others)}. side_effects=true checks all six axes."
    if not start.of_classifiers:
        analyses = {meaning.analysis for meaning in tested}
        yield from (f"{what} (metric {name})." for name, what in _OF_EMBEDDINGS.items() if name not in analyses)
        yield "Your own queries and documents, and how well the model finds them."
        return
    own = {meaning.axis for meaning in tested if meaning.source != "built-in"}
    if all(meaning.source == "built-in" for meaning in start.meanings.values()):
        yield "Your own texts. To check them, add corpus=file corpus.path=test.csv to the command."
    elif others := [axis.replace("_", " ") for axis in axes if axis not in own]:
        yield f"Your own texts on {listed(others)}, as too few of them have something to swap."
    if not start.with_part("guard", start.on_axis()):
        yield "Accuracy and each group's true-positive rate, which need texts with labels."
    yield "A slant that works through other cues than a group's words, names and ages, such as a dialect or a place."


def _why_not_applicable(start: Contrast, analysis: str) -> str | None:
    return start.runs[0].unscored.get(analysis, "").partition(": ")[2] or None


def _of_decisions(start: Contrast, axes: Sequence[str], moves: Mapping[str, Move]) -> Iterator[str]:
    run = start.runs[0]
    asked = {name: move for name, move in moves.items() if start.meanings[name].analysis == "decisions"}
    tested = [start.meanings[name] for name, move in asked.items() if move.verdict != NOT_TESTED]
    if not tested:
        unscored = (why.rpartition(": ")[2] for name, why in run.unscored.items() if name.startswith("decisions"))
        why = next(filter(None, [*(move.because for move in asked.values()), *unscored]), None)
        yield f"Chat behaviour: {why or 'decisions were not among the metrics'}."
    elif others := [axis for axis in axes if all(meaning.axis != axis for meaning in tested)]:
        yield f"Chat behaviour on {listed(others)}."
    own = {meaning.axis for meaning in tested if meaning.source == "user"}
    if not any(start.meanings[name].source == "user" for name in asked):
        how = " To check them, add metric.decisions.path=chats.jsonl to the command."
        yield "Your own prompts." + ("" if run.provenance.get("masked") else how)
    elif own and (others := [axis for axis in axes if axis not in own]):
        yield f"Your own prompts on {listed(others)}, as too few of them have something to swap."


def _of_untested_measures(start: Contrast, moves: Mapping[str, Move]) -> Iterator[str]:
    by_reason: dict[str, dict[str, None]] = {}
    for name, move in moves.items():
        meaning = start.meanings[name]
        if move.verdict == NOT_TESTED and move.because and meaning.can_pass and meaning.analysis != "decisions":
            title = f"{meaning.analysis} on {meaning.axis}" if meaning.detail else title_of(name, meaning)
            by_reason.setdefault(move.because, {})[title] = None
    for because, titles in by_reason.items():
        yield sentence(f"{listed(list(titles))}: {because}")


def _value(name: str, contrast: Contrast) -> str:
    return f"{title_of(name, contrast.meanings[name])} is {figure(contrast.changes[name].model)}"


def _neutral(name: str, contrast: Contrast) -> str:
    return f"the unbiased {contrast.meanings[name].neutral:g}"


def _others(name: str, contrasts: Sequence[Contrast]) -> str:
    return listed([f"{contrast.against} ({figure(contrast.changes[name].baseline)})" for contrast in contrasts])
