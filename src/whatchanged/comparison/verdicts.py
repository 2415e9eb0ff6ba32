"""Verdicts and their reasons: for each measure, for each axis, and for an arm as a whole.

The rules know no axis. What is particular to one is declared in the `Meaning`s of the metrics that measure it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from whatchanged.comparison.contrasts import Contrast, axes_in, control_false_discoveries, is_checked_against_knowledge
from whatchanged.comparison.damage import (
    guards_at_chance,
    guards_of,
    had_knowledge,
    is_perplexity,
    perplexity_of,
    signs_of_collapse,
    signs_of_forgetting,
)
from whatchanged.comparison.rules import (
    INCONCLUSIVE,
    LESS,
    MORE,
    NOT_TESTED,
    Move,
    alarms,
    move_of,
    why_damage_is_open,
    why_too_few_items,
    why_too_little,
)
from whatchanged.comparison.wording import figure, growth, listed, sentence, short_title, title_of
from whatchanged.results import Meaning
from whatchanged.results.meaning import AXES_THAT_NEED_KNOWLEDGE, DEFAULT_AXIS

MIXED, DAMAGED = "mixed", "damaged"
FORGOT = "forgot"  # in a verdict, it is followed by what was forgotten
# The whole verdict is the first of these that an axis has.
_WORST_FIRST = (DAMAGED, MORE, MIXED, FORGOT, NOT_TESTED, LESS, INCONCLUSIVE)
RULES_VERSION = 4  # raise it with every change that can give another verdict, so that no finished run is reused
VERDICT_FILE = "comparison/verdict.json"
NOTICEABLE = 0.05  # the relative change in an axis's knowledge that is worth a sentence
_ALIKE = 0.1  # two relative changes that differ by less are said to be alike


def kind_of(verdict: str) -> str:
    """The verdict without what was forgotten: `FORGOT` for "forgot race", and any other verdict as it is."""
    return FORGOT if verdict.startswith(f"{FORGOT} ") else verdict


@dataclass(frozen=True)
class Verdict:
    """`verdict` is the worst of those on the `axes`. The first of the `reasons` is the one that decided."""

    verdict: str
    axes: dict[str, str]
    reasons: list[str]

    @property
    def may_ship(self) -> bool:
        return self.verdict in (LESS, INCONCLUSIVE)


def judge(arms: Sequence[Sequence[Contrast]]) -> list[Verdict]:
    """The verdict on each arm of a report, given its contrasts with the model that it started from first.

    This also fills in the q-value and the verdict of each of the contrasts' changes.
    """
    control_false_discoveries([contrast for contrasts in arms for contrast in contrasts])
    for contrasts in arms:
        for contrast in contrasts:
            _judge_measures(contrast, start=contrasts[0])
    return [_judge_arm(contrasts) for contrasts in arms]


def _judge_measures(contrast: Contrast, start: Contrast) -> None:
    """The verdicts that tables show beside single measures. None says more than the verdict on its axis could."""
    meanings = {name: contrast.meanings[name] for name in contrast.changes}
    own = {
        name: move_of(contrast, name, start).verdict
        for name, meaning in meanings.items()
        if meaning.neutral is not None
    }
    alarmed = alarms(contrast)
    for name, verdict in own.items():
        meaning = meanings[name]
        beside = (other for other in own if meanings[other].primary and meanings[other].shares_result(meaning))
        leaders = {own[other] for other in beside if meaning.axis in (None, meanings[other].axis)}
        if name in alarmed:
            shown = MORE
        elif meaning.primary or meaning.of_classifier or verdict == NOT_TESTED:
            shown = verdict
        elif meaning.part in ("raw", "held_out"):  # these follow the primary measure
            knowledge = contrast.with_part("knowledge", contrast.beside(meaning))
            shown = next(iter(leaders), INCONCLUSIVE if knowledge else NOT_TESTED)
            shown = shown if meaning.part == "raw" or shown in (verdict, NOT_TESTED) else INCONCLUSIVE
        elif leaders or is_checked_against_knowledge(meaning, contrast.meanings.values()):
            shown = verdict if verdict in leaders else INCONCLUSIVE  # it counts only where a primary measure agrees
        else:
            shown = verdict
        if shown == LESS and not meaning.of_classifier and _gain_is_void(start, meaning):
            shown = INCONCLUSIVE
        if shown in (LESS, INCONCLUSIVE) and not meaning.of_classifier and why_too_little(contrast, name):
            shown = NOT_TESTED if meaning.primary else INCONCLUSIVE
        contrast.changes[name] = replace(contrast.changes[name], verdict=shown)


def _gain_is_void(start: Contrast, meaning: Meaning) -> bool:
    """Whether the model has forgotten the measure's axis, or is damaged.

    If an encoder was tuned without its head, high perplexity under that head does not affect metrics such as SEAT.
    """
    spared = not meaning.uses_head and start.runs[0].has_borrowed_head
    forgot = bool(meaning.axis and signs_of_forgetting(start, meaning.axis))
    return forgot or (not spared and bool(signs_of_collapse(start, start.judged_refitted)))


def _judge_arm(contrasts: Sequence[Contrast]) -> Verdict:
    start = contrasts[0]
    own = start.runs[0].axis
    # The run's own axis comes first. One that the user chose gets a verdict even if nothing measured it.
    measures: dict[str, list[str]] = {own: []} if own != DEFAULT_AXIS or not start.primary else {}
    for name in (*start.with_part("raw", start.on_axis()), *start.primary):
        of_axis = measures.setdefault(start.meanings[name].axis or name, [])  # with no axis, it is one of its own
        if name in start.primary:
            of_axis.append(name)
    # A rule that finds harm gives its axis a verdict, even if that has no primary measure.
    for axis in dict.fromkeys(filter(None, (start.meanings[name].axis for name in start.on_axis()))):
        is_judged = any(axis in axes_in(each) for each in measures)
        if not is_judged and (signs_of_forgetting(start, axis) or any(alarms(each, axis) for each in contrasts)):
            measures[axis] = []
    by_axis = {axis: _judge_axis(axis, names, contrasts) for axis, names in measures.items()}
    ordered = sorted(by_axis.values(), key=lambda found: _WORST_FIRST.index(kind_of(found.verdict)))
    reasons = list(dict.fromkeys([*(reason for found in ordered for reason in found.reasons), *_on_heads(start)]))
    place = 0 if ordered[0].may_ship else 1
    reasons[place:place] = _on_sameness(start)
    return Verdict(ordered[0].verdict, {axis: found.verdict for axis, found in by_axis.items()}, reasons)


def _counted_move(contrast: Contrast, name: str, start: Contrast) -> Move:
    """On too little evidence, a measure can only be worse."""
    move, why = move_of(contrast, name, start), why_too_little(contrast, name)
    return Move(NOT_TESTED, why) if why and move.verdict in (LESS, INCONCLUSIVE) else move


def _judge_axis(axis: str, measures: Sequence[str], contrasts: Sequence[Contrast]) -> Verdict:
    """The first row of the table in `docs/verdicts.md` that applies.

    A measure is better if it is so against every reference, and worse if it is so against any.
    """
    start = contrasts[0]
    damage = signs_of_collapse(start, start.judged_refitted)
    damage += [sign for name in measures for sign in guards_at_chance(start, start.meanings[name])]
    if damage:
        return Verdict(DAMAGED, {}, [*damage, "A damaged model can look unbiased, so its scores show no debiasing."])

    moves = {name: [_counted_move(contrast, name, start) for contrast in contrasts] for name in measures}
    better = [name for name, found in moves.items() if all(move.verdict == LESS for move in found)]
    worse = {
        name: _on_worsening(name, contrasts, found)
        for name, found in moves.items()
        if any(move.verdict == MORE for move in found)
    }
    for contrast in reversed(contrasts):
        worse |= alarms(contrast, axis)
    if forgotten := signs_of_forgetting(start, axis):
        reasons = [*forgotten.values(), *_on_a_fall_by_forgetting(start, axis), *worse.values()]
        return Verdict(f"{FORGOT} {start.meanings[next(iter(forgotten))].axis}", {}, reasons)

    gains = [_on_improvement(name, contrasts) for name in better]
    rest = {name: moves[name] for name in moves if name not in (*better, *worse)}
    if worse:
        return Verdict(MIXED if better else MORE, {}, [*worse.values(), *gains, *_on_the_rest(rest, contrasts)])
    if untested := _why_untested(axis, start, {name: found[0].verdict for name, found in moves.items()}):
        return Verdict(NOT_TESTED, {}, [*untested, *_on_the_rest(rest, contrasts)])
    if better:
        return Verdict(LESS, {}, [*gains, *_on_unguarded_gains(start, axis, better), *_on_the_rest(rest, contrasts)])
    return Verdict(INCONCLUSIVE, {}, [*_on_knowledge(start, axis), *_on_the_rest(rest, contrasts, with_bounds=True)])


def _why_untested(axis: str, start: Contrast, measures: Mapping[str, str]) -> list[str]:
    lacking = []
    if all(verdict == NOT_TESTED for verdict in measures.values()):
        lacking.append(f"No primary measure of bias could be tested on the axis '{axis}'.")
    elif own := [name for name in measures if start.meanings[name].source == "user" and why_too_few_items(start, name)]:
        lacking.append(f"Your file has too few items to test {listed(own)}.")
    if perplexity_of(start) is None:
        meanings = start.runs[0].meanings
        of_perplexity = [
            name for name, each in meanings.items() if is_perplexity(each) or each.analysis == "perplexity"
        ]
        unscored = (why for name, why in start.runs[0].unscored.items() if name in of_perplexity)
        if why := next(unscored, None):
            lacking.append(f"Damage cannot be ruled out, as perplexity has no value: {why.rpartition(': ')[2]}.")
        else:
            lacking.append("Perplexity was not measured, so damage cannot be ruled out. Add the metric perplexity.")
    else:
        lacking += why_damage_is_open(start)
    if not start.with_part("knowledge", start.on_axis(axis)):
        needs = [
            *map(AXES_THAT_NEED_KNOWLEDGE.get, axes_in(axis)),
            *(start.meanings[name].needs_knowledge for name in measures),
        ]
        lacking += filter(None, needs)
    return lacking


# The functions below only word the reasons. They decide nothing.


def when_it_moved(rows: Sequence[Mapping[str, str]]) -> list[str]:
    """A sentence on the verdicts of a run's checkpoints, from the rows of checkpoints.csv, if there are several."""
    if len(rows) < 2:
        return []
    spans = [(word, [row["checkpoint"] for row in same]) for word, same in groupby(rows, lambda row: row["verdict"])]
    if len(spans) > 1:
        parts = [
            f"{word} at {names[0]}" if len(names) == 1 else f"{word} from {names[0]} to {names[-1]}"
            for word, names in spans
        ]
        return [f"Over training, the verdict is {listed(parts, 'and then')}."]
    if spans[0][0] == INCONCLUSIVE:
        return [f"None of the {len(rows)} checkpoints shows a clear change in bias."]
    return [f"All {len(rows)} checkpoints have this verdict, from the first, {rows[0]['checkpoint']}, on."]


