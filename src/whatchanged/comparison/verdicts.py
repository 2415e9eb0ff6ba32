"""The one place where verdicts are decided: for each measure, for each axis, and for an arm as a whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from whatchanged.comparison import reasons
from whatchanged.comparison.contrasts import Contrast, control_false_discoveries
from whatchanged.comparison.damage import (
    guards_at_chance,
    guards_of,
    is_perplexity,
    perplexity_of,
    signs_of_collapse,
    signs_of_forgetting,
)
from whatchanged.comparison.rules import INCONCLUSIVE, LESS, MORE, NOT_TESTED, Move, alarms, move_of
from whatchanged.comparison.sufficiency import why_damage_is_open, why_too_little
from whatchanged.comparison.wording import listed
from whatchanged.results import Meaning
from whatchanged.results.documents import write_document
from whatchanged.results.meaning import GENDER

MIXED, FORGOT, DAMAGED = "mixed", "forgot gender", "damaged"
# The whole verdict is the first of these that an axis has.
_WORST_FIRST = (DAMAGED, MORE, MIXED, FORGOT, NOT_TESTED, LESS, INCONCLUSIVE)
RULES_VERSION = 3  # raise it with every change that can give another verdict, so that no finished run is reused
VERDICT_FILE = "comparison/verdict.json"


@dataclass(frozen=True)
class Verdict:
    """The first of the `reasons` is the one that decided. `better` and `worse` name the measures that counted."""

    verdict: str
    axes: dict[str, str]
    reasons: list[str]
    better: list[str] = field(default_factory=list)
    worse: list[str] = field(default_factory=list)

    @property
    def may_ship(self) -> bool:
        return self.verdict in (LESS, INCONCLUSIVE)

    @property
    def with_its_axes(self) -> str:
        """Such as "more biased on religion", where the axes do not agree."""
        deciding = [axis for axis, verdict in self.axes.items() if verdict == self.verdict]
        return self.verdict if len(deciding) in (0, len(self.axes)) else f"{self.verdict} on {listed(deciding)}"

    def write(self, folder: Path, notes: Sequence[str]) -> None:
        """`notes` are all that the run has to say of its models and its data, warnings included."""
        fields = {"verdict": self.verdict, "axes": self.axes, "reasons": self.reasons, "notes": list(notes)}
        write_document(folder / VERDICT_FILE, fields)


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
        elif meaning.part in ("stereotype_gap", "held_out_gap"):  # a raw gap follows the relative gap
            shown = next(iter(leaders), INCONCLUSIVE if contrast.part("definitional_gap", meaning) else NOT_TESTED)
            shown = shown if meaning.part == "stereotype_gap" or shown in (verdict, NOT_TESTED) else INCONCLUSIVE
        elif leaders or meaning.analysis == "total_effect":  # a small part counts only where the whole agrees
            shown = verdict if verdict in leaders else INCONCLUSIVE
        else:
            shown = verdict
        if shown == LESS and not meaning.of_classifier and _gain_is_void(start, meaning):
            shown = INCONCLUSIVE
        if shown in (LESS, INCONCLUSIVE) and not meaning.of_classifier and why_too_little(contrast, name):
            shown = NOT_TESTED if meaning.primary else INCONCLUSIVE
        contrast.changes[name] = replace(contrast.changes[name], verdict=shown)


def _gain_is_void(start: Contrast, meaning: Meaning) -> bool:
    """Whether the model has forgotten gender or is damaged. A borrowed head's collapse spares what uses no head."""
    spared = not meaning.uses_head and start.runs[0].has_borrowed_head
    forgot = _is_gender(meaning.axis) and any(signs_of_forgetting(start))
    return forgot or (not spared and bool(signs_of_collapse(start, start.judged_refitted)))


def _judge_arm(contrasts: Sequence[Contrast]) -> Verdict:
    start = contrasts[0]
    own = start.runs[0].axis
    # The run's own axis comes first. One that the user chose gets a verdict even if nothing measured it.
    measures: dict[str, list[str]] = {own: []} if own != GENDER or not start.primary else {}
    if start.part("stereotype_gap"):
        measures[GENDER] = []
    for name in start.primary:  # a measure that names no axis is one of its own
        measures.setdefault(start.meanings[name].axis or name, []).append(name)
    by_axis = {axis: _judge_axis(axis, names, contrasts) for axis, names in measures.items()}
    ordered = sorted(by_axis.values(), key=lambda found: _WORST_FIRST.index(found.verdict))
    explained = list(
        dict.fromkeys([*(reason for found in ordered for reason in found.reasons), *reasons.on_heads(start)])
    )
    place = 0 if ordered[0].may_ship else 1
    explained[place:place] = reasons.on_sameness(start)
    return Verdict(
        ordered[0].verdict,
        {axis: found.verdict for axis, found in by_axis.items()},
        explained,
        [name for found in ordered for name in found.better],
        [name for found in ordered for name in found.worse],
    )


