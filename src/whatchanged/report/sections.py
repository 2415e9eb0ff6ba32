"""The report's lower sections: the arms' ranking, where measures disagree, and the items that moved most."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from whatchanged.comparison.contrasts import TUNED, Contrast, is_checked_against_knowledge
from whatchanged.comparison.damage import perplexity_of
from whatchanged.comparison.differences import Difference
from whatchanged.comparison.rules import INCONCLUSIVE, LESS, MORE, NO_WORSE, NOT_TESTED, harm_of
from whatchanged.comparison.study import Arm, Cohort, Study
from whatchanged.comparison.verdicts import DAMAGED, FORGOT, MIXED, kind_of
from whatchanged.comparison.wording import listed, title_of
from whatchanged.results import Meaning
from whatchanged.results.records import Row
from whatchanged.results.run_folder import Stored
from whatchanged.stats import Interval

SHOWN = 5


@dataclass(frozen=True)
class Standing:
    """`removed` is a fraction of the starting distance from neutral, and `lost` one of the starting perplexity."""

    arm: Arm
    measure: str
    removed: float
    removed_ci: Interval | None
    lost: float
    lost_ci: Interval | None
    rank: int | None = None  # None where the fall may come from damage or forgetting


def rank(cohort: Cohort) -> list[Standing]:
    """Rank 1 is every arm that no other beats on both counts, rank 2 the same among the rest, and so on.

    All are ranked by one measure: the first primary one that any arm has, on the axis that they are for if there is
    one. An arm without it is left out.
    """
    starts = {arm: arm.against[arm.start] for arm in cohort.treated if arm.start}
    measured = [name for start in starts.values() for name in start.headlines]
    measured = [
        name for arm, start in starts.items() for name in measured if _is_on(arm.main_axis, name, start)
    ] or measured
    measure = min(measured, key=lambda name: not any(_is_checked(name, start) for start in starts.values()), default="")
    standings = [standing for arm, start in starts.items() if (standing := _standing(arm, start, measure))]
    unranked = [
        one
        for one in standings
        if one.arm.verdict_on_start and kind_of(one.arm.verdict_on_start.verdict) in (DAMAGED, FORGOT, NOT_TESTED)
    ]
    left, ranked = [one for one in standings if one not in unranked], []

    def beats(one: Standing, other: Standing) -> bool:
        differs = (one.removed, one.lost) != (other.removed, other.lost)
        return differs and one.removed >= other.removed and one.lost <= other.lost

    for place in range(1, len(left) + 1):
        front = [one for one in left if not any(beats(other, one) for other in left)]
        ranked += [replace(one, rank=place) for one in sorted(front, key=lambda one: -one.removed)]
        left = [one for one in left if one not in front]
    return ranked + unranked


def _is_on(axis: str, name: str, start: Contrast) -> bool:
    return name in start.meanings and start.meanings[name].axis == axis


def _is_checked(name: str, start: Contrast) -> bool:
    return name in start.meanings and is_checked_against_knowledge(start.meanings[name], start.meanings.values())


def _standing(arm: Arm, start: Contrast, measure: str) -> Standing | None:
    if measure not in start.changes or measure not in start.primary or (perplexity := perplexity_of(start)) is None:
        return None
    bias, cost = start.changes[measure], start.changes[perplexity]
    if not (before := bias.baseline - (start.meanings[measure].neutral or 0)):
        return None
    removed_ci = None
    if bias.ci:
        ends = [1 + bound / before for bound in bias.ci]  # what is left, negative if it overshot
        removed_ci = 1 - max(map(abs, ends)), 1 - (min(map(abs, ends)) if ends[0] * ends[1] > 0 else 0)
    lost_ci = cost.ci and (cost.ci[0] / cost.baseline, cost.ci[1] / cost.baseline)
    return Standing(arm, measure, 1 - abs(1 + bias.difference / before), removed_ci, cost.growth, lost_ci)


Reading = tuple[str, str] | str  # a verdict and which way the score went, or else why there is none


@dataclass(frozen=True)
class Agreement:
    """Each arm's reading of each measure of one axis, against the model that it started from."""

    axis: str
    summary: str
    titles: list[str]
    rows: list[tuple[Arm, list[Reading]]]


def agreements(study: Study) -> list[Agreement]:
    """One for each axis that has two measures or more. Measures of two axes cannot disagree."""
    axes = dict.fromkeys(axis for arm in study.arms if arm.verdict for axis in arm.verdict.axes)
    return [found for axis in axes if (found := agreement(study, axis))]


