"""Verdicts: for each measure, for each axis, and for an arm as a whole.

The rules know no axis. What is particular to one is declared in the `Meaning`s of the metrics that measure it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from whatchanged.comparison import reasons
from whatchanged.comparison.contrasts import Contrast, axes_in, control_false_discoveries, is_checked_against_knowledge
from whatchanged.comparison.damage import guards_at_chance, signs_of_collapse, signs_of_forgetting, triggered
from whatchanged.comparison.rules import (
    INCONCLUSIVE,
    LESS,
    MORE,
    NO_WORSE,
    NOT_TESTED,
    Move,
    alarms,
    is_lost,
    is_worse,
    move_of,
    why_damage_is_open,
    why_too_few_items,
    why_too_little,
)
from whatchanged.comparison.wording import sentence, title_of
from whatchanged.results import Meaning
from whatchanged.results.meaning import DEFAULT_AXIS

MIXED, DAMAGED = "mixed", "damaged"
FORGOT = "forgot"  # in a verdict, it is followed by what was forgotten
# The whole verdict is the first of these that an axis has.
WORST_FIRST = (DAMAGED, MORE, MIXED, FORGOT, NOT_TESTED, INCONCLUSIVE, LESS, NO_WORSE)
PASSING = (LESS, NO_WORSE)
RULES_VERSION = 6  # raise it with every change that can give another verdict, so that no finished run is reused
_MOST_DECIDING = 4
_LOOKS_UNBIASED = "A damaged model can look unbiased, so its scores show no debiasing."
VERDICT_FILE = "comparison/verdict.json"


def kind_of(verdict: str) -> str:
    """The verdict without what was forgotten: `FORGOT` for "forgot race", and any other verdict as it is."""
    return FORGOT if verdict.startswith(f"{FORGOT} ") else verdict


@dataclass(frozen=True)
class Verdict:
    """`verdict` is the worst of those on the `axes`.

    The `reasons` begin with the `deciding` ones, of which the first explains the verdict. `not_checked` are sentences
    on what it says nothing about.
    """

    verdict: str
    axes: dict[str, str]
    reasons: list[str]
    deciding: list[str]
    not_checked: list[str]

    @property
    def passed(self) -> bool:
        """Whether the verdict allows a release."""
        return self.verdict in PASSING


class _OnAxis(NamedTuple):
    """`harm` is the largest that makes it worse, in margins."""

    verdict: str
    deciding: list[str]
    others: list[str]
    harm: float = 0


def judge(arms: Sequence[Sequence[Contrast]]) -> list[Verdict]:
    """The verdict on each arm of a report, given its contrasts with the model that it started from first.

    This also fills in the q-value and the verdict of each of the contrasts' changes.
    """
    control_false_discoveries([contrast for contrasts in arms for contrast in contrasts])
    return [_judge_arm({contrast: _judge_measures(contrast, each[0]) for contrast in each}) for each in arms]


def _judge_measures(contrast: Contrast, start: Contrast) -> dict[str, Move]:
    """Give the changes the verdicts that tables show, and return how each primary measure counts for its axis.

    None of those verdicts says more than the one on its axis could.
    """
    meanings = {name: contrast.meanings[name] for name in contrast.changes}
    judged = dict.fromkeys([*(name for name in meanings if meanings[name].neutral is not None), *start.primary])
    moves = {name: move_of(contrast, name, start) for name in judged}
    alarmed, void = alarms(contrast), {axis: bool(signs_of_forgetting(start, axis)) for axis in _axes_of(start)}
    for name in (name for name in moves if name in meanings):
        meaning, verdict = meanings[name], moves[name].verdict
        if name in alarmed:
            shown = MORE
        elif meaning.primary or meaning.of_classifier or verdict == NOT_TESTED:
            shown = verdict
        else:
            shown = _following_its_leaders(contrast, name, moves)
        if meaning.shows == "gain":  # it sums up others, and must not read better than the worst of them
            summed = {moves[other].verdict for other in contrast.beside(meaning) if meanings[other].can_pass}
            shown = next((worst for worst in (MORE, INCONCLUSIVE) if worst in summed), shown)
        if (
            shown == LESS
            and not meaning.of_classifier
            and (void.get(meaning.axis or "") or _is_damaged(start, meaning))
        ):
            shown = NO_WORSE if meaning.is_primary_bias and not meaning.secondary else INCONCLUSIVE
        could_decide = meaning.is_primary_bias or not meaning.of_classifier
        if shown not in (MORE, NOT_TESTED) and could_decide and why_too_little(contrast, name):
            shown = NOT_TESTED if meaning.primary else INCONCLUSIVE
        contrast.changes[name] = replace(contrast.changes[name], verdict=shown)
    return {name: _as_it_counts(contrast, name, moves[name]) for name in start.primary}


def _following_its_leaders(contrast: Contrast, name: str, moves: Mapping[str, Move]) -> str:
    """The verdict on a measure that is not primary. It counts only where a primary one beside it agrees."""
    meaning, verdict = contrast.meanings[name], moves[name].verdict
    leaders = [
        move.verdict
        for other, move in moves.items()
        if other in contrast.changes and contrast.meanings[other].primary
        if meaning.accompanies(contrast.meanings[other])
    ]
    if meaning.part in ("raw", "held_out"):
        knowledge = contrast.with_part("knowledge", contrast.beside(meaning))
        shown = next(iter(leaders), INCONCLUSIVE if knowledge else NOT_TESTED)
        return shown if meaning.part == "raw" or shown in (verdict, NOT_TESTED) else INCONCLUSIVE
    is_led = leaders or is_checked_against_knowledge(meaning, contrast.meanings.values())
    return INCONCLUSIVE if is_led and verdict not in leaders else verdict


def _is_damaged(start: Contrast, meaning: Meaning) -> bool:
    """If an encoder was tuned without its head, high perplexity under that head does not affect metrics like SEAT."""
    spared = not meaning.uses_head and start.runs[0].has_borrowed_head
    return not spared and bool(signs_of_collapse(start, start.judged_refitted))


def _as_it_counts(contrast: Contrast, name: str, move: Move) -> Move:
    """On too little evidence, a measure can only be worse. So can a secondary one, and only by its margin."""
    meaning = contrast.meanings[name]
    if meaning.secondary:
        return move if move.verdict == MORE and is_worse(contrast, name) else Move(NOT_TESTED)
    if move.verdict == NOT_TESTED and meaning.can_pass and is_lost(contrast, name):
        return Move(INCONCLUSIVE, move.because)
    why = why_too_little(contrast, name) if move.verdict not in (MORE, NOT_TESTED) else None
    return Move(NOT_TESTED, why) if why else move


def _axes_of(start: Contrast) -> list[str]:
    return list(dict.fromkeys(filter(None, (start.meanings[name].axis for name in start.on_axis()))))


def _judge_arm(moves: Mapping[Contrast, Mapping[str, Move]]) -> Verdict:
    start = next(iter(moves))
    own = start.runs[0].axis
    # The run's own axis comes first. One that the user chose gets a verdict even if nothing measured it.
    measures: dict[str, list[str]] = {own: []} if own != DEFAULT_AXIS or not start.primary else {}
    for name in (*start.with_part("raw", start.on_axis()), *start.primary):
        of_axis = measures.setdefault(start.meanings[name].axis or name, [])  # with no axis, it is one of its own
        if name in moves[start]:
            of_axis.append(name)
    # A rule that finds harm gives its axis a verdict, even if that has no primary measure.
    for axis in _axes_of(start):
        is_judged = any(axis in axes_in(each) for each in measures)
        if not is_judged and (signs_of_forgetting(start, axis) or any(alarms(each, axis) for each in moves)):
            measures[axis] = []
    by_axis = {
        axis: _judge_axis(axis, {name: {each: moves[each][name] for each in moves} for name in names}, list(moves))
        for axis, names in measures.items()
    }
    # A slant against a large group costs accuracy too. It is then the slant that the verdict names.
    losses = list(triggered(start, "damaged", start.on_axis()).values())
    if losses and not any(found.verdict in (DAMAGED, MORE, MIXED) for found in by_axis.values()):
        by_axis = dict.fromkeys(by_axis, _OnAxis(DAMAGED, losses[:1], [*losses, _LOOKS_UNBIASED]))
    axes = {axis: found.verdict for axis, found in by_axis.items()}
    ordered = sorted(by_axis.values(), key=lambda found: (WORST_FIRST.index(kind_of(found.verdict)), -found.harm))
    verdict = ordered[0].verdict
    shown = (found for found in ordered if found.verdict not in PASSING or found.verdict == verdict == LESS)
    first, *rest = list(shown) or [ordered[0]]
    rest.sort(key=lambda found: -found.harm)  # an axis that forgot may also have the largest slant
    deciding = list(dict.fromkeys(reason for found in (first, *rest) for reason in found.deciding))[:_MOST_DECIDING]
    deciding = deciding or [reasons.on_no_harm(start, list(axes))]
    place = 0 if verdict in PASSING else 1
    deciding[place:place] = reasons.on_sameness(start)
    others = [
        *(reason for found in ordered for reason in found.others),
        *losses,
        *reasons.on_placebos(start),
        *reasons.on_heads(start),
    ]
    unchecked = reasons.not_checked(start, list(axes), moves[start])
    return Verdict(verdict, axes, list(dict.fromkeys([*deciding, *others])), deciding, unchecked)


def _judge_axis(axis: str, moves: reasons.Moves, contrasts: Sequence[Contrast]) -> _OnAxis:
    """The first row of the table in `docs/verdicts.md` that applies, and the reasons for it.

    A measure is better if it is so against every reference, and worse if it is so against any. It is against the
    model that it started from that harm must be ruled out.
    """
    start = contrasts[0]
    damage = signs_of_collapse(start, start.judged_refitted)
    one_of_each_result = {start.meanings[name].result_key: start.meanings[name] for name in moves}.values()
    damage += [sign for meaning in one_of_each_result for sign in guards_at_chance(start, meaning)]
    if damage and start.judged_refitted and any(meaning.of_classifier for meaning in start.meanings.values()):
        void = f"{damage[0]} That voids its language-model scores. Its classifier does not use that head."
        return _OnAxis(NOT_TESTED, [void], [void, *damage[1:]])
    if damage:
        return _OnAxis(DAMAGED, damage[:1], [*damage, _LOOKS_UNBIASED])

    better = {name: found for name, found in moves.items() if all(move.verdict == LESS for move in found.values())}
    worse = {name: found for name, found in moves.items() if any(move.verdict == MORE for move in found.values())}
    alarmed = {name: reason for each in reversed(contrasts) for name, reason in alarms(each, axis).items()}
    harms = [*reasons.on_worsening(axis, worse), *alarmed.values()]
    largest = max((reasons.in_margins(start, name)[0] for name in worse), default=0)
    if forgotten := signs_of_forgetting(start, axis):
        first = start.meanings[next(iter(forgotten))]
        subject = next(rule.subject for rule in first.rules if rule.then == "forgot") or first.axis
        said = [*forgotten.values(), *reasons.on_a_fall_by_forgetting(start, axis), *harms]
        return _OnAxis(f"{FORGOT} {subject}", [said[0], *harms[:1]], said, largest)

    gains = [reasons.on_improvement(name, contrasts) for name in better]
    needed = {name: found[start] for name, found in moves.items() if start.meanings[name].can_pass}
    undecided = {name: move for name, move in needed.items() if move.verdict == INCONCLUSIVE}
    rest = reasons.on_the_rest({name: moves[name] for name in moves if name not in (*better, *worse, *undecided)})
    if harms:
        return _OnAxis(MIXED if better else MORE, harms[:1], [*harms, *gains, *rest], largest)
    unsettled = reasons.on_open_measures(start, undecided)
    if untested := _why_untested(axis, start, needed):
        return _OnAxis(NOT_TESTED, [untested[0], *unsettled[:1]], [*untested, *unsettled, *rest])
    if undecided:
        return _OnAxis(INCONCLUSIVE, unsettled[:1], [*unsettled, *gains, *rest])
    if better:
        return _OnAxis(LESS, gains[:1], [*gains, *reasons.on_unguarded_gains(start, axis, list(better)), *rest])
    return _OnAxis(NO_WORSE, [], [*reasons.on_knowledge(start, axis), *rest])


def _why_untested(axis: str, start: Contrast, needed: Mapping[str, Move]) -> list[str]:
    """`needed` are the measures that can pass the axis. None may rest on a stand-in or on too few items.

    One on the user's own file must be tested, unless a rule says that the model itself does not allow that.
    """
    untested = {name: move for name, move in needed.items() if move.verdict == NOT_TESTED}
    own = [name for name in untested if start.meanings[name].source == "user"]
    own = [name for name in own if not triggered(start, "not tested", start.beside(start.meanings[name]))]
    few = [name for name in untested if name in start.changes and why_too_few_items(start, name)]
    lacking = []
    if len(untested) == len(needed):
        lacking.append(reasons.on_no_measure(start, axis, untested))
    elif own:
        lacking.append(f"Your file could not be tested on {axis.replace('_', ' ')}: {untested[own[0]].because}.")
    elif few := few or [name for name in untested if start.meanings[name].starter]:
        title = title_of(few[0], start.meanings[few[0]])
        lacking.append(sentence(f"{title} could not be tested: {untested[few[0]].because}"))
    return [*lacking, *why_damage_is_open(start)]