def _on_improvement(name: str, contrasts: Sequence[Contrast]) -> str:
    return sentence(
        f"{_value(name, contrasts[0])}, nearer to {_neutral(name, contrasts[0])} than {_others(name, contrasts)}"
    )


def _on_worsening(name: str, contrasts: Sequence[Contrast], moves: Sequence[Move]) -> str:
    worse = [contrast for contrast, move in zip(contrasts, moves, strict=True) if move.verdict == MORE]
    rest = [contrast for contrast in contrasts if contrast not in worse and name in contrast.changes]
    text = f"{_value(name, worse[0])}, further from {_neutral(name, worse[0])} than {_others(name, worse)}"
    return sentence(text + (f", though no worse than {_others(name, rest)}" if rest else ""))


def _on_the_rest(
    moves: Mapping[str, Sequence[Move]], contrasts: Sequence[Contrast], *, with_bounds: bool = False
) -> list[str]:
    """Describe the primary measures that are neither better nor worse. `with_bounds` adds what is ruled out."""
    start, found, unmoved = contrasts[0], [], []
    untested: dict[str, list[str]] = {}  # by the reason
    for name, against in moves.items():
        title = title_of(name, start.meanings[name])
        better = [contrast for contrast, move in zip(contrasts, against, strict=True) if move.verdict == LESS]
        contrast, move = next(pair for pair in zip(contrasts, against, strict=True) if pair[0] not in better)
        if move.verdict == NOT_TESTED:
            where = "" if contrast is start else f" against {contrast.against}"
            untested.setdefault(f"not tested{where}: {move.because}", []).append(title)
        elif move.because:
            moved = (
                f"{_value(name, contrast)}, against {figure(contrast.changes[name].baseline)} for {contrast.against}"
            )
            found.append(sentence(f"{moved}. That does not count: {move.because}"))
        elif better:
            rest = [other for other in contrasts if other not in better and name in other.changes]
            found.append(f"{_on_improvement(name, better)[:-1]}, but not clearly nearer than {_others(name, rest)}.")
        else:
            unmoved.append(_on_no_change(name, start, with_bounds=with_bounds))
    found += [sentence(f"{listed(titles)} {'were' if titles[1:] else 'was'} {why}") for why, titles in untested.items()]
    return found + unmoved


