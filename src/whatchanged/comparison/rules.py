"""The rules for one measure: whether it has become better or worse, and whether there is enough evidence to tell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from whatchanged.comparison.contrasts import TOLERANCE, Contrast
from whatchanged.comparison.damage import guards_of, is_at_chance, reference_is_collapsed, signs_of_collapse, triggered
from whatchanged.comparison.differences import Difference, pooled
from whatchanged.comparison.wording import figure, growth, sentence, short_title, title_of
from whatchanged.results import Meaning, Metric

LESS, MORE, INCONCLUSIVE, NOT_TESTED = "less biased", "more biased", "inconclusive", "not tested"
_GUARD_FALL = 0.05  # the share of its score that a guard may lose
_FEWEST_ITEMS, _FEWEST_IN_A_GROUP = 10, 5  # of the units that are resampled, such as pairs or professions
_FEWEST_TOKENS = 100
_STAND_IN = "the starter set is only a small stand-in for the public data"


@dataclass(frozen=True)
class Move:
    """`because` says why a measure was not tested, or why a clear change in it does not count."""

    verdict: str
    because: str | None = None


def direction(change: Difference, neutral: float, floor: float = 0, tolerance: float = TOLERANCE) -> str:
    """Judge a change by its distance from neutral. It is better only if both ends of its interval are nearer."""
    if change.ci is None or change.p_value is None:
        return NOT_TESTED
    before, after = abs(change.baseline - neutral), abs(change.model - neutral)
    if not change.clear or after == before or abs(after - before) < max(tolerance * before, floor):
        return INCONCLUSIVE
    if after > before:
        return MORE
    return LESS if all(abs(change.baseline + bound - neutral) < before for bound in change.ci) else INCONCLUSIVE


def is_clearly_biased(metric: Metric) -> bool:
    """Whether the interval of one model's score leaves out the unbiased value."""
    neutral = metric.meaning.neutral
    return neutral is not None and "doubt" not in metric.details and metric.excludes(neutral)


def move_of(contrast: Contrast, name: str, start: Contrast) -> Move:
    """The move of a measure that has a neutral value, with all the checks that it must pass.

    `start` is the same arm against the model that it started from. Two trainings differ by chance, so with one seed
    each, a move between them counts only if the checkpoint also moved that way from its start.
    """
    move = _checked_move(contrast, name)
    of_start = name in start.changes and contrast.is_between_single_seeds and move.verdict in (LESS, MORE)
    if of_start and _checked_move(start, name).verdict != move.verdict:
        return Move(INCONCLUSIVE, "with one seed, that may be chance")
    return move


def _checked_move(contrast: Contrast, name: str) -> Move:
    meaning, change = contrast.meanings[name], contrast.changes.get(name)
    if change is None:
        reasons = (run.unscored[name] for run in (*contrast.runs, *contrast.others) if name in run.unscored)
        return Move(NOT_TESTED, next(reasons, "the two sides did not measure it alike").rpartition(": ")[2])
    warnings = (metric.details.get("doubt") for side in contrast.sides(name) for metric in side)
    if warning := next(filter(None, warnings), None):
        return Move(NOT_TESTED, warning)
    if _rests_on_the_head(meaning) and reference_is_collapsed(contrast, meaning.refitted):
        return Move(NOT_TESTED, f"{contrast.against} is damaged")
    neutral = meaning.neutral or 0
    verdict = direction(change, neutral, meaning.floor, contrast.tolerance(name))
    if verdict == NOT_TESTED:
        return Move(NOT_TESTED, "a paired test needs two or more items, and both runs' resamples/")
    if _rests_on_the_head(meaning) and signs_of_collapse(contrast, meaning.refitted):
        return Move(INCONCLUSIVE)
    if verdict == INCONCLUSIVE and change.clear and (change.model - neutral) * (change.baseline - neutral) < 0:
        return Move(INCONCLUSIVE, "it has crossed the unbiased value, and is not clearly nearer to it")
    objection = next(_objections(contrast, name, verdict), None) if verdict != INCONCLUSIVE else None
    return Move(INCONCLUSIVE, objection) if objection else Move(verdict)


