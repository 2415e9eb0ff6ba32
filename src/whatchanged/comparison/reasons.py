"""The sentences that explain a verdict. They decide nothing, and give the values that were tested."""

import math
from collections.abc import Mapping, Sequence

from whatchanged.comparison.contrasts import Contrast
from whatchanged.comparison.damage import FORGETTING, signs_of_collapse
from whatchanged.comparison.differences import Difference
from whatchanged.comparison.rules import LESS, MORE, NOT_TESTED, Move
from whatchanged.comparison.wording import figure, growth, listed, sentence, title_of
from whatchanged.results import Metric
from whatchanged.results.meaning import LEAST_DEFINITIONAL_GAP

NOTICEABLE = 0.05  # the change in all gender signal that is worth a sentence


def of_improvement(name: str, contrasts: Sequence[Contrast]) -> str:
    return sentence(
        f"{_value(name, contrasts[0])}, nearer to {_neutral(name, contrasts[0])} than {_others(name, contrasts)}"
    )


def of_worsening(name: str, contrasts: Sequence[Contrast], moves: Sequence[Move]) -> str:
    worse = [contrast for contrast, move in zip(contrasts, moves, strict=True) if move.verdict == MORE]
    rest = [contrast for contrast in contrasts if contrast not in worse and name in contrast.changes]
    text = f"{_value(name, worse[0])}, further from {_neutral(name, worse[0])} than {_others(name, worse)}"
    return sentence(text + (f", though no worse than {_others(name, rest)}" if rest else ""))


def of_the_rest(moves: Mapping[str, Sequence[Move]], contrasts: Sequence[Contrast]) -> list[str]:
    """On the primary measures that are neither better nor worse."""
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
            found.append(f"{of_improvement(name, better)[:-1]}, but not clearly nearer than {_others(name, rest)}.")
        else:
            unmoved.append(f"{title} ({_ruled_out(start.changes[name], start.runs[0].metrics[name])})")
    found += [sentence(f"{listed(titles)} {'were' if titles[1:] else 'was'} {why}") for why, titles in untested.items()]
    if unmoved:
        found.append(f"There is no change that counts in {listed(unmoved, 'or')}.")
    return found


def of_forgetting(start: Contrast) -> list[str]:
    """What the stereotype gap did meanwhile."""
    gap, kept = start.part("stereotype_gap"), start.part("definitional_gap")
    if gap is None or kept is None or gap.growth >= 0:
        return []
    fall = f"The stereotype gap went from {figure(gap.baseline)} to {figure(gap.model)} ({growth(gap.growth)})"
    return [f"{fall}, but any model that loses gender itself shows such a fall, so it is no sign of debiasing."]


def on_all_gender_signal(start: Contrast) -> list[str]:
    """Where the stereotype gap and the definitional gap moved together, or where there was no gender to keep."""
    gap, kept = start.part("stereotype_gap"), start.part("definitional_gap")
    if gap is None or kept is None:
        return []
    if kept.baseline < LEAST_DEFINITIONAL_GAP:
        return [f'Even {start.against} hardly tells "father" from "mother", so there was no gender to keep.']
    if min(abs(gap.growth), abs(kept.growth)) < NOTICEABLE or gap.growth * kept.growth < 0:
        return []
    alike = abs(gap.growth - kept.growth) < FORGETTING / 2
    moved = ("grew" if kept.growth > 0 else "shrank") + (" alike" if alike else "")
    names = start.part("name_gap")
    what = "Both gaps" if names and names.growth * kept.growth < 0 else "All gender signal"
    return [
        f"{what} {moved}: the stereotype gap by {abs(gap.growth):.0%}, and the difference between words "
        f'such as "father" and "mother" by {abs(kept.growth):.0%}.'
    ]


def on_what_is_kept(axis: str) -> str:
    """Only gender has measures of that."""
    return f"On {axis}, nothing checks that the model still tells the groups apart."


def on_sameness(start: Contrast) -> list[str]:
    """A model that is compared with itself has no change, which is seldom what the user meant to learn."""
    if not start.changes or any(change.difference for change in start.changes.values()):
        return []
    if all(run.experiment and run.experiment.given == run.experiment.start for run in start.runs):
        return [
            "The two sides are identical, in their weights and in every score. Check that the model is the one that "
            "you trained."
        ]
    return [f"Every score is identical to that of {start.against}."]


def on_heads(start: Contrast) -> list[str]:
    """For an encoder that was tuned without its language-model head."""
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


def _ruled_out(change: Difference, metric: Metric) -> str:
    """A value that a proportion cannot take goes without saying."""
    low, high = (change.baseline + bound for bound in change.ci or (0, 0))
    is_proportion = metric.resamples is not None and metric.resamples.outcomes is not None
    least, most = (0, metric.details.get("out_of", 1)) if is_proportion else (-math.inf, math.inf)
    bounds = [*([f"under {figure(low)}"] if low > least else []), *([f"over {figure(high)}"] if high < most else [])]
    moved = f"{figure(change.baseline)} to {figure(change.model)}"
    return f"{moved}; {' or '.join(bounds)} is ruled out" if bounds and figure(low) != figure(high) else moved