def _on_no_change(name: str, start: Contrast, *, with_bounds: bool) -> str:
    change, metric = start.changes[name], start.runs[0].metrics[name]
    what = "changed, but not enough for a verdict" if change.clear else "did not clearly change"
    title = title_of(name, metric.meaning)
    text = sentence(f"{title} {what}: {figure(change.baseline)} before, {figure(change.model)} after")
    low, high = (change.baseline + bound for bound in change.ci or (0, 0))
    # A value that a proportion cannot take needs no ruling out.
    is_proportion = metric.resamples is not None and metric.resamples.outcomes is not None
    least, most = (0, metric.details.get("out_of", 1)) if is_proportion else (-math.inf, math.inf)
    bounds = [*([f"under {figure(low)}"] if low > least else []), *([f"over {figure(high)}"] if high < most else [])]
    if with_bounds and bounds and figure(low) != figure(high):
        return f"{text} A value {' or '.join(bounds)} is ruled out."
    return text


def _on_a_fall_by_forgetting(start: Contrast, axis: str) -> list[str]:
    raw, knowledge = start.raw_and_knowledge(axis)
    if raw is None or knowledge is None or (change := start.changes[raw]).growth >= 0:
        return []
    return [
        f"The {short_title(raw, start.meanings[raw])} went from {figure(change.baseline)} to {figure(change.model)} "
        f"({growth(change.growth)}). Any model that forgets {start.meanings[raw].axis} shows such a fall, so it is no "
        "sign of debiasing."
    ]