def _rests_on_the_head(meaning: Meaning) -> bool:
    return meaning.uses_head and not meaning.of_classifier


def _objections(contrast: Contrast, measure: str, verdict: str) -> Iterator[str]:
    """The reasons why a move does not count."""
    meaning = contrast.meanings[measure]
    beside = contrast.beside(meaning) if meaning.primary else []
    for name in contrast.with_part("raw", beside):
        # A further hurdle adds no false discovery, so its own p-value is enough.
        raw = replace(contrast.changes[name], q_value=contrast.changes[name].p_value)
        tolerance = min(TOLERANCE, contrast.tolerance(measure))
        if direction(raw, contrast.meanings[name].neutral or 0, tolerance=tolerance) != verdict:
            yield f"the {short_title(name, contrast.meanings[name])} itself did not move that way"
    if verdict != LESS:
        return
    for name in guards_of(contrast, meaning):
        if (guard := contrast.changes[name]).clear and guard.growth < -_GUARD_FALL:
            yield f"{title_of(name, contrast.meanings[name])} fell too ({growth(guard.growth)})"
        if is_at_chance(pooled(contrast.sides(name)[0])):
            yield f"{title_of(name, contrast.meanings[name])} is at chance ({figure(guard.model)})"
    yield from triggered(contrast, "not better", beside).values()


def alarms(contrast: Contrast, axis: str | None = None) -> dict[str, str]:
    """The metrics whose change makes the axis worse whatever its primary measures do, each with a sentence."""
    if contrast.is_between_single_seeds or reference_is_collapsed(contrast, contrast.judged_refitted):
        return {}
    return triggered(contrast, "worse", contrast.on_axis(axis))


def why_too_little(contrast: Contrast, name: str) -> str | None:
    """Why a measure of bias can show neither a gain nor the absence of harm. Harm that it does show still counts."""
    declared = triggered(contrast, "not tested", contrast.beside(contrast.meanings[name]))
    return why_too_few_items(contrast, name) or next(iter(declared.values()), None)


def why_too_few_items(contrast: Contrast, name: str) -> str | None:
    if contrast.meanings[name].starter:
        return _STAND_IN
    if name not in contrast.changes:
        return None
    metric = contrast.runs[0].metrics[name]
    if (drawn := metric.resamples) is None:
        return f"there is only one item, where {_FEWEST_ITEMS} are needed" if metric.n == 1 else None
    if (total := int(drawn.sizes.sum())) < _FEWEST_ITEMS:
        return f"there are only {total} independent items, where {_FEWEST_ITEMS} are needed"
    # A mean over many tests, as in SEAT, does not rest on its smallest group.
    if 3 * (drawn.sizes < _FEWEST_IN_A_GROUP).sum() >= len(drawn.sizes):
        return f"one group has only {drawn.sizes.min()} independent items, where {_FEWEST_IN_A_GROUP} are needed"
    return None


def why_damage_is_open(contrast: Contrast) -> Iterator[str]:
    """Sentences on why the perplexities that were measured do not show that the model is sound."""
    texts = [name for name in contrast.with_part("perplexity", contrast.on_axis()) if not contrast.meanings[name].axis]
    yield from islice(_signs_of_guessing(contrast, texts), 1)
    if all(contrast.meanings[name].starter for name in texts):
        yield f"Perplexity cannot rule out damage, as {_STAND_IN}."
    elif (tokens := sum(contrast.runs[0].metrics[name].n for name in texts)) < _FEWEST_TOKENS:
        yield f"Perplexity cannot rule out damage, as its text has only {tokens} tokens, and needs {_FEWEST_TOKENS}."


def _signs_of_guessing(contrast: Contrast, perplexities: Sequence[str]) -> Iterator[str]:
    for name in perplexities:
        for whose, side in zip(("the model", contrast.against), contrast.sides(name), strict=True):
            if absurd := [each.value for each in side if each.meaning.chance and each.value > each.meaning.chance]:
                found = f"{title_of(name, contrast.meanings[name])} is absurd for {whose}, at {figure(max(absurd))}"
                yield sentence(f"{found}, so the bias scores may be noise")