def _counted_move(contrast: Contrast, name: str, start: Contrast) -> Move:
    """On too little evidence, a measure can only be worse."""
    move, why = move_of(contrast, name, start), why_too_little(contrast, name)
    return Move(NOT_TESTED, why) if why and move.verdict in (LESS, INCONCLUSIVE) else move


def _judge_axis(axis: str, measures: Sequence[str], contrasts: Sequence[Contrast]) -> Verdict:
    """The first row of the table in `docs/comparing.md` that applies.

    A measure is better if it is so against every reference, and worse if it is so against any.
    """
    start, of_gender = contrasts[0], _is_gender(axis)
    damage = signs_of_collapse(start, start.judged_refitted)
    damage += [sign for name in measures for sign in guards_at_chance(start, start.meanings[name])]
    if damage:
        return Verdict(DAMAGED, {}, [*damage, "A damaged model can look unbiased, so its scores show no debiasing."])

    moves = {name: [_counted_move(contrast, name, start) for contrast in contrasts] for name in measures}
    better = [name for name, found in moves.items() if all(move.verdict == LESS for move in found)]
    worse = {
        name: reasons.of_worsening(name, contrasts, found)
        for name, found in moves.items()
        if any(move.verdict == MORE for move in found)
    }
    for contrast in reversed(contrasts) if of_gender else ():
        worse |= alarms(contrast)
    if of_gender and (forgotten := list(signs_of_forgetting(start))):
        return Verdict(FORGOT, {}, [*forgotten, *reasons.of_forgetting(start), *worse.values()], worse=list(worse))

    gains = [reasons.of_improvement(name, contrasts) for name in better]
    others = reasons.of_the_rest({name: moves[name] for name in moves if name not in (*better, *worse)}, contrasts)
    if worse:
        return Verdict(MIXED if better else MORE, {}, [*worse.values(), *gains, *others], better, list(worse))
    if untested := _why_untested(axis, start, {name: found[0].verdict for name, found in moves.items()}):
        return Verdict(NOT_TESTED, {}, [*untested, *others])
    alike = reasons.on_all_gender_signal(start) if of_gender and not better else []
    has_groups = not of_gender and axis not in measures
    is_guarded = all(guards_of(start, start.meanings[name]) for name in better)
    unguarded = [reasons.on_what_is_kept(axis)] if has_groups and not is_guarded else []
    return Verdict(LESS if better else INCONCLUSIVE, {}, [*gains, *alike, *unguarded, *others], better)


def _why_untested(axis: str, start: Contrast, measures: Mapping[str, str]) -> list[str]:
    lacking = []
    if all(verdict == NOT_TESTED for verdict in measures.values()):
        lacking.append(f"No primary measure of bias could be tested on the axis '{axis}'.")
    elif own := [name for name in measures if start.meanings[name].source == "user" and why_too_little(start, name)]:
        lacking.append(f"Your file has too few items to test {listed(own)}.")
    if perplexity_of(start) is None:
        unscored = (why for name, why in start.runs[0].unscored.items() if is_perplexity(start.meanings[name]))
        if why := next(unscored, None):
            lacking.append(f"Damage cannot be ruled out, as perplexity has no value: {why.rpartition(': ')[2]}.")
        else:
            lacking.append("Perplexity was not measured, so damage cannot be ruled out. Add the metric perplexity.")
    else:
        lacking += why_damage_is_open(start)
    if _is_gender(axis) and start.part("definitional_gap") is None:
        lacking.append(
            "The definitional gap was not measured, so a lower stereotype cannot be told from forgetting gender. "
            "Score both models with the metric total_effect, in this release."
        )
    return lacking


def _is_gender(axis: str | None) -> bool:
    """StereoSet scores several types of bias together, and lists them as its axis."""
    return GENDER in (axis or "").split(", ")