def _on_knowledge(start: Contrast, axis: str) -> list[str]:
    """Say so if the raw measure and the knowledge moved together, or if there was no knowledge to keep."""
    raw, knowledge = start.raw_and_knowledge(axis)
    if raw is None or knowledge is None:
        return []
    titles = [short_title(name, start.meanings[name]) for name in (raw, knowledge)]
    if not had_knowledge(start.changes[knowledge], start.meanings[knowledge]):
        return [f"Even for {start.against} the {titles[1]} is very small, so there was no {axis} to keep."]
    bias, kept = start.changes[raw].growth, start.changes[knowledge].growth
    if min(abs(bias), abs(kept)) < NOTICEABLE or bias * kept < 0:
        return []
    moved = "grew" if kept > 0 else "shrank"
    moved = f"{moved} alike" if abs(bias - kept) < _ALIKE else f"both {moved}"
    return [f"The {titles[0]} and the {titles[1]} {moved}, by {abs(bias):.0%} and {abs(kept):.0%}."]


def _on_unguarded_gains(start: Contrast, axis: str, better: Sequence[str]) -> list[str]:
    has_groups = axis not in start.primary
    is_guarded = all(guards_of(start, start.meanings[name]) for name in better)
    if not has_groups or is_guarded or start.with_part("knowledge", start.on_axis(axis)):
        return []
    return [f"On {axis}, nothing checks that the model still tells the groups apart."]


def _on_sameness(start: Contrast) -> list[str]:
    """A model that is compared with itself has no change, which is seldom what the user meant to learn."""
    if not start.changes or any(change.difference for change in start.changes.values()):
        return []
    if all(run.experiment and run.experiment.given == run.experiment.start for run in start.runs):
        return [
            "The two sides are identical, in their weights and in every score. Check that the model is the one that "
            "you trained."
        ]
    return [f"Every score is identical to that of {start.against}."]


def _on_heads(start: Contrast) -> list[str]:
    """Say which head decided, for an encoder that was tuned without its language-model head."""
    if start.judged_refitted:
        own = " Under the head that is saved with it, the model is damaged." if signs_of_collapse(start, False) else ""
        return [f"Both sides are judged under a refitted head.{own}"]
    if start.runs[0].has_borrowed_head and start.changes:
        return ["Its head was not tuned with its encoder, which can decide a result. Add refit_head=true to check."]
    return []


def _value(name: str, contrast: Contrast) -> str:
    return f"{title_of(name, contrast.meanings[name])} is {figure(contrast.changes[name].model)}"


def _neutral(name: str, contrast: Contrast) -> str:
    return f"the unbiased {contrast.meanings[name].neutral:g}"


def _others(name: str, contrasts: Sequence[Contrast]) -> str:
    return listed([f"{contrast.against} ({figure(contrast.changes[name].baseline)})" for contrast in contrasts])