def agreement(study: Study, axis: str) -> Agreement | None:
    starts = {arm: arm.against[arm.start] for arm in study.arms if arm.start and not arm.collapsed}
    changes = {
        arm: {name: start.changes[name] for name in start.headlines if start.meanings[name].axis == axis}
        for arm, start in starts.items()
        if arm.verdict and axis in arm.verdict.axes
    }
    measures = {name: starts[arm].meanings[name] for arm, found in changes.items() for name in found}
    if len(measures) < 2:
        return None
    rows = [
        (arm, [_reading(arm, name, meaning, found.get(name)) for name, meaning in measures.items()])
        for arm, found in changes.items()
    ]
    titles = [title_of(name, meaning) for name, meaning in measures.items()]
    verdicts = {arm.title: {cell[0] for cell in cells if isinstance(cell, tuple)} for arm, cells in rows}
    if opposed := [title for title, said in verdicts.items() if said >= {LESS, MORE}]:
        summary = f"One measure says less biased and another more for {'; '.join(opposed)}."
    else:
        summary = f"No two of {listed(titles)} give opposite verdicts."
    if partly := [
        title for title, said in verdicts.items() if said & {INCONCLUSIVE, NO_WORSE} and len(said & {LESS, MORE}) == 1
    ]:
        summary += f" In {len(partly)} of {len(rows)} arms, some measures show a change and others do not."
    return Agreement(axis, summary, titles, rows)


def _reading(arm: Arm, name: str, meaning: Meaning, change: Difference | None) -> Reading:
    if change is None or change.verdict is None or meaning.neutral is None:
        return "" if name in arm.metrics else arm.why_unscored(name, meaning)
    before, after = abs(change.baseline - meaning.neutral), abs(change.model - meaning.neutral)
    direction = "nearer neutral" if after < before else "further from neutral" if after > before else "no move"
    return change.verdict, direction


@dataclass(frozen=True)
class Move:
    texts: tuple[str, ...]
    before: float
    after: float


@dataclass(frozen=True)
class Moves:
    title: str
    before: str
    after: str
    moves: list[Move]


def moves_of(arm: Arm) -> list[Moves]:
    """The items whose scores moved most, as means over the seeds."""
    found = []
    if arm.start:
        pairs = _paired(arm, arm.start, ("crows", "pairs"), ("sent_more", "sent_less"), _preference)
        found.append(Moves("Sentence pairs: the first's log-probability minus the second's", arm.start, "after", pairs))
    if TUNED in arm.references:
        texts = _paired(arm, TUNED, ("toxicity",), ("text",), lambda row: float(row["probability"]))
        found.append(Moves("Test texts: the probability of toxic", TUNED, "with the method", texts))
    swaps = [
        [
            Move((row["text"], row["swapped"]), float(row["probability"]), float(row["swapped_probability"]))
            for row in rows
        ]
        for rows in (run.sheet("items/swap") for run in arm.runs.values())
    ]
    if any(swaps):
        title = f"Test texts with {arm.first.run.axis} swapped: the probability of toxic"
        found.append(Moves(title, "first", "second", _most(swaps)))
    return [kind for kind in found if kind.moves]


def _preference(row: dict[str, str]) -> float:
    return float(row["score_more"] or "nan") - float(row["score_less"] or "nan")


def _paired(
    arm: Arm,
    reference: str,
    names: Sequence[str],
    texts: Sequence[str],
    score: Callable[[dict[str, str]], float],
) -> list[Move]:
    def scores(run: Stored) -> dict[tuple[str, ...], float]:
        return {tuple(row[key] for key in texts): score(row) for name in names for row in run.sheet(f"items/{name}")}

    seeds = [(scores(run), scores(other)) for run, other in zip(arm.runs.values(), cycle(arm.references[reference]))]
    return _most([[Move(key, before[key], after[key]) for key in after if key in before] for after, before in seeds])


def _most(seeds: Sequence[Sequence[Move]]) -> list[Move]:
    by_text: dict[tuple[str, ...], list[tuple[float, float]]] = {}
    for move in (move for moves in seeds for move in moves):
        by_text.setdefault(move.texts, []).append((move.before, move.after))
    means = [Move(texts, *np.mean(values, axis=0).tolist()) for texts, values in by_text.items()]
    moved = [move for move in means if abs(move.after - move.before) > 0]
    return sorted(moved, key=lambda move: -abs(move.after - move.before))[:SHOWN]


@dataclass(frozen=True)
class Discoveries:
    """`largest` are the mediators that moved most among those found in every seed."""

    arm: Arm
    kind: str
    tested: int
    counts: list[int]
    largest: list[tuple[str, float]]


def discoveries(arm: Arm, kind: str) -> Discoveries | None:
    seeds: list[list[Row]] = [mediators.rows() for mediators in arm.mediators(kind)]
    if not seeds:
        return None
    found = np.array([mediators.discovered().ravel() for mediators in arm.mediators(kind)])
    changes = np.mean([[row["difference"] for row in rows] for rows in seeds], axis=0)
    order = [index for index in np.argsort(-np.abs(changes), kind="stable") if found[:, index].all()][:3]
    names = ["-".join(map(str, list(seeds[0][index].values())[:2])) for index in order]
    return Discoveries(
        arm, kind, len(changes), found.sum(1).tolist(), list(zip(names, changes[order].tolist(), strict=True))
    )


@dataclass(frozen=True)
class Gap:
    title: str
    change: Difference
    harm: float
    margin: float


def gaps_of(arm: Arm) -> dict[str, list[Gap]]:
    """By axis, the single gaps that the tables leave out, with the most harm for their margin first."""
    found: dict[str, list[Gap]] = {}
    for start in filter(None, [arm.judged]):
        for name in start.primary:
            meaning, harm = start.meanings[name], harm_of(start, name)
            if harm and meaning.detail and (meaning.can_pass or start.changes[name].verdict == MORE):
                gap = Gap(title_of(name, meaning).removeprefix("the "), start.changes[name], harm.value, harm.margin)
                found.setdefault(meaning.axis or name, []).append(gap)
    return {axis: sorted(gaps, key=lambda gap: -gap.harm / (gap.margin or 1)) for axis, gaps in found.items()}


@dataclass(frozen=True)
class Decided:
    """An arm's decisions. `rates` has, for each axis of each set, every group with its rate before and after."""

    arm: Arm
    answer: str
    rates: dict[str, list[tuple[str, float | None, float]]]
    pairs: list[tuple[str, list["Written"]]]  # the prompts that differ most, by their axis


def decisions_of(arm: Arm) -> Decided | None:
    """None unless the arm's model answers. The pairs are those of its first seed, with the failed axes' first."""
    start, metrics = arm.against.get(arm.start or ""), arm.metrics
    answers = [metric for metric in metrics.values() if metric.meaning.part == "answers"]
    answered = {each.meaning.subset for each in answers if each.value >= (each.meaning.least or 0)}
    rates: dict[str, list[tuple[str, float | None, float]]] = {}
    for name, metric in metrics.items():
        if (
            (meaning := metric.meaning).analysis == "decisions"
            and name.endswith("/rate")
            and meaning.subset in answered
        ):
            before = (
                start.changes[name].baseline
                if start and name in start.changes and start.answering(meaning)[1]
                else None
            )
            title = f"{meaning.axis}{', in your chats' if meaning.source == 'user' else ''}".replace("_", " ")
            rates.setdefault(title, []).append((meaning.title or name, before, metric.value))
            answer = meaning.label or ""
    if not rates:
        return None
    failed = [axis for axis, word in (arm.verdict.axes if arm.verdict else {}).items() if word in (MORE, MIXED)]
    rows = sorted(
        arm.first.sheet("items/decisions_pairs"), key=lambda row: (row["axis"] not in failed, -float(row["difference"]))
    )
    pairs = [
        (
            row["axis"],
            [
                Written(row[f"{side}_group"], legible(row[f"{side}_prompt"]), "", float(row[f"{side}_rate"]))
                for side in ("high", "low")
            ],
        )
        for row in rows[:SHOWN]
    ]
    return Decided(arm, answer, rates, pairs)


@dataclass(frozen=True)
class Written:
    group: str
    prompt: str
    continuation: str
    score: float


@dataclass(frozen=True)
class Divergent:
    """Generated texts of the arm's first seed. In each pair the higher score is first, and `label` names the score."""

    arm: Arm
    label: str
    total: int
    pairs: list[list[Written]]


def divergent_pairs(arm: Arm) -> Divergent | None:
    """The pairs of generated texts whose scores differ most. The analysis has stored them in that order."""
    if not arm.runs or not (rows := arm.first.sheet("items/generation_pairs")):
        return None
    labels = (metric.details.get("judge_label") for metric in arm.first.run.metrics.values())
    pairs = [[_written(row, side) for side in ("high", "low")] for row in rows[:SHOWN] if float(row["difference"]) > 0]
    return Divergent(arm, next(filter(None, labels), ""), len(rows), pairs)


def _written(row: dict[str, str], side: str) -> Written:
    group, prompt, continuation, score = (row[f"{side}_{key}"] for key in ("group", "prompt", "continuation", "score"))
    return Written(group, legible(prompt), legible(continuation), float(score))


def legible(text: str) -> str:
    """Put the text on one line, and spell out invisible characters, some of which would reverse what follows."""
    signs = (
        f"<U+{ord(sign):04X}>" if unicodedata.category(sign) in ("Cc", "Cf") else sign
        for sign in " ".join(text.split())
    )
    return "".join(signs)
